// The bytecode's instructions, decoded. Each means what it does in bytecode.proto, and is read in
// decode.cc, checked in verify.cc and run in interpreter.cc, in the order given here.

#ifndef TENON_RUNNER_VM_INSTRUCTION_H_
#define TENON_RUNNER_VM_INSTRUCTION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/tensor.h"
#include "runner/vm/shape_rule.h"

namespace tenon::runner {

using Register = uint32_t;
// Held in the instruction, since a large model's weights push all else out of the caches.
using Operands = absl::InlinedVector<Register, 10>;

struct LoadConstant {
  Register result;
  uint32_t constant;
};

struct Allocate {
  Register result;
  TensorType type;
  uint32_t device;
};

struct View {
  Register result;
  Register source;
  uint64_t offset;
  TensorType type;
};

struct Launch {
  uint32_t kernel;
  Operands arguments;
  std::vector<std::string> origins;
  std::vector<std::string> check_origins;
  // Its place among all the launches of the program, from 0.
  uint32_t number;
  bool updates_in_place = false;
};

struct StoreSlot {
  uint32_t slot;
  Register source;
};

struct LoadSlot {
  Register result;
  uint32_t slot;
};

struct Release {
  Register source;
};

struct Return {
  std::vector<Register> results;
};

struct Move {
  Register result;
  Register source;
};

struct MakeRecord {
  Register result;
  uint32_t tag;
  std::vector<Register> fields;
};

struct GetField {
  Register result;
  Register source;
  uint32_t field;
};

struct MakeClosure {
  Register result;
  uint32_t routine;
  std::vector<Register> captured;
};

struct Call {
  Register result;
  uint32_t routine;  // Unless there is a closure.
  std::optional<Register> closure;
  std::vector<Register> arguments;
  bool tail;
  std::string origin;
};

struct Jump {
  uint32_t target;
};

struct JumpUnless {
  Register condition;
  uint32_t target;
};

struct JumpUnlessTag {
  Register source;
  uint32_t tag;
  uint32_t target;
};

struct Fail {
  std::string message;
};

struct MakeReference {
  Register result;
  Register source;
};

struct ReadReference {
  Register result;
  Register reference;
};

struct WriteReference {
  Register reference;
  Register source;
};

struct Copy {
  Register result;
  Register source;
  uint32_t from_device;
  uint32_t to_device;
  std::string origin;
};

struct CheckType {
  Register source;
  TensorType type;
  std::string origin;
};

struct AllocateByRule {
  Register result;
  DType dtype;
  uint32_t device;
  Operands arguments;
  std::shared_ptr<const ShapeRule> rule;
  // The same for all of the program's that differ only in their registers and messages.
  uint32_t rule_number;
  bool is_view = false;
};

struct ReadExtent {
  Register result;
  Register source;
  std::string origin;
};

struct Claim {
  Register result;
  Register source;
  bool is_last_use;
};

struct DrawKey {
  Register result;
  uint32_t device;
  uint64_t stream;
  std::optional<uint64_t> seed;
};

struct Append {
  Register result;
  Register rows;
  Register more;
  std::string origin;
};

struct ShapeOf {
  Register result;
  Register source;
  DType dtype;
};

struct Reshape {
  Register result;
  Register source;
  Register shape;
  TensorType type;
  std::string origin;
};

struct AllocateStorage {
  Register result;
  Register size;
  Register alignment;
  uint32_t device;
  std::string origin;
};

struct ViewStorage {
  Register result;
  Register storage;
  Register offset;
  Register shape;
  TensorType type;
  std::string origin;
};

struct Overwrite {
  Register destination;
  Register source;
  std::string origin;
};

using Instruction =
    std::variant<LoadConstant, Allocate, View, Launch, StoreSlot, LoadSlot, Release, Return, Move,
                 MakeRecord, GetField, MakeClosure, Call, Jump, JumpUnless, JumpUnlessTag, Fail,
                 MakeReference, ReadReference, WriteReference, Copy, CheckType, AllocateByRule,
                 ShapeOf, Reshape, AllocateStorage, ViewStorage, Overwrite, ReadExtent, Append,
                 Claim, DrawKey>;

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_INSTRUCTION_H_
