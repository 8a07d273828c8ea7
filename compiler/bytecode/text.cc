#include "absl/strings/str_join.h"
#include "compiler/bytecode/generate.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::bytecode {
namespace {

std::string Registers(const google::protobuf::RepeatedField<uint32_t>& registers) {
  return registers.empty() ? "" : absl::StrCat("r", absl::StrJoin(registers, ", r"));
}

std::string TypeText(const v1::TensorType& type) {
  return absl::StrCat(type.dtype(), "[", absl::StrJoin(type.shape(), ", "), "]");
}

std::string InstructionText(const v1::Instruction& op, const v1::Manifest& manifest) {
  switch (op.kind_case()) {
    case v1::Instruction::kLoadConstant:
      return absl::StrCat("r", op.load_constant().result(), " = constant ",
                          op.load_constant().constant());
    case v1::Instruction::kAllocate:
      return absl::StrCat("r", op.allocate().result(), " = allocate ",
                          TypeText(op.allocate().type()));
    case v1::Instruction::kView:
      return absl::StrCat("r", op.view().result(), " = view r", op.view().source(), " + ",
                          op.view().offset(), " as ", TypeText(op.view().type()));
    case v1::Instruction::kLaunch:
      return absl::StrCat("launch ",
                          manifest.kernels(static_cast<int>(op.launch().kernel())).symbol(), "(",
                          Registers(op.launch().arguments()), ")");
    case v1::Instruction::kStoreSlot:
      return absl::StrCat("slot ", op.store_slot().slot(), " = r", op.store_slot().source());
    case v1::Instruction::kLoadSlot:
      return absl::StrCat("r", op.load_slot().result(), " = slot ", op.load_slot().slot());
    case v1::Instruction::kRelease:
      return absl::StrCat("release r", op.release().source());
    case v1::Instruction::kRet:
      return absl::StrCat("return (", Registers(op.ret().results()), ")");
    case v1::Instruction::KIND_NOT_SET:
      break;
  }
  return "?";
}

}  // namespace

std::string ToText(const v1::Manifest& manifest) {
  std::string text;
  for (const v1::Routine& routine : manifest.program().routines()) {
    absl::StrAppend(&text, routine.name(), " (", routine.parameter_count(), " parameters):\n");
    for (const v1::Instruction& instruction : routine.instructions()) {
      absl::StrAppend(&text, "  ", InstructionText(instruction, manifest), "\n");
    }
  }
  return text;
}

}  // namespace tenon::bytecode
