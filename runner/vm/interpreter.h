// Executes bytecode on devices.

#ifndef TENON_RUNNER_VM_INTERPRETER_H_
#define TENON_RUNNER_VM_INTERPRETER_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "runner/devices/device.h"
#include "runner/vm/call_stack.h"
#include "runner/vm/executable.h"
#include "runner/vm/launcher.h"
#include "runner/vm/memory_spaces.h"
#include "runner/vm/prepared_weights.h"
#include "runner/vm/read_ahead.h"
#include "runner/vm/rule_cache.h"
#include "runner/vm/step.h"
#include "runner/vm/value.h"

namespace tenon::runner {

// One loaded executable: its kernels, its prepared weights, and the memory that its calls reuse.
// What Verify cannot know, such as what a register holds, is checked as each instruction runs.
class Interpreter {
 public:
  // Loads the kernels and runs `prepare`. The executable must pass Verify, and `processors` has the
  // one that serves each of its devices. `kept`, unless it is null, stands in for `prepare`.
  static absl::StatusOr<std::unique_ptr<Interpreter>> Create(Executable executable,
                                                             const BlobSource& blobs,
                                                             std::span<Device* const> processors,
                                                             const PreparedWeights* kept);

  // What `prepare` has made. Empty unless all of that is in the host's memory.
  std::vector<TensorView> ViewSlots() const;

  const Signature& signature() const { return executable_.signature; }
  Device& host() const { return spaces_.processor(kHostDevice); }

  // Copies a value that passes CheckInput to its port's device, for every later call.
  absl::Status Bind(size_t input, const Tensor& value);

  // For the random operators of every later call.
  void set_seed(uint64_t seed) { seed_ = seed; }
  uint64_t seed() const { return seed_; }

  // Runs `main` on the bound inputs.
  absl::Status CallMain();

  // Runs `main` on these, one for each input, and on `state` for those of its inputs that are not
  // given. See Model::Step.
  absl::Status Step(std::span<const Argument> inputs, State& state, const Recipient& recipient);
  // One of Signature::states, of a state that is not empty.
  absl::StatusOr<Tensor> ReadState(const State& state, size_t index) const;

  // Times each launch of `call` alone.
  absl::StatusOr<std::vector<LaunchTime>> Profile(absl::FunctionRef<absl::Status()> call);

  // An output of the last call, which must have succeeded.
  absl::StatusOr<Tensor> ReadOutput(size_t output) const;
  TensorView ViewOutput(size_t output) const;

  // A bound input, as its device holds it now.
  absl::StatusOr<std::string> ReadInput(size_t input) const;

  // Sets the outputs of the last call to zeros, in the memory that the next call will reuse.
  absl::Status ClearOutputs() const;

  const std::vector<KernelDeclaration>& kernels() const { return executable_.kernels; }

  // See Launcher::set_guards.
  void set_guards(bool guards) { launcher_.set_guards(guards); }

  // A call ends with kCancelled soon after `*flag` is set. It must outlive this.
  void set_interrupt(const std::atomic<bool>* flag) { interrupt_ = flag; }

  // Lowers what the host's values may hold, besides the weights.
  void LimitMemory(int64_t bytes) { spaces_.LimitHost(bytes); }
  // Drops the outputs of the last call, and frees the memory that waits for reuse.
  void Trim();

  // The size of the code, the weights, the inputs, and the memory that calls have needed.
  int64_t held_bytes() const;

 private:
  Interpreter(Executable executable, const BlobSource& blobs, std::span<Device* const> processors);

  absl::Status Prepare(const PreparedWeights* kept);
  absl::Status FillSlots(const PreparedWeights& kept);
  void FindNextWeights();
  absl::StatusOr<Value> ReadConstant(uint32_t index);
  // Weights of one type share its description, which thus stays in the processor's caches.
  SharedType TypeOfWeight(const TensorType& type);
  // Its arguments are `call_arguments_`, which it takes.
  absl::Status Run(uint32_t routine);
  // Adds the shapes of `argument_types_` to an error that they may have caused.
  absl::Status NoteShapes(const absl::Status& status) const;
  absl::Status CheckInterrupt() const;

  // These cross a port.
  absl::Status Fill(const Port& input, const Tensor& given, const DeviceTensor& tensor) const;
  absl::StatusOr<Tensor> Read(const Port& output, const DeviceTensor& tensor) const;

  // The parts of Step.
  absl::Status GatherArguments(std::span<const Argument> inputs, const State& state);
  absl::StatusOr<Value> Take(const Port& input, const Tensor& given);
  absl::StatusOr<Value> Take(const Port& input, const TensorView& given);
  // After these two, the caller's memory holds only the output that it was lent for, and no state.
  absl::Status SettleLoans();
  absl::Status GatherNextState();

  // For an instruction that allocates. It is the caller's memory, if that is lent for it.
  absl::StatusOr<Value> AllocateFor(const void* instruction, SharedType type, uint32_t device);

  absl::Status Execute(const LoadConstant& load);
  absl::Status Execute(const Allocate& allocate);
  absl::Status Execute(const View& view);
  absl::Status Execute(const Launch& launch);
  absl::Status Execute(const StoreSlot& store);
  absl::Status Execute(const LoadSlot& load);
  absl::Status Execute(const Release& release);
  absl::Status Execute(const Return& exit);
  absl::Status Execute(const Move& move);
  absl::Status Execute(const MakeRecord& make);
  absl::Status Execute(const GetField& get);
  absl::Status Execute(const MakeClosure& make);
  absl::Status Execute(const Call& call);
  absl::Status Execute(const Jump& jump);
  absl::Status Execute(const JumpUnless& jump);
  absl::Status Execute(const JumpUnlessTag& jump);
  absl::Status Execute(const Fail& fail);
  absl::Status Execute(const MakeReference& make);
  absl::Status Execute(const ReadReference& read);
  absl::Status Execute(const WriteReference& write);
  absl::Status Execute(const Copy& copy);
  absl::Status Execute(const CheckType& check);
  absl::Status Execute(const AllocateByRule& allocate);
  absl::Status Execute(const ReadExtent& read);
  absl::Status Execute(const Claim& claim);
  absl::Status Execute(const DrawKey& draw);
  absl::Status Execute(const Append& append);
  absl::Status Execute(const ShapeOf& shape_of);
  absl::Status Execute(const Reshape& reshape);
  absl::Status Execute(const AllocateStorage& allocate);
  absl::Status Execute(const ViewStorage& view);
  absl::Status Execute(const Overwrite& overwrite);

  // These read the running routine's registers, and refuse one that holds anything else.
  absl::StatusOr<Value> ValueIn(Register source) const;
  absl::StatusOr<const DeviceTensor*> TensorIn(Register source) const;
  absl::StatusOr<Aggregate*> AggregateIn(Register source, ValueKind kind) const;
  // The elements of an integer tensor on the host, which has `count` of them if the program is
  // right. `origin` is blamed if it has not.
  absl::StatusOr<std::vector<int64_t>> IntegersIn(Register source, int64_t count,
                                                  std::string_view origin) const;
  template <typename Values>
  absl::Status AppendValues(std::span<const Register> sources, Values& values) const;

  // Errors that no program would meet if its bytecode were right. They name the instruction.
  template <typename... Parts>
  absl::Status Malformed(const Parts&... parts) const;
  absl::Status WrongKind(Register source, ValueKind wanted) const;

  const Executable executable_;
  const BlobSource& blobs_;  // Only until Create returns.
  MemorySpaces spaces_;      // Before all that holds a value.
  Launcher launcher_;
  RuleCache rules_;

  std::map<std::string, TensorType> weight_types_;
  std::optional<ReadAhead> reader_;  // While it loads.
  std::vector<Value> slots_;
  // For each slot of large weights on the host: the next such that `main` loads, if any.
  std::vector<std::span<const std::byte>> next_weights_;
  std::vector<Value> constants_;  // Those that are read after `prepare`.
  int64_t weight_bytes_ = 0;

  std::vector<Value> inputs_;
  CallStack stack_;
  std::vector<Value> outputs_;
  std::vector<TensorType> held_outputs_;    // See HeldType.
  std::vector<SharedType> argument_types_;  // Of the last call.
  const std::atomic<bool>* interrupt_ = nullptr;

  // During a Step: the state from before it, which stays whole unless a kernel claims a part.
  std::span<Value> kept_state_;
  std::vector<Value> next_state_;
  const Recipient* lender_ = nullptr;
  std::vector<std::byte*> lent_;  // For each output.
  std::optional<absl::flat_hash_map<const void*, size_t>> allocations_of_outputs_;

  uint64_t seed_ = 0;
  absl::flat_hash_map<uint64_t, uint64_t> draws_;  // By stream: the keys given in this call.

  // For the operands of one instruction. They keep their capacity.
  std::vector<Value> call_arguments_;
  std::vector<const DeviceTensor*> launch_arguments_;
  std::vector<const TensorType*> rule_arguments_;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_INTERPRETER_H_
