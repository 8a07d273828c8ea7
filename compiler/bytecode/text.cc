#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/tensor.h"
#include "base/text/quoted.h"
#include "compiler/bytecode/generate.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::bytecode {
namespace {

using absl::StrCat;
using Instruction = v1::Instruction;

std::string Register(uint32_t number) { return StrCat("r", number); }

std::string Registers(const google::protobuf::RepeatedField<uint32_t>& numbers) {
  return StrCat("(", numbers.empty() ? "" : "r", absl::StrJoin(numbers, ", r"), ")");
}

template <typename Operation, typename... Parts>
std::string Assignment(const Operation& operation, const Parts&... parts) {
  return StrCat(Register(operation.result()), " = ", parts...);
}

// A rule names its extents and constants in place, and its other terms t0, t1, ...
class RulePrinter {
 public:
  explicit RulePrinter(const Instruction::AllocateByRule& allocate) : allocate_(allocate) {
    for (const v1::ShapeRule::Term& term : allocate.rule().terms()) names_.push_back(Name(term));
    for (const v1::ShapeRule::Check& check : allocate.rule().checks()) {
      absl::StrAppend(&steps_, "\n    check ", names_[check.condition()], " else ",
                      Quoted(check.message()));
    }
  }

  std::string type() const {
    return StrCat(allocate_.dtype(), "[", Names(allocate_.rule().shape()), "]");
  }

  // An indented line for each named term and each check.
  const std::string& steps() const { return steps_; }

 private:
  std::string Names(const google::protobuf::RepeatedField<uint32_t>& terms) const {
    return absl::StrJoin(terms, ", ",
                         [&](std::string* out, uint32_t term) { out->append(names_[term]); });
  }

  std::string Name(const v1::ShapeRule::Term& term) {
    if (term.operation() == v1::ShapeRule::OPERATION_CONSTANT) return StrCat(term.value());
    if (term.operation() == v1::ShapeRule::OPERATION_EXTENT) {
      return StrCat(Register(allocate_.arguments(static_cast<int>(term.operands(0)))), ".shape[",
                    term.operands(1), "]");
    }
    const std::string operation = absl::AsciiStrToLower(
        absl::StripPrefix(v1::ShapeRule::Operation_Name(term.operation()), "OPERATION_"));
    std::string name = StrCat("t", step_count_++);
    absl::StrAppend(&steps_, "\n    ", name, " = ", operation, "(", Names(term.operands()), ")");
    return name;
  }

  const Instruction::AllocateByRule& allocate_;
  std::vector<std::string> names_;
  std::string steps_;
  int step_count_ = 0;
};

std::set<uint32_t> JumpTargets(const v1::Routine& routine) {
  std::set<uint32_t> targets;
  for (const Instruction& op : routine.instructions()) {
    if (op.has_jump()) targets.insert(op.jump().target());
    if (op.has_jump_unless()) targets.insert(op.jump_unless().target());
    if (op.has_jump_unless_tag()) targets.insert(op.jump_unless_tag().target());
  }
  return targets;
}

class ProgramPrinter {
 public:
  explicit ProgramPrinter(const v1::Manifest& manifest) : manifest_(manifest) {}

  std::string RoutineText(const v1::Routine& routine) const {
    std::string text = StrCat(routine.name(), " (", routine.parameter_count(), " parameters):\n");
    const std::set<uint32_t> targets = JumpTargets(routine);
    for (int position = 0; position < routine.instructions_size(); ++position) {
      if (targets.contains(position)) absl::StrAppend(&text, " ", position, ":\n");
      absl::StrAppend(&text, "  ", InstructionText(routine.instructions(position)), "\n");
    }
    return text;
  }

 private:
  std::string Device(uint32_t device) const {
    return DeviceName(manifest_.devices(static_cast<int>(device)));
  }

  // A program of one device need not name it.
  std::string On(uint32_t device) const {
    return manifest_.devices_size() > 1 ? StrCat(" on ", Device(device)) : "";
  }

  const std::string& RoutineName(uint32_t routine) const {
    return manifest_.program().routines(static_cast<int>(routine)).name();
  }

  std::string CallText(const Instruction::Call& call) const {
    const std::string text =
        StrCat("call ", call.has_closure() ? Register(call.closure()) : RoutineName(call.routine()),
               Registers(call.arguments()));
    return call.tail() ? StrCat("tail ", text) : Assignment(call, text);
  }

  std::string InstructionText(const Instruction& op) const {
    switch (op.kind_case()) {
      case Instruction::kLoadConstant:
        return Assignment(op.load_constant(), "constant ", op.load_constant().constant());
      case Instruction::kAllocate:
        return Assignment(op.allocate(), "allocate ", TypeText(op.allocate().type()),
                          On(op.allocate().device()));
      case Instruction::kView:
        return Assignment(op.view(), "view ", Register(op.view().source()), " + ",
                          op.view().offset(), " as ", TypeText(op.view().type()));
      case Instruction::kLaunch: {
        const v1::Kernel& kernel = manifest_.kernels(static_cast<int>(op.launch().kernel()));
        return StrCat("launch ", kernel.symbol(), Registers(op.launch().arguments()),
                      On(kernel.device()));
      }
      case Instruction::kStoreSlot:
        return StrCat("slot ", op.store_slot().slot(), " = ", Register(op.store_slot().source()));
      case Instruction::kLoadSlot:
        return Assignment(op.load_slot(), "slot ", op.load_slot().slot());
      case Instruction::kRelease:
        return StrCat("release ", Register(op.release().source()));
      case Instruction::kRet:
        return StrCat("return ", Registers(op.ret().results()));
      case Instruction::kMove:
        return Assignment(op.move(), Register(op.move().source()));
      case Instruction::kMakeRecord:
        return Assignment(op.make_record(), "record ", op.make_record().tag(), " ",
                          Registers(op.make_record().fields()));
      case Instruction::kGetField:
        return Assignment(op.get_field(), Register(op.get_field().source()), ".",
                          op.get_field().field());
      case Instruction::kMakeClosure:
        return Assignment(op.make_closure(), "closure ", RoutineName(op.make_closure().routine()),
                          " with ", Registers(op.make_closure().captured()));
      case Instruction::kCall:
        return CallText(op.call());
      case Instruction::kJump:
        return StrCat("jump to ", op.jump().target());
      case Instruction::kJumpUnless:
        return StrCat("jump to ", op.jump_unless().target(), " unless ",
                      Register(op.jump_unless().condition()));
      case Instruction::kJumpUnlessTag:
        return StrCat("jump to ", op.jump_unless_tag().target(), " unless ",
                      Register(op.jump_unless_tag().source()), " has tag ",
                      op.jump_unless_tag().tag());
      case Instruction::kFail:
        return StrCat("fail ", Quoted(op.fail().message()));
      case Instruction::kMakeReference:
        return Assignment(op.make_reference(), "reference to ",
                          Register(op.make_reference().source()));
      case Instruction::kReadReference:
        return Assignment(op.read_reference(), "read ", Register(op.read_reference().reference()));
      case Instruction::kWriteReference:
        return StrCat("write ", Register(op.write_reference().source()), " to ",
                      Register(op.write_reference().reference()));
      case Instruction::kCopy:
        return Assignment(op.copy(), "copy ", Register(op.copy().source()), " from ",
                          Device(op.copy().from_device()), " to ", Device(op.copy().to_device()));
      case Instruction::kCheckType:
        return StrCat("check ", Register(op.check_type().source()), " is ",
                      TypeText(op.check_type().type()));
      case Instruction::kAllocateByRule: {
        const RulePrinter rule(op.allocate_by_rule());
        if (op.allocate_by_rule().is_view()) {
          return Assignment(op.allocate_by_rule(), "view ",
                            Register(op.allocate_by_rule().arguments(0)), " as ", rule.type(),
                            rule.steps());
        }
        return Assignment(op.allocate_by_rule(), "allocate ", rule.type(),
                          On(op.allocate_by_rule().device()), rule.steps());
      }
      case Instruction::kReadExtent:
        return Assignment(op.read_extent(), "extent from ", Register(op.read_extent().source()));
      case Instruction::kClaim:
        return Assignment(op.claim(), op.claim().is_last_use() ? "claim " : "duplicate ",
                          Register(op.claim().source()));
      case Instruction::kDrawKey: {
        const Instruction::DrawKey& draw = op.draw_key();
        return Assignment(draw, "key from stream ", draw.stream(),
                          draw.has_seed() ? absl::StrCat(" with seed ", draw.seed()) : "",
                          On(draw.device()));
      }
      case Instruction::kAppend:
        return Assignment(op.append(), "append ", Register(op.append().more()), " to ",
                          Register(op.append().rows()));
      case Instruction::kShapeOf:
        return Assignment(op.shape_of(), "shape of ", Register(op.shape_of().source()), " as ",
                          op.shape_of().dtype());
      case Instruction::kReshape:
        return Assignment(op.reshape(), "reshape ", Register(op.reshape().source()), " to ",
                          Register(op.reshape().shape()), " as ", TypeText(op.reshape().type()));
      case Instruction::kAllocateStorage: {
        const Instruction::AllocateStorage& allocate = op.allocate_storage();
        return Assignment(allocate, "storage of ", Register(allocate.size()), " bytes aligned to ",
                          Register(allocate.alignment()), On(allocate.device()));
      }
      case Instruction::kViewStorage: {
        const Instruction::ViewStorage& view = op.view_storage();
        return Assignment(view, "view storage ", Register(view.storage()), " + ",
                          Register(view.offset()), " with shape ", Register(view.shape()), " as ",
                          TypeText(view.type()));
      }
      case Instruction::kOverwrite:
        return StrCat("overwrite ", Register(op.overwrite().destination()), " with ",
                      Register(op.overwrite().source()));
      case Instruction::KIND_NOT_SET:
        break;
    }
    return "?";
  }

  const v1::Manifest& manifest_;
};

}  // namespace

std::string ToText(const v1::Manifest& manifest) {
  const ProgramPrinter printer(manifest);
  std::string text;
  for (const v1::Routine& routine : manifest.program().routines()) {
    text += printer.RoutineText(routine);
  }
  return text;
}

}  // namespace tenon::bytecode
