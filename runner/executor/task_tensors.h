// The tensors that a task brings, and those that its outcome takes away.

#ifndef TENON_RUNNER_EXECUTOR_TASK_TENSORS_H_
#define TENON_RUNNER_EXECUTOR_TASK_TENSORS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "runner/executor/input_sizes.h"
#include "runner/vm/model.h"
#include "tenon/v1/runner_service.pb.h"

namespace tenon::runner {

absl::StatusOr<std::vector<NamedTensor>> ReadTensors(
    const google::protobuf::RepeatedPtrField<v1::NamedTensor>& protos, const BlobFolder& blobs);

// Those that the task states, for a host with this much memory.
InputSizes SizesOf(const v1::Task& task, int64_t memory_bytes);

// Those that the task gives, and the rest from its seed if its kind of job allows that.
absl::StatusOr<std::vector<Tensor>> InputsFor(const Model& model, const v1::Task& task,
                                              const BlobFolder& blobs, const InputSizes& sizes);

// Its bytes stay in place if there is `room` for them, which they then take. Otherwise they go to
// `outbox`.
absl::Status WriteTensor(const std::string& name, const Tensor& value, const BlobFolder& outbox,
                         int64_t& room, v1::NamedTensor& proto);

// Large ones go to `outbox`. A reference's float64 is rounded to the dtype of its port.
absl::Status WriteTensors(const std::vector<Port>& ports, const std::vector<Tensor>& tensors,
                          const BlobFolder& outbox,
                          google::protobuf::RepeatedPtrField<v1::NamedTensor>& protos);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_TASK_TENSORS_H_
