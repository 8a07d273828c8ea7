#include "runner/library/tenon_runtime.h"

#include <algorithm>
#include <exception>
#include <optional>

#include "base/devices/kinds.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/status.h"
#include "base/version.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/devices/discovery.h"
#include "runner/library/dlpack_tensor.h"
#include "runner/vm/model.h"
#include "tenon/v1/artifact.pb.h"

struct tenon_model {
  // Since the last call, the program or another model may have chosen another GPU.
  absl::Status Enter() const { return gpu == nullptr ? absl::OkStatus() : gpu->MakeCurrent(); }

  // The devices come first, since they must outlive the model.
  std::unique_ptr<tenon::runner::CpuDevice> cpu;
  std::unique_ptr<tenon::runner::Device> gpu;
  tenon::runner::Model model;
  std::vector<tenon_port> inputs;
  std::vector<tenon_port> outputs;
  std::vector<std::vector<tenon_dimension>> dimensions;  // Of each input.
};

namespace tenon::runner {
namespace {

thread_local std::string last_error;

// No exception may reach a caller in C.
tenon_status Attempt(absl::FunctionRef<absl::Status()> work) {
  absl::Status status;
  try {
    status = work();
  } catch (const std::exception& error) {
    status = absl::ResourceExhaustedError(absl::StrCat("out of memory or threads: ", error.what()));
  }
  if (status.ok()) return TENON_OK;
  last_error = status.message();
  return IsInputFault(status) ? TENON_INPUT_ERROR : TENON_SYSTEM_ERROR;
}

std::vector<tenon_port> PortsOf(const std::vector<Port>& ports) {
  std::vector<tenon_port> described;
  for (const Port& port : ports) {
    described.push_back({port.name.c_str(), ToDlpack(port.type.dtype),
                         static_cast<int32_t>(port.type.rank()), port.type.shape.data()});
  }
  return described;
}

std::vector<tenon_dimension> DimensionsOf(const Port& input) {
  std::vector<tenon_dimension> described;
  for (const int64_t extent : input.type.shape) {
    tenon_dimension axis = {"", 0, INT64_MAX};
    if (!input.dimensions.empty()) {
      const auto& [name, least, most] = input.dimensions[described.size()];
      axis = {name.c_str(), least, most};
    }
    if (extent != kOpenExtent) axis.least = axis.most = extent;
    described.push_back(axis);
  }
  return described;
}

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

absl::Status Load(const char* path, const char* gpu_name, int32_t threads, tenon_model** result) {
  if (result != nullptr) *result = nullptr;
  if (path == nullptr || result == nullptr)
    return InputError("the path or the place for the model is NULL");
  if (threads < 0) return InputError("there cannot be ", threads, " threads");
  TENON_ASSIGN_OR_RETURN(const ArtifactFile file, ArtifactFile::Open(path));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(file.manifest()));
  std::unique_ptr<CpuDevice> cpu = CpuDevice::Create();
  TENON_RETURN_IF_ERROR(cpu->SetThreads(threads));
  TENON_ASSIGN_OR_RETURN(std::unique_ptr<Device> gpu, OpenGpuFor(manifest, gpu_name));
  std::vector<Device*> devices = {cpu.get()};
  if (gpu != nullptr) devices.push_back(gpu.get());
  TENON_ASSIGN_OR_RETURN(Model model, Model::Load(manifest, file, devices));

  auto loaded = std::make_unique<tenon_model>(std::move(cpu), std::move(gpu), std::move(model));
  loaded->inputs = PortsOf(loaded->model.signature().inputs);
  loaded->outputs = PortsOf(loaded->model.signature().outputs);
  for (const Port& input : loaded->model.signature().inputs)
    loaded->dimensions.push_back(DimensionsOf(input));
  *result = loaded.release();
  return absl::OkStatus();
}

absl::Status Run(tenon_model& loaded, std::span<const DLTensor> inputs,
                 std::span<DLManagedTensorVersioned*> outputs) {
  if (inputs.size() != loaded.inputs.size() || outputs.size() != loaded.outputs.size()) {
    return InputError("the model has ", loaded.inputs.size(), " inputs and ", loaded.outputs.size(),
                      " outputs, and the call has ", inputs.size(), " and ", outputs.size());
  }
  std::vector<Tensor> values;
  for (const DLTensor& input : inputs) {
    absl::StatusOr<Tensor> value = FromDlpack(input);
    if (!value.ok())
      return Annotate(value.status(),
                      absl::StrCat("input \"", loaded.inputs[values.size()].name, "\""));
    values.push_back(*std::move(value));
  }
  TENON_RETURN_IF_ERROR(loaded.Enter());
  TENON_ASSIGN_OR_RETURN(const std::vector<Tensor> results, loaded.model.Run(values));
  // All or none.
  std::vector<OwnedDlpack> owned;
  for (const Tensor& result : results) owned.push_back(ToDlpack(result));
  std::ranges::transform(owned, outputs.begin(), &OwnedDlpack::release);
  return absl::OkStatus();
}

}  // namespace
}  // namespace tenon::runner

const char* tenon_version() { return tenon::kVersion; }

const char* tenon_last_error() { return tenon::runner::last_error.c_str(); }

tenon_status tenon_load(const char* path, const char* gpu, int32_t threads, tenon_model** model) {
  return tenon::runner::Attempt([&] { return tenon::runner::Load(path, gpu, threads, model); });
}

void tenon_free(tenon_model* model) {
  if (model != nullptr) model->Enter().IgnoreError();
  delete model;
}

size_t tenon_input_count(const tenon_model* model) {
  return model == nullptr ? 0 : model->inputs.size();
}

size_t tenon_output_count(const tenon_model* model) {
  return model == nullptr ? 0 : model->outputs.size();
}

const tenon_port* tenon_input(const tenon_model* model, size_t index) {
  return index < tenon_input_count(model) ? &model->inputs[index] : nullptr;
}

const tenon_port* tenon_output(const tenon_model* model, size_t index) {
  return index < tenon_output_count(model) ? &model->outputs[index] : nullptr;
}

const tenon_dimension* tenon_input_dimension(const tenon_model* model, size_t index, size_t axis) {
  const bool exists = index < tenon_input_count(model) && axis < model->dimensions[index].size();
  return exists ? &model->dimensions[index][axis] : nullptr;
}

void tenon_set_seed(tenon_model* model, uint64_t seed) {
  if (model != nullptr) model->model.set_seed(seed);
}

tenon_status tenon_run(tenon_model* model, const DLTensor* inputs, size_t input_count,
                       DLManagedTensorVersioned** outputs, size_t output_count) {
  return tenon::runner::Attempt([&] {
    if (outputs != nullptr) std::fill_n(outputs, output_count, nullptr);
    if (model == nullptr || (inputs == nullptr && input_count > 0) ||
        (outputs == nullptr && output_count > 0))
      return tenon::InputError("the model, its inputs or its outputs are NULL");
    return tenon::runner::Run(*model, {inputs, input_count}, {outputs, output_count});
  });
}
