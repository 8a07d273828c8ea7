#include "runner/library/loaded_model.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/coded/types.h"
#include "base/devices/kernel_abi.h"
#include "base/devices/kinds.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/status.h"
#include "runner/devices/discovery.h"
#include "runner/vm/port_layout.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::runner {
namespace {

constexpr DLDevice kHost = {kDLCPU, 0};

// Null if it needs none.
absl::StatusOr<std::unique_ptr<Device>> OpenGpuFor(const v1::Manifest& manifest,
                                                   const char* chosen) {
  for (const v1::DeviceCode& device : manifest.devices()) {
    if (const std::string& kind = device.requirement().kind(); kind != kCpuKind) {
      const std::string name = chosen != nullptr ? chosen : kind + ":0";
      absl::StatusOr<std::unique_ptr<Device>> gpu = OpenGpu(name);
      return gpu.ok() ? std::move(gpu)
                      : Annotate(gpu.status(), "the model needs a GPU, and cannot have " + name);
    }
  }
  return nullptr;
}

// The emulator's is 0.
std::optional<int32_t> CudaOrdinalOf(const v1::Device& gpu) {
  if (gpu.kind() != "cuda") return std::nullopt;
  int32_t ordinal = 0;
  return absl::SimpleAtoi(gpu.name().substr(gpu.name().find(':') + 1), &ordinal) ? ordinal : 0;
}

// Whether the program holds a port's tensors as DLPack has them.
bool IsPlain(const Port& port) { return !IsReordered(port) && port.type.dtype.bits >= 8; }

int64_t BytesOf(const TensorType& type) {
  return type.dtype.bits < 8 ? PackedSize(type) : type.bytes();
}

absl::Status Write(const Tensor& tensor, std::byte* data, Device& processor) {
  if (tensor.dtype().bits < 8) return processor.CopyToDevice(Pack(tensor), data);
  return processor.CopyToDevice(tensor.bytes(), data);
}

}  // namespace

absl::StatusOr<std::shared_ptr<LoadedModel>> LoadedModel::Load(const char* path, const char* gpu,
                                                               int32_t threads) {
  if (threads < 0) return InputError("there cannot be ", threads, " threads");
  TENON_ASSIGN_OR_RETURN(const ArtifactFile file, ArtifactFile::Open(path));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(file.manifest()));
  auto loaded = std::make_shared<LoadedModel>();
  TENON_RETURN_IF_ERROR(loaded->cpu_->SetThreads(threads));
  TENON_ASSIGN_OR_RETURN(loaded->gpu_, OpenGpuFor(manifest, gpu));
  std::vector<Device*> devices = {loaded->cpu_.get()};
  if (loaded->gpu_ != nullptr) {
    devices.push_back(loaded->gpu_.get());
    loaded->cuda_ordinal_ = CudaOrdinalOf(loaded->gpu_->description());
  }
  TENON_ASSIGN_OR_RETURN(loaded->model_, Model::Load(manifest, file, devices));
  return loaded;
}

absl::Status LoadedModel::Run(State* session, Inputs inputs,
                              std::span<DLManagedTensorVersioned*> outputs) {
  const std::vector<Port>& ports = model_->signature().outputs;
  std::vector<DeviceMemory> lent(ports.size());
  std::vector<OwnedDlpack> owned(ports.size());
  const auto is_kept = [&](const Device& processor) {
    return &processor == cpu_.get() || (keeps_outputs_on_gpu_ && cuda_ordinal_);
  };
  const auto lend = [&](size_t i, int64_t bytes, Device& processor) -> std::byte* {
    if (!IsReturned(i, session) || !IsPlain(ports[i]) || !is_kept(processor)) return nullptr;
    lent[i] = AllocateOutput(bytes, processor).value_or(nullptr);
    return lent[i].get();
  };
  const auto receive = [&]() -> absl::Status {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!IsReturned(i, session)) continue;
      const TensorView view = model_->ViewOutput(i);
      Device& processor = is_kept(*view.processor) ? *view.processor : *cpu_;
      DeviceMemory memory = lent[i];
      if (memory.get() != view.data) {
        TENON_ASSIGN_OR_RETURN(memory, AllocateOutput(BytesOf(view.type), processor));
      }
      TENON_RETURN_IF_ERROR(Deliver(i, memory.get(), processor));
      const DLDevice device = &processor == cpu_.get() ? kHost : DLDevice{kDLCUDA, *cuda_ordinal_};
      owned[i] = ToDlpack(view.type, device, std::move(memory));
    }
    return absl::OkStatus();
  };
  TENON_RETURN_IF_ERROR(Call(session, inputs, outputs.size(), {lend, receive}));
  std::ranges::transform(owned, outputs.begin(), &OwnedDlpack::release);
  return absl::OkStatus();
}

absl::Status LoadedModel::RunInto(State* session, Inputs inputs, std::span<tenon_buffer> outputs) {
  const std::vector<Port>& ports = model_->signature().outputs;
  const auto lend = [&](size_t i, int64_t bytes, Device& processor) -> std::byte* {
    const bool suits = IsReturned(i, session) && IsPlain(ports[i]) &&
                       ProcessorOf(outputs[i].device).value_or(nullptr) == &processor &&
                       std::cmp_less_equal(bytes, outputs[i].capacity) &&
                       reinterpret_cast<uintptr_t>(outputs[i].data) % kBufferAlignment == 0;
    return suits ? static_cast<std::byte*>(outputs[i].data) : nullptr;
  };
  const auto fill = [&](size_t i) -> absl::Status {
    tenon_buffer& buffer = outputs[i];
    const TensorType type = model_->ViewOutput(i).type;
    const size_t capacity = buffer.data == nullptr ? 0 : buffer.capacity;
    if (std::cmp_greater(BytesOf(type), capacity))
      return InputError(type, " needs ", BytesOf(type), " bytes, and its buffer has ", capacity);
    TENON_ASSIGN_OR_RETURN(Device* const processor, ProcessorOf(buffer.device));
    buffer.shape = (shapes_[i] = type.shape).data();
    return Deliver(i, static_cast<std::byte*>(buffer.data), *processor);
  };
  const auto receive = [&]() -> absl::Status {
    shapes_.resize(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      const absl::Status status = IsReturned(i, session) ? fill(i) : absl::OkStatus();
      if (!status.ok()) return Annotate(status, absl::StrCat("output \"", ports[i].name, "\""));
    }
    return absl::OkStatus();
  };
  return Call(session, inputs, outputs.size(), {lend, receive});
}

absl::StatusOr<OwnedDlpack> LoadedModel::ReadState(const State& session, size_t input) {
  const std::vector<StatePorts>& states = model_->signature().states;
  const auto state = std::ranges::find(states, input, &StatePorts::input);
  if (state == states.end()) return InputError("input ", input, " is no state");
  if (session.empty()) return nullptr;
  TENON_RETURN_IF_ERROR(Enter());
  TENON_ASSIGN_OR_RETURN(const Tensor value, model_->ReadState(session, state - states.begin()));
  DeviceMemory memory = AllocateForDlpack(BytesOf(value.type()));
  TENON_RETURN_IF_ERROR(Write(value, memory.get(), *cpu_));
  return ToDlpack(value.type(), kHost, std::move(memory));
}

absl::Status LoadedModel::Call(State* session, Inputs inputs, size_t output_count,
                               const Recipient& recipient) {
  const Signature& ports = model_->signature();
  if (inputs.size() != ports.inputs.size() || output_count != ports.outputs.size()) {
    return InputError("the model has ", ports.inputs.size(), " inputs and ", ports.outputs.size(),
                      " outputs, and the call has ", inputs.size(), " and ", output_count);
  }
  std::vector<Argument> arguments(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    absl::StatusOr<Argument> argument = ArgumentOf(*inputs[i]);
    if (!argument.ok())
      return Annotate(argument.status(), absl::StrCat("input \"", ports.inputs[i].name, "\""));
    arguments[i] = *std::move(argument);
  }
  TENON_RETURN_IF_ERROR(Enter());
  State none;
  return model_->Step(arguments, session != nullptr ? *session : none, recipient);
}

absl::StatusOr<Argument> LoadedModel::ArgumentOf(const DLTensor& input) const {
  TENON_ASSIGN_OR_RETURN(Device* const processor, ProcessorOf(input.device));
  TENON_ASSIGN_OR_RETURN(TensorType type, TypeOf(input));
  if (type.element_count() > 0 && IsDense(input))
    return TensorView{std::move(type), static_cast<std::byte*>(input.data) + input.byte_offset,
                      processor};
  if (type.element_count() > 0 && processor != cpu_.get())
    return InputError(
        "it is on a GPU, and so must be dense, in row-major order and of whole bytes");
  return FromDlpack(input, type);
}

absl::StatusOr<Device*> LoadedModel::ProcessorOf(DLDevice device) const {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return cpu_.get();
  if (device.device_type == kDLCUDA && device.device_id == cuda_ordinal_) return gpu_.get();
  return InputError("it is on device ", device.device_id, " of DLPack's type ",
                    static_cast<int>(device.device_type), "; copy it to the host's memory",
                    cuda_ordinal_ ? absl::StrCat(", or to CUDA's device ", *cuda_ordinal_) : "");
}

bool LoadedModel::IsReturned(size_t output, const State* session) const {
  return session == nullptr || !model_->signature().outputs[output].is_state;
}

absl::StatusOr<DeviceMemory> LoadedModel::AllocateOutput(int64_t bytes, Device& processor) const {
  if (&processor == cpu_.get()) return AllocateForDlpack(bytes);
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory, gpu_->Allocate(bytes));
  std::byte* const start = memory.get();
  return DeviceMemory(start, [gpu = gpu_, memory = std::move(memory)](std::byte*) mutable {
    gpu->MakeCurrent().IgnoreError();
    memory.reset();
  });
}

absl::Status LoadedModel::Deliver(size_t output, std::byte* data, Device& processor) {
  const TensorView view = model_->ViewOutput(output);
  const int64_t bytes = view.type.bytes();
  if (bytes == 0 || (view.data == data && view.processor == &processor)) return absl::OkStatus();
  if (!IsPlain(model_->signature().outputs[output]) ||
      (&processor != cpu_.get() && &processor != view.processor)) {
    TENON_ASSIGN_OR_RETURN(const Tensor copy, model_->ReadOutput(output));
    TENON_RETURN_IF_ERROR(Write(copy, data, processor));
  } else if (&processor == cpu_.get()) {
    return view.processor->CopyToHost(view.data,
                                      {reinterpret_cast<char*>(data), static_cast<size_t>(bytes)});
  } else {
    TENON_RETURN_IF_ERROR(processor.CopyWithin(view.data, data, bytes));
  }
  return processor.Synchronize().status();
}

}  // namespace tenon::runner
