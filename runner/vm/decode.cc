#include "runner/vm/decode.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/devices/kernel_abi.h"
#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "runner/vm/verify.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::runner {
namespace {

template <typename Repeated>
std::vector<typename Repeated::value_type> ToVector(const Repeated& field) {
  return {field.begin(), field.end()};
}

absl::Status CheckVersion(std::string_view what, uint32_t found, uint32_t newest) {
  if (found == 0) return InputError("the artifact states no ", what, " version");
  if (found <= newest) return absl::OkStatus();
  return Unsupported("the artifact has ", what, " version ", found,
                     ", and this runner knows up to ", newest, "; upgrade the runner");
}

absl::StatusOr<Port> DecodePort(const v1::Port& proto, const BlobSource& blobs) {
  Port port{.name = proto.name(), .index_limit = proto.index_limit(), .device = proto.device()};
  TENON_ASSIGN_OR_RETURN(port.type, DecodeOpenType(proto.type()));
  for (const v1::Dimension& dimension : proto.dimensions()) {
    Dimension& own = port.dimensions.emplace_back(dimension.name());
    own.counts_positions = dimension.counts_positions();
    if (dimension.has_range())
      std::tie(own.least, own.most) =
          std::pair(dimension.range().least(), dimension.range().most());
  }
  if (!port.dimensions.empty() && std::ssize(port.dimensions) != port.type.rank())
    return InputError("\"", port.name, "\" must describe each of its axes, or none");
  if (proto.has_bound_value()) {
    TENON_ASSIGN_OR_RETURN(port.bound_value, FromProto(proto.bound_value(), blobs));
  }
  return port;
}

absl::Status AddState(const v1::State& state, Signature& signature) {
  if (state.input() >= signature.inputs.size() || state.output() >= signature.outputs.size())
    return InputError("the artifact is malformed: a state names a port that it lacks");
  Port& input = signature.inputs[state.input()];
  Port& output = signature.outputs[state.output()];
  std::optional<int64_t> axis;
  if (state.has_growing_axis()) axis = state.growing_axis();
  if (input.is_state || (output.is_state && output.growing_axis != axis) ||
      input.type.dtype != output.type.dtype || input.type.rank() != output.type.rank() ||
      axis >= input.type.rank()) {
    return InputError("the artifact is malformed: \"", output.name, "\" cannot be the state \"",
                      input.name, "\"");
  }
  input.is_state = output.is_state = true;
  input.growing_axis = output.growing_axis = axis;
  signature.states.push_back({state.input(), state.output()});
  return absl::OkStatus();
}

absl::StatusOr<KernelDeclaration> DecodeKernel(const v1::Kernel& proto) {
  KernelDeclaration kernel{.symbol = proto.symbol(),
                           .device = proto.device(),
                           .input_count = proto.input_count(),
                           .scratch_bytes = proto.scratch_bytes(),
                           .flops = proto.flops(),
                           .saved_flops = proto.saved_flops(),
                           .bytes = proto.bytes(),
                           .is_foreign = proto.is_foreign()};
  for (const v1::TensorType& parameter : proto.parameters()) {
    TENON_ASSIGN_OR_RETURN(kernel.parameters.emplace_back(), DecodeOpenType(parameter));
  }
  return kernel;
}

absl::StatusOr<Constant> DecodeConstant(const v1::Tensor& proto) {
  TENON_ASSIGN_OR_RETURN(TensorType type, CheckedType(proto));
  if (proto.has_blob()) return Constant{std::move(type), FromProto(proto.blob())};
  return Constant{std::move(type), proto.data()};
}

absl::StatusOr<ShapeRule> DecodeRule(const v1::ShapeRule& proto) {
  static_assert(static_cast<int>(ShapeRule::Operation::kSelect) == v1::ShapeRule::Operation_MAX);
  ShapeRule rule{.shape = ToVector(proto.shape())};
  for (const v1::ShapeRule::Term& term : proto.terms()) {
    if (!v1::ShapeRule::Operation_IsValid(term.operation())) {
      return InputError("a shape rule has an operation that this runner does not know");
    }
    rule.terms.push_back({static_cast<ShapeRule::Operation>(term.operation()),
                          ToVector(term.operands()), term.value()});
  }
  for (const v1::ShapeRule::Check& check : proto.checks()) {
    rule.checks.push_back({check.condition(), check.message()});
  }
  return rule;
}

// Of the program's instructions so far.
struct Numbering {
  uint32_t NumberOf(const v1::Instruction::AllocateByRule& allocate) {
    v1::ShapeRule rule = allocate.rule();
    for (v1::ShapeRule::Check& check : *rule.mutable_checks()) check.clear_message();
    return rules.try_emplace({allocate.dtype(), rule.SerializeAsString()}, rules.size())
        .first->second;
  }

  uint32_t launches = 0;
  std::map<std::pair<std::string, std::string>, uint32_t> rules;
};

absl::StatusOr<Instruction> DecodeInstruction(const v1::Instruction& proto, Numbering& numbering) {
  switch (proto.kind_case()) {
    case v1::Instruction::kLoadConstant:
      return LoadConstant{proto.load_constant().result(), proto.load_constant().constant()};
    case v1::Instruction::kAllocate: {
      TENON_ASSIGN_OR_RETURN(TensorType type, FromProto(proto.allocate().type()));
      return Allocate{proto.allocate().result(), std::move(type), proto.allocate().device()};
    }
    case v1::Instruction::kView: {
      const v1::Instruction::View& view = proto.view();
      TENON_ASSIGN_OR_RETURN(TensorType type, FromProto(view.type()));
      return View{view.result(), view.source(), view.offset(), std::move(type)};
    }
    case v1::Instruction::kLaunch: {
      const v1::Instruction::Launch& launch = proto.launch();
      return Launch{launch.kernel(),
                    Operands(launch.arguments().begin(), launch.arguments().end()),
                    ToVector(launch.origins()),
                    ToVector(launch.check_origins()),
                    numbering.launches++,
                    launch.updates_in_place()};
    }
    case v1::Instruction::kStoreSlot:
      return StoreSlot{proto.store_slot().slot(), proto.store_slot().source()};
    case v1::Instruction::kLoadSlot:
      return LoadSlot{proto.load_slot().result(), proto.load_slot().slot()};
    case v1::Instruction::kRelease:
      return Release{proto.release().source()};
    case v1::Instruction::kRet:
      return Return{ToVector(proto.ret().results())};
    case v1::Instruction::kMove:
      return Move{proto.move().result(), proto.move().source()};
    case v1::Instruction::kMakeRecord: {
      const v1::Instruction::MakeRecord& make = proto.make_record();
      return MakeRecord{make.result(), make.tag(), ToVector(make.fields())};
    }
    case v1::Instruction::kGetField: {
      const v1::Instruction::GetField& get = proto.get_field();
      return GetField{get.result(), get.source(), get.field()};
    }
    case v1::Instruction::kMakeClosure: {
      const v1::Instruction::MakeClosure& make = proto.make_closure();
      return MakeClosure{make.result(), make.routine(), ToVector(make.captured())};
    }
    case v1::Instruction::kCall: {
      const v1::Instruction::Call& call = proto.call();
      if (!call.has_routine() && !call.has_closure()) return InputError("a call has no callee");
      const auto closure = call.has_closure() ? std::optional(call.closure()) : std::nullopt;
      return Call{call.result(), call.routine(), closure, ToVector(call.arguments()),
                  call.tail(),   call.origin()};
    }
    case v1::Instruction::kJump:
      return Jump{proto.jump().target()};
    case v1::Instruction::kJumpUnless:
      return JumpUnless{proto.jump_unless().condition(), proto.jump_unless().target()};
    case v1::Instruction::kJumpUnlessTag: {
      const v1::Instruction::JumpUnlessTag& jump = proto.jump_unless_tag();
      return JumpUnlessTag{jump.source(), jump.tag(), jump.target()};
    }
    case v1::Instruction::kFail:
      return Fail{proto.fail().message()};
    case v1::Instruction::kMakeReference:
      return MakeReference{proto.make_reference().result(), proto.make_reference().source()};
    case v1::Instruction::kReadReference:
      return ReadReference{proto.read_reference().result(), proto.read_reference().reference()};
    case v1::Instruction::kWriteReference:
      return WriteReference{proto.write_reference().reference(), proto.write_reference().source()};
    case v1::Instruction::kCopy: {
      const v1::Instruction::Copy& copy = proto.copy();
      return Copy{copy.result(), copy.source(), copy.from_device(), copy.to_device(),
                  copy.origin()};
    }
    case v1::Instruction::kCheckType: {
      const v1::Instruction::CheckType& check = proto.check_type();
      TENON_ASSIGN_OR_RETURN(TensorType type, DecodeOpenType(check.type()));
      return CheckType{check.source(), std::move(type), check.origin()};
    }
    case v1::Instruction::kAllocateByRule: {
      const v1::Instruction::AllocateByRule& allocate = proto.allocate_by_rule();
      TENON_ASSIGN_OR_RETURN(const DType dtype, ParseDType(allocate.dtype()));
      TENON_ASSIGN_OR_RETURN(ShapeRule rule, DecodeRule(allocate.rule()));
      return AllocateByRule{allocate.result(),
                            dtype,
                            allocate.device(),
                            Operands(allocate.arguments().begin(), allocate.arguments().end()),
                            std::make_shared<const ShapeRule>(std::move(rule)),
                            numbering.NumberOf(allocate),
                            allocate.is_view()};
    }
    case v1::Instruction::kReadExtent: {
      const v1::Instruction::ReadExtent& read = proto.read_extent();
      return ReadExtent{read.result(), read.source(), read.origin()};
    }
    case v1::Instruction::kClaim:
      return Claim{proto.claim().result(), proto.claim().source(), proto.claim().is_last_use()};
    case v1::Instruction::kDrawKey: {
      const v1::Instruction::DrawKey& draw = proto.draw_key();
      return DrawKey{draw.result(), draw.device(), draw.stream(),
                     draw.has_seed() ? std::optional(draw.seed()) : std::nullopt};
    }
    case v1::Instruction::kAppend: {
      const v1::Instruction::Append& append = proto.append();
      return Append{append.result(), append.rows(), append.more(), append.origin()};
    }
    case v1::Instruction::kShapeOf: {
      TENON_ASSIGN_OR_RETURN(const DType dtype, ParseDType(proto.shape_of().dtype()));
      return ShapeOf{proto.shape_of().result(), proto.shape_of().source(), dtype};
    }
    case v1::Instruction::kReshape: {
      const v1::Instruction::Reshape& reshape = proto.reshape();
      TENON_ASSIGN_OR_RETURN(TensorType type, DecodeOpenType(reshape.type()));
      return Reshape{reshape.result(), reshape.source(), reshape.shape(), std::move(type),
                     reshape.origin()};
    }
    case v1::Instruction::kAllocateStorage: {
      const v1::Instruction::AllocateStorage& allocate = proto.allocate_storage();
      return AllocateStorage{allocate.result(), allocate.size(), allocate.alignment(),
                             allocate.device(), allocate.origin()};
    }
    case v1::Instruction::kViewStorage: {
      const v1::Instruction::ViewStorage& view = proto.view_storage();
      TENON_ASSIGN_OR_RETURN(TensorType type, DecodeOpenType(view.type()));
      return ViewStorage{view.result(), view.storage(),  view.offset(),
                         view.shape(),  std::move(type), view.origin()};
    }
    case v1::Instruction::kOverwrite: {
      const v1::Instruction::Overwrite& overwrite = proto.overwrite();
      return Overwrite{overwrite.destination(), overwrite.source(), overwrite.origin()};
    }
    case v1::Instruction::KIND_NOT_SET:
      break;
  }
  return InputError("an instruction is of no kind that this runner knows");
}

absl::StatusOr<std::vector<Routine>> DecodeRoutines(const v1::Program& program) {
  std::vector<Routine> routines;
  Numbering numbering;
  for (const v1::Routine& proto : program.routines()) {
    routines.push_back({proto.name(), proto.parameter_count(), proto.register_count()});
    for (const v1::Instruction& instruction : proto.instructions()) {
      TENON_ASSIGN_OR_RETURN(routines.back().instructions.emplace_back(),
                             DecodeInstruction(instruction, numbering));
    }
  }
  return routines;
}

// The first of that name, since a program may give it to a function too.
absl::StatusOr<uint32_t> FindRoutine(const std::vector<Routine>& routines, std::string_view name) {
  const auto found = std::ranges::find(routines, name, &Routine::name);
  if (found == routines.end()) return InputError("there is no routine \"", name, "\"");
  return found - routines.begin();
}

absl::StatusOr<Executable> DecodeCurrentFormat(const v1::Manifest& manifest,
                                               const BlobSource& blobs) {
  Executable executable{.slot_count = manifest.program().slot_count(),
                        .prepared_bytes = static_cast<int64_t>(manifest.prepared_bytes())};
  for (const v1::DeviceCode& device : manifest.devices()) {
    executable.devices.push_back({.name = DeviceName(device)});
    if (device.has_library()) executable.devices.back().library = FromProto(device.library());
  }
  for (const v1::Port& input : manifest.signature().inputs()) {
    TENON_ASSIGN_OR_RETURN(executable.signature.inputs.emplace_back(), DecodePort(input, blobs));
  }
  for (const v1::Port& output : manifest.signature().outputs()) {
    TENON_ASSIGN_OR_RETURN(executable.signature.outputs.emplace_back(), DecodePort(output, blobs));
  }
  for (const v1::State& state : manifest.signature().states())
    TENON_RETURN_IF_ERROR(AddState(state, executable.signature));
  for (const v1::Kernel& kernel : manifest.kernels()) {
    TENON_ASSIGN_OR_RETURN(executable.kernels.emplace_back(), DecodeKernel(kernel));
  }
  for (const v1::Tensor& constant : manifest.program().constants()) {
    TENON_ASSIGN_OR_RETURN(executable.constants.emplace_back(), DecodeConstant(constant));
  }
  TENON_ASSIGN_OR_RETURN(executable.routines, DecodeRoutines(manifest.program()));
  TENON_ASSIGN_OR_RETURN(executable.prepare, FindRoutine(executable.routines, "prepare"));
  TENON_ASSIGN_OR_RETURN(executable.main, FindRoutine(executable.routines, "main"));
  TENON_RETURN_IF_ERROR(Verify(executable));
  return executable;
}

}  // namespace

absl::StatusOr<Executable> Decode(const v1::Manifest& manifest, const BlobSource& blobs) {
  TENON_RETURN_IF_ERROR(CheckVersion("format", manifest.format_version(), kManifestVersion));
  TENON_RETURN_IF_ERROR(
      CheckVersion("kernel ABI", manifest.kernel_abi_version(), kKernelAbiVersion));
  absl::StatusOr<Executable> executable = DecodeCurrentFormat(manifest, blobs);
  if (!executable.ok()) return Annotate(executable.status(), "the artifact is malformed");
  return executable;
}

}  // namespace tenon::runner
