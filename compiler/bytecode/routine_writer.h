// Writes one routine, and plans its memory.

#ifndef TENON_COMPILER_BYTECODE_ROUTINE_WRITER_H_
#define TENON_COMPILER_BYTECODE_ROUTINE_WRITER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "base/tensor.h"
#include "tenon/v1/bytecode.pb.h"

namespace tenon::bytecode {

using Register = uint32_t;
// A place to jump to. A jump's target field holds one until the routine is finished.
using Label = uint32_t;

// Each register that an instruction reads must pass through Borrow or Share. Jumps only go forward,
// so a register is dead after the last instruction that names it, whichever branches are taken.
class RoutineWriter {
 public:
  // The first registers are the parameters.
  explicit RoutineWriter(size_t parameter_count);

  // Starts the next instruction.
  v1::Instruction& Add() { return instructions_.emplace_back(); }

  Register NewRegister();
  // Says that releasing a register would free nothing.
  void KeepToTheEnd(Register target) { registers_[target].released = false; }

  // Releases it after its last use on each way through the branches, and not only on the last way.
  // Its memory may then be claimed on any of them.
  void ReleaseOnEveryPath(Register target) { uses_[target]; }

  // The current instruction is done with the value when it ends.
  Register Borrow(Register source);
  // The value may outlive the current instruction, and the routine.
  Register Share(Register source);

  Register Allocate(const TensorType& type, uint32_t device);
  // The same elements in another shape.
  Register View(Register source, const TensorType& type);

  // The same elements, in memory that a kernel may update. See Instruction.Claim.
  Register Claim(Register source);

  Label NewLabel();
  // Puts the label at the next instruction.
  void Place(Label label) { labels_[label] = instructions_.size(); }

  enum class Memory : uint8_t {
    kSeparate,  // Each tensor is allocated when it is made, and released after its last use.
    kArena,     // Those that are never shared lie in one planned block on each device.
  };

  // Returns the size of the arenas.
  int64_t Finish(Memory memory, v1::Routine& routine) &&;

 private:
  struct RegisterInfo {
    Register owner;       // The register that it is a view of, or else itself.
    size_t last_use = 0;  // How many instructions have run by then; 0 if it is never read.
    bool released = true;
    // These are of an owner.
    size_t last_use_of_memory = 0;
    bool shared = false;
    int64_t allocated_bytes = 0;
    bool in_arena = false;
  };

  // Turns allocations into views, and returns the total size.
  int64_t PlanArenas(v1::Routine& routine);

  // Whether an instruction may run after another. `branches` has the position of each that jumps or
  // ends the routine.
  bool MayFollow(size_t later, size_t earlier, const std::vector<size_t>& branches) const;
  // The registers to release, by how many instructions have run.
  std::vector<std::vector<Register>> Releases() const;

  size_t parameter_count_;
  std::deque<v1::Instruction> instructions_;
  std::vector<RegisterInfo> registers_;
  std::vector<size_t> labels_;
  std::map<Register, std::vector<size_t>> uses_;  // The positions that read some registers.
};

}  // namespace tenon::bytecode

#endif  // TENON_COMPILER_BYTECODE_ROUTINE_WRITER_H_
