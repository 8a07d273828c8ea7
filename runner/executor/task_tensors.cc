#include "runner/executor/task_tensors.h"

#include <optional>
#include <utility>

#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "runner/executor/binding.h"

namespace tenon::runner {
namespace {

// See Execution.outputs.
constexpr int64_t kInlineOutputBytes = int64_t{1} << 20;

}  // namespace

absl::StatusOr<std::vector<NamedTensor>> ReadTensors(
    const google::protobuf::RepeatedPtrField<v1::NamedTensor>& protos, const BlobFolder& blobs) {
  std::vector<NamedTensor> tensors;
  for (const v1::NamedTensor& proto : protos) {
    absl::StatusOr<Tensor> tensor = FromProto(proto.tensor(), blobs);
    if (!tensor.ok()) return Annotate(tensor.status(), proto.name());
    tensors.push_back({proto.name(), *std::move(tensor)});
  }
  return tensors;
}

InputSizes SizesOf(const v1::Task& task, int64_t memory_bytes) {
  const auto& dimensions = task.sizes().dimensions();
  InputSizes sizes{.dimensions = {dimensions.begin(), dimensions.end()},
                   .is_shared = task.has_against(),
                   .most_bytes = memory_bytes};
  for (const auto& [name, type] : task.sizes().shapes())
    sizes.shapes[name].assign(type.shape().begin(), type.shape().end());
  return sizes;
}

absl::StatusOr<std::vector<Tensor>> InputsFor(const Model& model, const v1::Task& task,
                                              const BlobFolder& blobs, const InputSizes& sizes) {
  TENON_ASSIGN_OR_RETURN(std::vector<NamedTensor> given, ReadTensors(task.inputs(), blobs));
  std::optional<uint64_t> seed;
  if (task.kind() != v1::JOB_KIND_RUN || task.generates_inputs()) seed = task.seed();
  return BindInputs(model.signature().inputs, std::move(given), seed, sizes);
}

absl::Status WriteTensor(const std::string& name, const Tensor& value, const BlobFolder& outbox,
                         int64_t& room, v1::NamedTensor& proto) {
  proto.set_name(name);
  v1::Tensor& tensor = *proto.mutable_tensor();
  *tensor.mutable_type() = ToProto(value.type());
  if (std::ssize(value.bytes()) <= room) {
    room -= std::ssize(value.bytes());
    tensor.set_data(value.bytes());
    return absl::OkStatus();
  }
  const absl::StatusOr<BlobId> blob = outbox.Write(value.bytes());
  // Another runner's disk may take it.
  if (!blob.ok()) return absl::UnavailableError(blob.status().message());
  *tensor.mutable_blob() = ToProto(*blob);
  return absl::OkStatus();
}

absl::Status WriteTensors(const std::vector<Port>& ports, const std::vector<Tensor>& tensors,
                          const BlobFolder& outbox,
                          google::protobuf::RepeatedPtrField<v1::NamedTensor>& protos) {
  int64_t room = kInlineOutputBytes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::optional<Tensor> rounded;
    if (tensors[i].dtype() != ports[i].type.dtype)
      rounded =
          Tensor::FromDoubles({ports[i].type.dtype, tensors[i].shape()}, tensors[i].ToDoubles());
    TENON_RETURN_IF_ERROR(
        WriteTensor(ports[i].name, rounded ? *rounded : tensors[i], outbox, room, *protos.Add()));
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner
