// PTX, decoded for the interpreter.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_PROGRAM_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_PROGRAM_H_

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tenon::runner::ptx {

inline constexpr int kWarpSize = 32;

// A bit for each lane of a warp.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

// A register of each lane. A narrow value is in the low bits, and the others mean nothing.
using Lanes = std::array<uint64_t, kWarpSize>;
// An index into a warp's registers. Constants, parameters and special registers have one too.
using Register = uint32_t;
// The register "_", which takes the results that nothing reads.
inline constexpr Register kSink = 0;

using Sizes = std::array<uint32_t, 3>;

// The top bits of a generic address say which memory it is in. kCluster is the shared memory of any
// block of the cluster, and has the window of kShared.
enum class Space : uint8_t {
  kGeneric = 0,
  kCluster = 1,
  kShared = 5,
  kLocal = 6,
  kParameter = 7,
  kGlobal = 15
};
inline constexpr int kSpaceShift = 60;
inline constexpr uint64_t WindowOf(Space space) {
  return static_cast<uint64_t>(space) << kSpaceShift;
}

// As on an H100, the top byte of a shared address is its block's rank in the cluster.
inline constexpr int kRankShift = 24;
inline constexpr uint32_t OffsetInBlock(uint64_t address) {
  return address & ((1U << kRankShift) - 1);
}

struct Instruction;
// Writes the active lanes of an instruction's result.
using Computation = void (*)(const Instruction& instruction, Lanes* registers, Mask active);

// What is done around a computation on floats, for the words of its opcode such as ".ftz".
struct Modifiers {
  Computation unmodified = nullptr;
  float (*widens)(uint16_t bits) = nullptr;  // For sources of 16 bits, where it takes float32.
  std::optional<int> rounding;               // For fesetround.
  bool flushes_sources = false;
  bool flushes_result = false;
  bool saturates = false;
};

struct Address {
  Space space = Space::kGeneric;
  Register base = 0;
  int64_t offset = 0;
};

// The semantics of an access, a fence or an arrival. kWeak is a plain access, which may not race.
enum class Order : uint8_t { kWeak, kRelaxed, kAcquire, kRelease, kAcquireRelease };
inline bool Acquires(Order order) {
  return order == Order::kAcquire || order == Order::kAcquireRelease;
}
inline bool Releases(Order order) { return order >= Order::kRelease; }

// The type of a wgmma's operands.
enum class Element : uint8_t { kFloat16, kBFloat16, kTf32, kInt8, kUInt8 };
inline bool IsInteger(Element element) { return element >= Element::kInt8; }
// The depth of one wgmma, which is 32 bytes.
inline int DepthOf(Element element) {
  return IsInteger(element) ? 32 : (element == Element::kTf32 ? 8 : 16);
}

// In the source that the PTX was compiled from. A line of 0 is none.
struct SourcePlace {
  uint64_t file = 0;
  uint64_t line = 0;
};

struct Instruction {
  // A comment lists the operands. The results come first.
  enum class Kind : uint8_t {
    kCompute,        // The results, and the sources.
    kLoad,           // The elements of the vector.
    kStore,          // Likewise.
    kLoadMatrices,   // A register for each matrix.
    kStoreMatrices,  // Likewise.
    kAtomic,         // The old elements, and those that `compute` makes the new ones from.
    kCopyAsync,      // The number of bytes to take from `source`; the rest are zeros.
    kCommitCopies,
    kAwaitCopies,
    kArriveAfterCopies,

    kCopyBulk,    // The blocks to multicast to, and the number of bytes.
    kCopyTensor,  // The blocks to multicast to, `count` coordinates, and the offsets of im2col.
    kCommitBulk,
    kAwaitBulkReads,
    kAwaitBulk,

    kInitMbarrier,  // The count.
    kInvalidateMbarrier,
    kArriveAtMbarrier,  // The state, the count of arrivals, and the bytes to expect.
    kAwaitMbarrier,     // Whether the phase is complete, and its parity or its state.

    kArriveAtBarrier,  // The barrier, the count of threads or else 0, and a vote.
    kAwaitBarrier,     // The count of true votes, and that of false ones.
    kArriveAtCluster,
    kAwaitCluster,
    kSyncWarp,
    kFence,
    kFenceProxy,
    kAwaitLaunch,

    // `result_count` sums, A as a descriptor or four registers, B, and whether to add to the sums.
    kMultiplyAsync,
    kFenceProducts,
    kCommitProducts,
    kAwaitProducts,

    kBranch,
    kExit,
    kTrap,
    kFailAssertion
  };

  Kind kind = Kind::kCompute;
  // It runs in the lanes where `guard` has the value `guard_value`.
  bool is_guarded = false;
  bool guard_value = true;
  bool is_collective = false;  // Whether it waits for the lanes that `members` names.
  bool is_move = false;        // Whether ptxas makes nothing of it but a choice of registers.
  uint8_t result_count = 0;
  Register guard = 0;
  Register members = 0;
  Computation compute = nullptr;
  std::vector<Register> operands;
  Modifiers modifiers;

  // Of an access.
  Address address;
  Address source;
  Address mbarrier;
  Order order = Order::kWeak;
  bool is_signed = false;
  bool is_transposed = false;
  bool is_multicast = false;
  const char* reduction =
      nullptr;        // Of a bulk copy that combines with what is there, such as "add".
  uint8_t bytes = 0;  // Of an element.
  uint8_t count = 1;  // Of the elements, the matrices or the coordinates.

  // Of a barrier.
  bool is_aligned = false;  // Whether a warp's lanes must all arrive by this instruction.
  bool waits = false;       // Whether a kAwaitBarrier follows.

  // Of a wgmma. `is_transposed` is of B.
  Element a_element = Element::kFloat16;
  Element b_element = Element::kFloat16;
  bool is_a_transposed = false;

  uint32_t target = 0;  // Of a branch; or the groups that need not be awaited.
  int line = 0;
  SourcePlace place;
};

template <typename Visitor>
void ForEachLane(Mask lanes, Visitor visit) {
  if (lanes == kAllLanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
    return;
  }
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// A parameter, a variable or a tensor. No access may touch the gaps between them.
struct Variable {
  uint64_t start;
  uint64_t bytes;
};

inline uint64_t TotalBytes(const std::vector<Variable>& variables) {
  uint64_t total = 0;
  for (const Variable& variable : variables) total += variable.bytes;
  return total;
}

inline uint64_t EndOf(const std::vector<Variable>& variables) {
  return variables.empty() ? 0 : variables.back().start + variables.back().bytes;
}

inline bool IsWithin(const Variable& variable, uint64_t offset, uint64_t bytes) {
  return bytes <= variable.bytes && offset - variable.start <= variable.bytes - bytes;
}

inline bool IsWithin(const std::vector<Variable>& variables, uint64_t offset, uint64_t bytes) {
  for (const Variable& each : variables) {
    if (IsWithin(each, offset, bytes)) return true;
  }
  return false;
}

// A register that has its value before the first instruction.
struct Preset {
  enum class Kind : uint8_t {
    kConstant,       // `value`.
    kParameter,      // The 8 bytes at the offset `value`.
    kSharedAddress,  // Of the offset `value`.
    kGlobalAddress,  // Of the offset `value` in the module's variables.
    kDynamicSharedAddress,
    kDynamicSharedBytes,
    kLane,
    kWarp,
    kLanesBelow,  // Those below this lane plus `value`.
    kLanesFrom,   // The others.
    kRank,
    kRankCount,
    // `value` is the axis.
    kThreadIndex,
    kBlockSize,
    kBlockIndex,
    kGridSize,
    kIndexInCluster,
    kClusterSize,
    kClusterIndex,
    kClusterCount
  };

  Register place;
  Kind kind;
  uint64_t value;
};

struct Entry {
  std::string name;
  std::vector<Variable> parameters;
  uint64_t max_threads = 1024;
  std::optional<Sizes> required_block;
  std::optional<Sizes> required_cluster;
  bool needs_cluster = false;
  uint32_t register_count = 0;
  std::vector<Preset> presets;
  std::vector<Variable> shared;
  uint64_t dynamic_shared_start = 0;
  uint64_t max_dynamic_shared_bytes = 0;  // The driver's caller may raise it.
  std::vector<Variable> local;
  Variable module_variables{};  // All of them, in global memory. The driver sets it.
  std::map<uint64_t, std::string> files;
  std::vector<Instruction> instructions;  // The last is an exit.
};

struct Module {
  std::vector<Entry> entries;
  std::vector<char> variables;     // The first values of those in global and constant memory.
  std::vector<uint64_t> pointers;  // The offsets of those that need the address of them all added.
};

struct Launch {
  const Entry* entry;
  Sizes grid;
  Sizes block;
  Sizes cluster;
  uint32_t dynamic_shared_bytes;
  bool overlaps;                // Whether a GPU may start it before the launch ahead of it ends.
  std::vector<char> arguments;  // As `entry->parameters` lays them out, and 8 bytes more.
  std::optional<std::vector<Variable>> regions;  // If given, all the global memory it may touch.
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_PROGRAM_H_
