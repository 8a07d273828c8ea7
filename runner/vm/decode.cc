#include "runner/vm/decode.h"

#include <utility>

#include "base/formats/manifest.h"
#include "base/kernel_abi.h"
#include "base/status.h"
#include "base/tensor_proto.h"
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

absl::StatusOr<Port> DecodePort(const v1::Port& proto, const BlobFolder& blobs) {
  Port port{.name = proto.name(), .index_limit = proto.index_limit()};
  TENON_ASSIGN_OR_RETURN(port.type, FromProto(proto.type()));
  if (proto.has_bound_value()) {
    TENON_ASSIGN_OR_RETURN(port.bound_value, FromProto(proto.bound_value(), blobs));
  }
  return port;
}

absl::StatusOr<KernelDeclaration> DecodeKernel(const v1::Kernel& proto) {
  KernelDeclaration kernel{.symbol = proto.symbol(),
                           .device = proto.device(),
                           .input_count = proto.input_count(),
                           .scratch_bytes = proto.scratch_bytes()};
  for (const v1::TensorType& parameter : proto.parameters()) {
    TENON_ASSIGN_OR_RETURN(kernel.parameters.emplace_back(), FromProto(parameter));
  }
  return kernel;
}

absl::StatusOr<Constant> DecodeConstant(const v1::Tensor& proto) {
  TENON_ASSIGN_OR_RETURN(TensorType type, CheckedType(proto));
  if (proto.has_blob()) return Constant{std::move(type), FromProto(proto.blob())};
  return Constant{std::move(type), proto.data()};
}

absl::StatusOr<Instruction> DecodeInstruction(const v1::Instruction& proto) {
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
      return Launch{launch.kernel(), ToVector(launch.arguments()), ToVector(launch.origins()),
                    ToVector(launch.check_origins())};
    }
    case v1::Instruction::kStoreSlot:
      return StoreSlot{proto.store_slot().slot(), proto.store_slot().source()};
    case v1::Instruction::kLoadSlot:
      return LoadSlot{proto.load_slot().result(), proto.load_slot().slot()};
    case v1::Instruction::kRelease:
      return Release{proto.release().source()};
    case v1::Instruction::kRet:
      return Return{ToVector(proto.ret().results())};
    case v1::Instruction::KIND_NOT_SET:
      break;
  }
  return InputError("an instruction is of no kind that this runner knows");
}

absl::StatusOr<Routine> DecodeRoutine(const v1::Program& program, std::string_view name) {
  for (const v1::Routine& proto : program.routines()) {
    if (proto.name() != name) continue;
    Routine routine{proto.name(), proto.parameter_count(), proto.register_count()};
    for (const v1::Instruction& instruction : proto.instructions()) {
      TENON_ASSIGN_OR_RETURN(routine.instructions.emplace_back(), DecodeInstruction(instruction));
    }
    return routine;
  }
  return InputError("there is no routine \"", name, "\"");
}

absl::StatusOr<Executable> DecodeCurrentFormat(const v1::Manifest& manifest,
                                               const BlobFolder& blobs) {
  Executable executable{.slot_count = manifest.program().slot_count(),
                        .prepared_bytes = static_cast<int64_t>(manifest.prepared_bytes())};
  for (const v1::DeviceCode& device : manifest.devices()) {
    std::optional<BlobId>& library = executable.libraries.emplace_back();
    if (device.has_library()) library = FromProto(device.library());
  }
  for (const v1::Port& input : manifest.signature().inputs()) {
    TENON_ASSIGN_OR_RETURN(executable.signature.inputs.emplace_back(), DecodePort(input, blobs));
  }
  for (const v1::Port& output : manifest.signature().outputs()) {
    TENON_ASSIGN_OR_RETURN(executable.signature.outputs.emplace_back(), DecodePort(output, blobs));
  }
  for (const v1::Kernel& kernel : manifest.kernels()) {
    TENON_ASSIGN_OR_RETURN(executable.kernels.emplace_back(), DecodeKernel(kernel));
  }
  for (const v1::Tensor& constant : manifest.program().constants()) {
    TENON_ASSIGN_OR_RETURN(executable.constants.emplace_back(), DecodeConstant(constant));
  }
  TENON_ASSIGN_OR_RETURN(executable.prepare, DecodeRoutine(manifest.program(), "prepare"));
  TENON_ASSIGN_OR_RETURN(executable.main, DecodeRoutine(manifest.program(), "main"));
  TENON_RETURN_IF_ERROR(Verify(executable));
  return executable;
}

}  // namespace

absl::StatusOr<Executable> Decode(const v1::Manifest& manifest, const BlobFolder& blobs) {
  TENON_RETURN_IF_ERROR(CheckVersion("format", manifest.format_version(), kManifestVersion));
  TENON_RETURN_IF_ERROR(
      CheckVersion("kernel ABI", manifest.kernel_abi_version(), kKernelAbiVersion));
  absl::StatusOr<Executable> executable = DecodeCurrentFormat(manifest, blobs);
  if (!executable.ok()) return Annotate(executable.status(), "the artifact is malformed");
  return executable;
}

}  // namespace tenon::runner
