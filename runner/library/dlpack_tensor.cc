#include "runner/library/dlpack_tensor.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <vector>

#include "base/status.h"

namespace tenon::runner {
namespace {

constexpr std::align_val_t kAlignment{256};

constexpr struct {
  DLDataTypeCode code;
  DType::Kind kind;
  const char* name;
} kKinds[] = {
    {kDLBool, DType::Kind::kBool, "bool"},       {kDLInt, DType::Kind::kInt, "int"},
    {kDLUInt, DType::Kind::kUInt, "uint"},       {kDLFloat, DType::Kind::kFloat, "float"},
    {kDLBfloat, DType::Kind::kBFloat, "bfloat"},
};

absl::StatusOr<DType> FromDlpack(DLDataType dtype) {
  for (const auto& [code, kind, name] : kKinds) {
    if (dtype.code != code || dtype.lanes != 1) continue;
    return code == kDLBool && dtype.bits == 8 ? kBool : ParseDType(absl::StrCat(name, dtype.bits));
  }
  return InputError("Tenon has no dtype of DLPack's code ", dtype.code, ", with ", dtype.bits,
                    " bits and ", dtype.lanes, " lanes");
}

// Copies the elements in row-major order, a run of neighbours at a time.
void Gather(const DLTensor& from, Tensor& to) {
  const int64_t size = to.dtype().bytes();
  int axes = from.ndim;
  int64_t run = 1;
  for (; axes > 0 &&
         (from.strides == nullptr || from.shape[axes - 1] == 1 || from.strides[axes - 1] == run);
       --axes) {
    run *= from.shape[axes - 1];
  }
  const char* const start = static_cast<const char*>(from.data) + from.byte_offset;
  std::vector<int64_t> index(axes);
  int64_t offset = 0;
  for (int64_t done = 0; done < to.element_count(); done += run) {
    std::memcpy(to.mutable_data() + done * size, start + offset * size, run * size);
    for (int axis = axes - 1; axis >= 0; --axis) {
      offset += from.strides[axis];
      if (++index[axis] < from.shape[axis]) break;
      offset -= from.strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

struct Owner {
  struct Free {
    void operator()(void* memory) const { operator delete(memory, kAlignment); }
  };

  std::unique_ptr<void, Free> memory;
  Shape shape;
  Shape strides;
  DLManagedTensorVersioned tensor;
};

}  // namespace

DLDataType ToDlpack(DType dtype) {
  const auto* found =
      std::ranges::find_if(kKinds, [&](const auto& each) { return each.kind == dtype.kind; });
  return {static_cast<uint8_t>(found->code), dtype.bits, 1};
}

absl::StatusOr<Tensor> FromDlpack(const DLTensor& tensor) {
  if (tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDAHost) {
    return InputError("it is on a device of DLPack's type ",
                      static_cast<int>(tensor.device.device_type),
                      "; copy it to the host's memory");
  }
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank || (tensor.ndim > 0 && tensor.shape == nullptr))
    return InputError("it has ", tensor.ndim, " axes",
                      tensor.shape == nullptr ? ", and no shape" : "");
  TENON_ASSIGN_OR_RETURN(const DType dtype, FromDlpack(tensor.dtype));
  const TensorType type{dtype, {tensor.shape, tensor.shape + tensor.ndim}};
  TENON_RETURN_IF_ERROR(Validate(type));
  if (type.element_count() == 0) return Tensor(type);
  if (tensor.data == nullptr) return InputError("its data is NULL");
  Tensor dense(type);
  Gather(tensor, dense);
  return dense;
}

OwnedDlpack ToDlpack(const Tensor& tensor) {
  auto owner = std::make_unique<Owner>();
  owner->memory.reset(operator new(tensor.bytes().size(), kAlignment));
  std::ranges::copy(tensor.bytes(), static_cast<char*>(owner->memory.get()));
  owner->shape = tensor.shape();
  owner->strides.assign(owner->shape.size(), 1);
  for (size_t axis = owner->shape.size(); axis > 1; --axis)
    owner->strides[axis - 2] = owner->strides[axis - 1] * owner->shape[axis - 1];
  owner->tensor = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = owner.get(),
      .deleter =
          [](DLManagedTensorVersioned* self) { delete static_cast<Owner*>(self->manager_ctx); },
      .dl_tensor = {.data = owner->memory.get(),
                    .device = {kDLCPU, 0},
                    .ndim = static_cast<int32_t>(owner->shape.size()),
                    .dtype = ToDlpack(tensor.dtype()),
                    .shape = owner->shape.data(),
                    .strides = owner->strides.data()},
  };
  return OwnedDlpack(&owner.release()->tensor);
}

}  // namespace tenon::runner
