// What a register holds: a tensor, a record, a closure or a reference.

#ifndef TENON_RUNNER_VM_VALUE_H_
#define TENON_RUNNER_VM_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "base/tensor.h"
#include "runner/vm/memory_pool.h"

namespace tenon::runner {

class Heap;

enum class ValueKind : uint8_t { kNothing, kTensor, kRecord, kClosure, kReference };

// "a tensor", "nothing".
std::string_view Describe(ValueKind kind);

// What a value points at. Only Heap and Value use these fields.
struct Object {
  Heap* heap = nullptr;
  Object* next = nullptr;  // In one of the heap's lists, once it has no share.
  uint32_t shares = 0;
  ValueKind kind = ValueKind::kNothing;
  bool reached = false;
};

struct DeviceTensor;
struct Aggregate;

// A share in an object, or nothing. Its heap must outlive it, and one thread at a time may use the
// values of a heap. Dropping the last share of a chain of any length takes no recursion.
class Value {
 public:
  Value() = default;
  explicit Value(Object& object) : object_(&object) { ++object.shares; }

  Value(const Value& other) : object_(other.object_) {
    if (object_ != nullptr) ++object_->shares;
  }
  Value(Value&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Value& operator=(Value other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Value() {
    if (object_ != nullptr && --object_->shares == 0) Free(*object_);
  }

  bool empty() const { return object_ == nullptr; }
  ValueKind kind() const { return empty() ? ValueKind::kNothing : object_->kind; }

  // Each needs a value of its kind.
  DeviceTensor& tensor() const;
  Aggregate& aggregate() const;

  // Whether another value has a share in the same object.
  bool is_shared() const { return object_ != nullptr && object_->shares > 1; }
  const Object* object() const { return object_; }

 private:
  static void Free(Object& object);

  Object* object_ = nullptr;
};

// The type of a tensor: one that the program states, or one that it computed.
class SharedType {
 public:
  SharedType() = default;
  // `type` must outlive this and its copies. It allocates nothing.
  static SharedType Fixed(const TensorType& type) {
    return SharedType({std::shared_ptr<void>(), &type});
  }
  static SharedType Computed(TensorType type) {
    return SharedType(std::make_shared<const TensorType>(std::move(type)));
  }

  bool is_computed() const { return type_.use_count() > 0; }
  const TensorType& operator*() const { return *type_; }
  const TensorType* operator->() const { return type_.get(); }

 private:
  explicit SharedType(std::shared_ptr<const TensorType> type) : type_(std::move(type)) {}

  std::shared_ptr<const TensorType> type_;
};

// What may write to a tensor.
enum class Access : uint8_t {
  kReadOnly,  // Nothing: it is an input, a constant or in a slot.
  kKernels,
  kStorage,  // Kernels and Overwrite.
};

struct DeviceTensor : Object {
  SharedType type;
  std::byte* data = nullptr;
  uint32_t device = 0;  // An index into Executable::devices.
  Access access = Access::kReadOnly;
  // It has either memory of its own, or a share in the tensor that has.
  MemoryPool::Block memory;
  Value owner;
  // If Append made it: how many bytes its views have. The rest is room for them to grow.
  int64_t appended_bytes = -1;
  bool is_lent = false;  // Whether its own memory is the caller's, and lasts only for this call.
};

// A record and its fields, a closure and what it captured, or a reference and its one value.
struct Aggregate : Object {
  // A record's tag, or a closure's routine. A reference's is the heap's own.
  uint32_t label = 0;
  absl::InlinedVector<Value, 2> values;
};

inline DeviceTensor& Value::tensor() const { return static_cast<DeviceTensor&>(*object_); }
inline Aggregate& Value::aggregate() const { return static_cast<Aggregate&>(*object_); }

// The tensor that has the memory of this one.
inline const DeviceTensor& OwnerOf(const DeviceTensor& tensor) {
  return tensor.owner.empty() ? tensor : tensor.owner.tensor();
}

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_VALUE_H_
