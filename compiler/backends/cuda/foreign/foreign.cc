#include "compiler/backends/cuda/foreign/foreign.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_join.h"
#include "base/formats/gpu_library.h"
#include "base/status.h"
#include "compiler/backends/cuda/foreign/nvrtc.h"
#include "compiler/backends/cuda/foreign/ptx_entry.h"
#include "compiler/backends/cuda/ptxas.h"
#include "compiler/graph/loop_function.h"
#include "tenon/v1/gpu.pb.h"
#include "tenon/v1/loop.pb.h"

namespace tenon::backends {
namespace {

constexpr size_t kMaxSourceBytes = 4 << 20;

absl::StatusOr<CudaCode> CodeOf(const v1::ForeignKernel& kernel, const CudaArchitecture& gpu) {
  const std::string& source = kernel.source();
  if (source.size() > kMaxSourceBytes || source.find('\0') != std::string::npos)
    return InputError("its source must be text of at most ", kMaxSourceBytes >> 20, " MiB");
  if (kernel.language() == v1::ForeignKernel::LANGUAGE_CUDA)
    return CompileCuda(source, kernel.file(), kernel.entry(), gpu.name);
  if (kernel.language() != v1::ForeignKernel::LANGUAGE_PTX)
    return Unsupported("its language is none that this Tenon knows");

  const std::optional<CudaArchitecture> own = CudaArchitecture::Find(TargetOfPtx(source));
  if (!own) return InputError("its PTX has no .target that names a GPU");
  const bool is_specific = own->name.ends_with('a');
  if (is_specific ? own->capability != gpu.capability : own->capability > gpu.capability)
    return InputError("its PTX is for ", own->name, ", and the target is ", gpu.name);
  absl::StatusOr<std::string> cubin =
      InstalledPtxas().Assemble(source, is_specific ? own->name : gpu.name);
  if (!cubin.ok()) return InputError(cubin.status().message());
  return CudaCode{source, *std::move(cubin), kernel.entry()};
}

absl::StatusOr<v1::GpuArgument> ArgumentFor(const PtxParameter& parameter,
                                            const v1::ForeignKernel::Argument& given,
                                            const std::vector<loop::Buffer>& buffers) {
  v1::GpuArgument argument;
  DType dtype = kUInt64;
  if (given.has_buffer()) {
    if (given.buffer() >= buffers.size()) return InputError("there is no buffer ", given.buffer());
    const loop::Buffer& buffer = buffers[given.buffer()];
    if (!given.dtype().empty() && given.dtype() != buffer->dtype.name()) {
      return InputError("the kernel was compiled for ", given.dtype(), ", and ", buffer->name,
                        " is of ", buffer->dtype.name(), "; end its formula with astype");
    }
    argument.set_buffer(given.buffer());
  } else {
    TENON_ASSIGN_OR_RETURN(dtype, ParseDType(given.dtype()));
    argument.set_bits(given.bits());
  }
  if (parameter.Takes(dtype)) return argument;
  return InputError("it is ", given.has_buffer() ? "a tensor" : "of " + dtype.name(),
                    ", and the parameter is ", parameter.ToString());
}

absl::StatusOr<v1::GpuLaunch> LaunchOf(const v1::ForeignKernel& kernel, const CudaCode& code,
                                       const std::vector<loop::Buffer>& buffers,
                                       const GpuModel& model) {
  TENON_ASSIGN_OR_RETURN(const std::vector<PtxParameter> parameters,
                         ParametersOfEntry(code.ptx, code.entry));
  if (parameters.empty() || std::ssize(parameters) != kernel.arguments_size()) {
    return InputError("it has ", parameters.size(), " parameters, and is given ",
                      kernel.arguments_size(), " arguments");
  }
  v1::GpuLaunch launch;
  launch.set_entry(code.entry);
  for (int i = 0; i < kernel.arguments_size(); ++i) {
    absl::StatusOr<v1::GpuArgument> argument =
        ArgumentFor(parameters[i], kernel.arguments(i), buffers);
    if (!argument.ok()) return Annotate(argument.status(), absl::StrCat("argument ", i));
    *launch.add_arguments() = *std::move(argument);
  }
  *launch.mutable_grid() = kernel.grid();
  *launch.mutable_block() = kernel.block();
  launch.set_dynamic_shared_bytes(kernel.shared_bytes());
  if (!IsWithinLimits(launch)) {
    return InputError("no GPU allows ", absl::StrJoin(kernel.grid(), "x"), " blocks of ",
                      absl::StrJoin(kernel.block(), "x"), " threads");
  }
  if (kernel.shared_bytes() > model.shared_bytes) {
    return InputError("it asks for ", kernel.shared_bytes(),
                      " bytes of shared memory, and the target has ", model.shared_bytes);
  }
  return launch;
}

absl::StatusOr<v1::GpuFill> FillOf(const v1::ForeignKernel::Start& start,
                                   const std::vector<loop::Buffer>& buffers, size_t input_count) {
  if (start.output() < input_count || start.output() >= buffers.size() ||
      (start.has_input() && start.input() >= input_count))
    return InputError("only an output can start as zeros or as a copy, and only of an input");
  const TensorType type = graph::TypeOf(buffers[start.output()]);
  v1::GpuFill fill;
  fill.set_buffer(start.output());
  fill.set_bytes(type.bytes());
  if (!start.has_input()) return fill;
  if (graph::TypeOf(buffers[start.input()]) != type) {
    return InputError(buffers[start.output()]->name, " cannot start as a copy of ",
                      buffers[start.input()]->name, ", which has another type");
  }
  fill.set_from_buffer(start.input());
  return fill;
}

}  // namespace

absl::StatusOr<KernelCode> CompileForeign(std::string_view serialized,
                                          const loop::Function& definition, size_t input_count,
                                          const CudaArchitecture& gpu, const GpuModel& model) {
  v1::ForeignKernel kernel;
  CHECK(kernel.ParseFromString(serialized));
  const auto compile = [&]() -> absl::StatusOr<KernelCode> {
    TENON_ASSIGN_OR_RETURN(CudaCode code, CodeOf(kernel, gpu));
    std::vector<loop::Buffer> buffers = definition.parameters;
    if (kernel.workspace_bytes() > 0)
      buffers.push_back(loop::MakeBuffer("workspace", kUInt8, {kernel.workspace_bytes()}));
    v1::GpuKernel object;
    object.set_symbol(definition.name);
    TENON_ASSIGN_OR_RETURN(*object.add_launches(), LaunchOf(kernel, code, buffers, model));
    for (const v1::ForeignKernel::Start& start : kernel.starts()) {
      TENON_ASSIGN_OR_RETURN(*object.add_fills(),
                             FillOf(start, definition.parameters, input_count));
    }
    object.set_source(std::move(code.ptx));
    object.set_cubin(std::move(code.cubin));
    return KernelCode{.code = object.SerializeAsString(),
                      .workspace_bytes = kernel.workspace_bytes()};
  };
  absl::StatusOr<KernelCode> code = compile();
  return code.ok() ? code : Annotate(code.status(), "the kernel " + kernel.entry());
}

}  // namespace tenon::backends
