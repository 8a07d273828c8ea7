#include "runner/library/dlpack_tensor.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "base/coded/types.h"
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

constexpr std::pair<DLDataTypeCode, DType> kCodedFloats[] = {
    {kDLFloat8_e4m3fn, kFloat8E4M3Fn},   {kDLFloat8_e4m3fnuz, kFloat8E4M3Fnuz},
    {kDLFloat8_e5m2, kFloat8E5M2},       {kDLFloat8_e5m2fnuz, kFloat8E5M2Fnuz},
    {kDLFloat8_e8m0fnu, kFloat8E8M0Fnu}, {kDLFloat4_e2m1fn, kFloat4E2M1Fn},
};

absl::StatusOr<DType> FromDlpack(DLDataType dtype) {
  for (const auto& [code, each] : kCodedFloats) {
    if (dtype.code == code && dtype.bits == each.bits && dtype.lanes == 1) return each;
  }
  for (const auto& [code, kind, name] : kKinds) {
    if (dtype.code != code || dtype.lanes != 1) continue;
    return code == kDLBool && dtype.bits == 8 ? kBool
                                              : ParseAnyDType(absl::StrCat(name, dtype.bits));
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

bool IsInRowMajorOrder(const DLTensor& tensor) {
  int64_t run = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; run *= tensor.shape[axis--]) {
    if (tensor.strides != nullptr && tensor.shape[axis] != 1 && tensor.strides[axis] != run)
      return false;
  }
  return true;
}

// Elements of under a byte are packed, and have no address of their own.
absl::StatusOr<Tensor> ReadPacked(const DLTensor& from, const TensorType& type) {
  if (!IsInRowMajorOrder(from))
    return InputError("it is of ", type.dtype, ", and so must be dense and in row-major order");
  return Unpack(type, std::string_view(static_cast<const char*>(from.data) + from.byte_offset,
                                       PackedSize(type)));
}

struct Owner {
  std::shared_ptr<std::byte> memory;
  Shape shape;
  Shape strides;
  DLManagedTensorVersioned tensor;
};

}  // namespace

DLDataType ToDlpack(DType dtype) {
  for (const auto& [code, each] : kCodedFloats) {
    if (each == dtype) return {static_cast<uint8_t>(code), dtype.bits, 1};
  }
  const auto* found =
      std::ranges::find_if(kKinds, [&](const auto& each) { return each.kind == dtype.kind; });
  return {static_cast<uint8_t>(found->code), dtype.bits, 1};
}

absl::StatusOr<TensorType> TypeOf(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank || (tensor.ndim > 0 && tensor.shape == nullptr))
    return InputError("it has ", tensor.ndim, " axes",
                      tensor.shape == nullptr ? ", and no shape" : "");
  TENON_ASSIGN_OR_RETURN(const DType dtype, FromDlpack(tensor.dtype));
  TensorType type{dtype, {tensor.shape, tensor.shape + tensor.ndim}};
  TENON_RETURN_IF_ERROR(Validate(type));
  if (type.element_count() > 0 && tensor.data == nullptr) return InputError("its data is NULL");
  return type;
}

bool IsDense(const DLTensor& tensor) { return tensor.dtype.bits >= 8 && IsInRowMajorOrder(tensor); }

absl::StatusOr<Tensor> FromDlpack(const DLTensor& tensor, const TensorType& type) {
  if (type.element_count() == 0) return Tensor(type);
  if (type.dtype.bits < 8) return ReadPacked(tensor, type);
  Tensor dense(type);
  Gather(tensor, dense);
  return dense;
}

std::shared_ptr<std::byte> AllocateForDlpack(int64_t bytes) {
  return {static_cast<std::byte*>(operator new(bytes, kAlignment)),
          [](std::byte* memory) { operator delete(memory, kAlignment); }};
}

OwnedDlpack ToDlpack(const TensorType& type, DLDevice device, std::shared_ptr<std::byte> memory) {
  auto owner = std::make_unique<Owner>(std::move(memory), type.shape);
  owner->strides.assign(owner->shape.size(), 1);
  for (size_t axis = owner->shape.size(); axis > 1; --axis)
    owner->strides[axis - 2] = owner->strides[axis - 1] * owner->shape[axis - 1];
  owner->tensor = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = owner.get(),
      .deleter =
          [](DLManagedTensorVersioned* self) { delete static_cast<Owner*>(self->manager_ctx); },
      .dl_tensor = {.data = owner->memory.get(),
                    .device = device,
                    .ndim = static_cast<int32_t>(owner->shape.size()),
                    .dtype = ToDlpack(type.dtype),
                    .shape = owner->shape.data(),
                    .strides = owner->strides.data()},
  };
  return OwnedDlpack(&owner.release()->tensor);
}

}  // namespace tenon::runner
