// Writes the instructions for the nodes that have no scope inside them.

#ifndef TENON_COMPILER_BYTECODE_VALUES_H_
#define TENON_COMPILER_BYTECODE_VALUES_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_map>

#include "compiler/bytecode/generate.h"
#include "compiler/bytecode/launch.h"
#include "compiler/bytecode/prepare.h"
#include "compiler/bytecode/routine_writer.h"

namespace tenon::bytecode {

// What the routines of one program share.
struct Context {
  const Program& program;
  v1::Program& bytecode;
  Launcher launcher;
  Slots slots;
  graph::Constructors constructors;
  std::map<std::string, uint32_t> routines;  // Of the global functions.
  // If so, a value may have come through a `?`, and need not have the extents that its type claims.
  bool has_open_extents = false;
};

// Knows which register holds each node, within one routine.
class ValueWriter {
 public:
  ValueWriter(Context& context, RoutineWriter& writer) : context_(context), writer_(writer) {}

  void Bind(const graph::Node& node, Register source) { registers_[&node] = source; }

  // The register of a node that is bound, or else is made on demand; a constant, on `device`.
  Register Read(const graph::Expr& node, graph::DeviceIndex device);
  Registers Read(std::span<const graph::Expr> nodes, graph::DeviceIndex device);

  // Computes a node whose operands can be read.
  Register Write(const graph::Node& node);
  void WriteTailCall(const graph::Node& call);

  Register Field(Register record, int64_t position);
  Register Closure(uint32_t routine, const Registers& captured);
  // Checks, where that is not sure, that a tensor has the type that `user` takes it to have.
  void Check(Register tensor, const TensorType& type, const std::string& user);

 private:
  Register Record(int tag, const Registers& fields);
  // The operand of an operator, a kernel or a built-in.
  Register ReadTensor(const graph::Node& user, size_t position, graph::DeviceIndex device);
  // An operator outside a kernel: a view, or an extent.
  Register WriteShapeOnly(const graph::Node& call);
  Register Launch(const graph::Node& call);
  v1::Instruction::Call& Call(const graph::Node& call, const Registers& arguments);
  Register WriteBuiltin(const graph::Node& call);
  Register Copy(const graph::Node& copy);
  Register Invoke(const graph::Node& call);

  Context& context_;
  RoutineWriter& writer_;
  std::unordered_map<const graph::Node*, Register> registers_;
};

}  // namespace tenon::bytecode

#endif  // TENON_COMPILER_BYTECODE_VALUES_H_
