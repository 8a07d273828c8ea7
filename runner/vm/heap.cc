#include "runner/vm/heap.h"

#include <algorithm>
#include <utility>

namespace tenon::runner {
namespace {

void Push(Object& object, Object*& list) { object.next = std::exchange(list, &object); }

Object& Pop(Object*& list) { return *std::exchange(list, list->next); }

// Sets `reached` on the aggregates that the roots reach, and returns them.
std::vector<Aggregate*> Trace(std::span<const Value> roots) {
  std::vector<Aggregate*> reached;
  const auto visit = [&](std::span<const Value> values) {
    for (const Value& value : values) {
      if (value.empty() || value.kind() == ValueKind::kTensor) continue;
      if (!std::exchange(value.aggregate().reached, true)) reached.push_back(&value.aggregate());
    }
  };
  visit(roots);
  for (size_t i = 0; i < reached.size(); ++i) visit(reached[i]->values);
  return reached;
}

}  // namespace

template <typename T>
T& Heap::Take(Object*& spares, ValueKind kind) {
  if (spares == nullptr) {
    Push(*new T, spares);
    spares->heap = this;
    held_bytes_ += sizeof(T);
  }
  spares->kind = kind;
  return static_cast<T&>(Pop(spares));
}

template <typename T>
void Heap::Delete(Object*& spares) {
  while (spares != nullptr) {
    delete &static_cast<T&>(Pop(spares));
    held_bytes_ -= sizeof(T);
  }
}

Heap::~Heap() {
  FreeCycles({});
  Trim();
}

Value Heap::MakeTensor(SharedType type, uint32_t device, Access access, MemoryPool::Block memory) {
  auto& tensor = Take<DeviceTensor>(spare_tensors_, ValueKind::kTensor);
  tensor.type = std::move(type);
  tensor.data = memory.data();
  tensor.device = device;
  tensor.access = access;
  tensor.memory = std::move(memory);
  return Value(tensor);
}

Value Heap::MakeView(const Value& source, int64_t offset, SharedType type) {
  const DeviceTensor& whole = source.tensor();
  auto& view = Take<DeviceTensor>(spare_tensors_, ValueKind::kTensor);
  view.type = std::move(type);
  view.data = whole.data + offset;
  view.device = whole.device;
  view.access = whole.access;
  // A loop that takes a view of its last view must not keep them all.
  view.owner = whole.owner.empty() ? source : whole.owner;
  return Value(view);
}

Value Heap::MakeRecord(uint32_t tag) {
  auto& record = Take<Aggregate>(spare_aggregates_, ValueKind::kRecord);
  record.label = tag;
  return Value(record);
}

Value Heap::MakeClosure(uint32_t routine) {
  auto& closure = Take<Aggregate>(spare_aggregates_, ValueKind::kClosure);
  closure.label = routine;
  return Value(closure);
}

Value Heap::MakeReference(Value content) {
  auto& reference = Take<Aggregate>(spare_aggregates_, ValueKind::kReference);
  reference.label = references_.size();
  reference.values.push_back(std::move(content));
  references_.push_back(&reference);
  --references_until_due_;
  return Value(reference);
}

void Heap::FreeCycles(std::span<const Value> roots) {
  const std::vector<Aggregate*> reached = Trace(roots);
  // Taken out first, since dropping them changes `references_`.
  std::vector<Value> garbage;
  for (Aggregate* reference : references_) {
    if (!reference->reached) garbage.push_back(std::move(reference->values[0]));
  }
  for (Aggregate* aggregate : reached) aggregate->reached = false;
  references_until_due_ =
      std::max<int64_t>(kLeastReferencesBetweenTraces, std::ssize(roots) + std::ssize(reached));
}

void Heap::Trim() {
  Delete<DeviceTensor>(spare_tensors_);
  Delete<Aggregate>(spare_aggregates_);
}

void Heap::Free(Object& object) {
  // Recycling an object drops its values, which come back here and wait their turn.
  Push(object, dying_);
  if (std::exchange(freeing_, true)) return;
  while (dying_ != nullptr) Recycle(Pop(dying_));
  freeing_ = false;
}

void Heap::Recycle(Object& object) {
  if (object.kind == ValueKind::kTensor) {
    auto& tensor = static_cast<DeviceTensor&>(object);
    tensor.type = {};
    tensor.memory = {};
    tensor.owner = {};
    tensor.appended_bytes = -1;
    tensor.is_lent = false;
    Push(tensor, spare_tensors_);
    return;
  }
  auto& aggregate = static_cast<Aggregate&>(object);
  if (aggregate.kind == ValueKind::kReference) {
    references_.back()->label = aggregate.label;
    references_[aggregate.label] = references_.back();
    references_.pop_back();
  }
  aggregate.values.resize(0);  // Unlike clear, this keeps the capacity.
  Push(aggregate, spare_aggregates_);
}

}  // namespace tenon::runner
