#include "runner/vm/interpreter.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <variant>

#include "absl/base/no_destructor.h"
#include "absl/base/optimization.h"
#include "absl/base/prefetch.h"
#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "runner/vm/open_type.h"
#include "runner/vm/port_layout.h"

namespace tenon::runner {
namespace {

// `outcome`, with `origin` before its error if it has one.
template <typename T>
absl::StatusOr<T> Blaming(std::string_view origin, absl::StatusOr<T> outcome) {
  if (outcome.ok()) return outcome;
  return Annotate(outcome.status(), origin);
}

template <typename... Parts>
absl::Status ErrorAt(std::string_view origin, const Parts&... parts) {
  return Annotate(InputError(parts...), origin);
}

// Kernels that read a model's weights leave none of its instructions in the caches.
void PrefetchAhead(std::span<const Instruction> instructions, size_t next) {
  constexpr size_t kAhead = 16;
  if (next + kAhead >= instructions.size()) return;
  const auto* start = reinterpret_cast<const char*>(&instructions[next + kAhead]);
  for (size_t byte = 0; byte < sizeof(Instruction); byte += ABSL_CACHELINE_SIZE)
    absl::PrefetchToLocalCache(start + byte);
}

}  // namespace

// Loading and running.

Interpreter::Interpreter(Executable executable, const BlobSource& blobs,
                         std::span<Device* const> processors)
    : executable_(std::move(executable)),
      blobs_(blobs),
      spaces_(executable_.devices, processors),
      launcher_(executable_, spaces_),
      rules_(executable_.routines),
      slots_(executable_.slot_count),
      next_weights_(executable_.slot_count),
      constants_(executable_.constants.size()),
      inputs_(executable_.signature.inputs.size()) {
  for (const Port& output : signature().outputs)
    held_outputs_.push_back(HeldType(output, output.type));
}

int64_t Interpreter::held_bytes() const {
  int64_t bytes =
      launcher_.library_bytes() + weight_bytes_ + spaces_.held_bytes() + stack_.held_bytes();
  for (const Value& input : inputs_) {
    if (!input.empty()) bytes += input.tensor().type->bytes();
  }
  return bytes;
}

void Interpreter::Trim() {
  outputs_.clear();
  spaces_.Trim();
}

absl::Status Interpreter::Bind(size_t input, const Tensor& value) {
  const Port& port = signature().inputs[input];
  Value& bound = inputs_[input];
  const SharedType type = SharedHeldType(port, value.type());
  if (bound.empty() || *bound.tensor().type != *type) {
    bound = Value();
    TENON_ASSIGN_OR_RETURN(bound, spaces_.AllocateReadOnly(type, port.device));
  }
  return Fill(port, value, bound.tensor());
}

absl::Status Interpreter::Fill(const Port& input, const Tensor& given,
                               const DeviceTensor& tensor) const {
  if (IsReordered(input)) return spaces_.Write(ToHeldOrder(input, given).bytes(), tensor);
  return spaces_.Write(given.bytes(), tensor);
}

absl::Status Interpreter::CallMain() {
  if (std::ranges::any_of(inputs_, &Value::empty)) {
    return absl::FailedPreconditionError("the model's inputs are not bound");
  }
  call_arguments_.assign(inputs_.begin(), inputs_.end());
  absl::Status status = Run(executable_.main);
  if (status.ok()) return status;
  argument_types_.clear();
  for (const Value& input : inputs_) argument_types_.push_back(input.tensor().type);
  return NoteShapes(status);
}

absl::Status Interpreter::NoteShapes(const absl::Status& status) const {
  if (!absl::IsInvalidArgument(status)) return status;
  // Sizes that cannot agree are found by the operator at which they meet. A decoder has a state for
  // each layer, and the first speaks for those of its shape.
  std::vector<std::string> open;
  std::set<Shape> shapes_of_states;
  for (size_t i = 0; i < argument_types_.size(); ++i) {
    const Port& port = signature().inputs[i];
    const Shape shape = ShownType(port, *argument_types_[i]).shape;
    if (!port.dimensions.empty() && (!port.is_state || shapes_of_states.insert(shape).second))
      open.push_back(DescribeInput(port, shape));
  }
  if (open.empty()) return status;
  return InputError(status.message(), "\n  note: ", absl::StrJoin(open, "\n  note: "));
}

absl::StatusOr<std::vector<LaunchTime>> Interpreter::Profile(
    absl::FunctionRef<absl::Status()> call) {
  launcher_.StartProfile();
  absl::Status status = call();
  std::vector<LaunchTime> profile = launcher_.EndProfile();
  if (!status.ok()) return status;
  return profile;
}

absl::StatusOr<Tensor> Interpreter::Read(const Port& output, const DeviceTensor& tensor) const {
  TENON_ASSIGN_OR_RETURN(Tensor copy, spaces_.Read(tensor, ShownType(output, *tensor.type)));
  if (IsReordered(output)) return ToShownOrder(output, copy);
  return copy;
}

absl::StatusOr<Tensor> Interpreter::ReadOutput(size_t output) const {
  return Read(signature().outputs[output], outputs_[output].tensor());
}

TensorView Interpreter::ViewOutput(size_t output) const {
  const DeviceTensor& tensor = outputs_[output].tensor();
  return {ShownType(signature().outputs[output], *tensor.type), tensor.data,
          &spaces_.processor(tensor.device)};
}

absl::StatusOr<std::string> Interpreter::ReadInput(size_t input) const {
  const DeviceTensor& tensor = inputs_[input].tensor();
  std::string bytes(tensor.type->bytes(), '\0');
  TENON_RETURN_IF_ERROR(spaces_.Read(tensor, bytes));
  return bytes;
}

absl::Status Interpreter::ClearOutputs() const {
  for (const Value& output : outputs_) {
    const DeviceTensor& tensor = output.tensor();
    if (tensor.access == Access::kReadOnly) continue;
    Device& processor = spaces_.processor(tensor.device);
    TENON_RETURN_IF_ERROR(processor.Zero(tensor.data, tensor.type->bytes()));
    TENON_RETURN_IF_ERROR(processor.Synchronize().status());
  }
  return absl::OkStatus();
}

absl::Status Interpreter::Run(uint32_t routine) {
  // A library's caller may go on after bad_alloc has cut a call short, and then needs its memory.
  const absl::Cleanup unwind = [this] {
    if (stack_.depth() == 0) return;
    stack_ = CallStack();
    spaces_.heap().Trim();
  };
  outputs_.clear();
  spaces_.Rewind();
  for (auto& [stream, count] : draws_) count = 0;
  absl::Status status = stack_.Push(executable_.routines[routine], call_arguments_, /*result=*/0);
  while (status.ok() && stack_.depth() > 0) {
    CallStack::Frame& frame = stack_.top();
    PrefetchAhead(frame.routine->instructions, frame.next);
    status = std::visit([this](const auto& each) { return Execute(each); },
                        frame.routine->instructions[frame.next++]);
  }
  // What follows a bad index is meaningless, any error included.
  if (absl::Status fault = launcher_.Synchronize(); !fault.ok()) status = std::move(fault);

  if (!status.ok()) {
    stack_ = CallStack();
    call_arguments_.clear();
    outputs_.clear();
  }
  spaces_.heap().FreeCycles({});
  // A call that ran away has filled the pools with far more than the next one needs.
  if (!status.ok()) spaces_.Trim();
  return status;
}

absl::Status Interpreter::CheckInterrupt() const {
  if (interrupt_ == nullptr || !interrupt_->load(std::memory_order_relaxed))
    return absl::OkStatus();
  return absl::CancelledError("the call was interrupted");
}

absl::StatusOr<Value> Interpreter::AllocateFor(const void* instruction, SharedType type,
                                               uint32_t device) {
  if (lender_ != nullptr && allocations_of_outputs_->contains(instruction)) {
    const size_t output = allocations_of_outputs_->at(instruction);
    if (lent_[output] == nullptr) {
      lent_[output] = lender_->lend(output, type->bytes(), spaces_.processor(device));
      if (lent_[output] != nullptr)
        return spaces_.Borrow(std::move(type), device, Access::kKernels, lent_[output]);
    }
  }
  return spaces_.Allocate(std::move(type), device);
}

// Operands.

template <typename... Parts>
absl::Status Interpreter::Malformed(const Parts&... parts) const {
  const CallStack::Frame& frame = stack_.top();
  return InputError("the artifact is malformed: ", frame.routine->name, ", instruction ",
                    frame.next - 1, ": ", parts...);
}

absl::Status Interpreter::WrongKind(Register source, ValueKind wanted) const {
  const ValueKind found = stack_[source].kind();
  if (found == ValueKind::kNothing) return Malformed("register ", source, " is empty");
  return Malformed("register ", source, " must hold ", Describe(wanted), ", and holds ",
                   Describe(found));
}

absl::StatusOr<Value> Interpreter::ValueIn(Register source) const {
  if (!stack_[source].empty()) return stack_[source];
  return Malformed("register ", source, " is empty");
}

absl::StatusOr<const DeviceTensor*> Interpreter::TensorIn(Register source) const {
  if (stack_[source].kind() != ValueKind::kTensor) return WrongKind(source, ValueKind::kTensor);
  return &stack_[source].tensor();
}

absl::StatusOr<Aggregate*> Interpreter::AggregateIn(Register source, ValueKind kind) const {
  if (stack_[source].kind() != kind) return WrongKind(source, kind);
  return &stack_[source].aggregate();
}

absl::StatusOr<std::vector<int64_t>> Interpreter::IntegersIn(Register source, int64_t count,
                                                             std::string_view origin) const {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* tensor, TensorIn(source));
  if (const absl::Status status = spaces_.CheckOn(*tensor, kHostDevice); !status.ok()) {
    return Malformed("register ", source, ": ", status.message());
  }
  const TensorType& type = *tensor->type;
  if (!type.dtype.is_integer() || type.element_count() != count) {
    return ErrorAt(origin, count, count == 1 ? " integer is" : " integers are", " needed, and ",
                   type, " was given");
  }
  TENON_ASSIGN_OR_RETURN(const Tensor elements, spaces_.Read(*tensor, type));
  return elements.ToInts();
}

template <typename Values>
absl::Status Interpreter::AppendValues(std::span<const Register> sources, Values& values) const {
  for (const Register source : sources) {
    TENON_ASSIGN_OR_RETURN(Value value, ValueIn(source));
    values.push_back(std::move(value));
  }
  return absl::OkStatus();
}

// The instructions.

absl::Status Interpreter::Execute(const LoadConstant& load) {
  stack_[load.result] = constants_[load.constant];
  if (!stack_[load.result].empty()) return absl::OkStatus();
  // While preparing, a raw weight is mapped only for as long as its register holds it.
  TENON_ASSIGN_OR_RETURN(stack_[load.result], ReadConstant(load.constant));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Allocate& allocate) {
  TENON_ASSIGN_OR_RETURN(stack_[allocate.result],
                         AllocateFor(&allocate, SharedType::Fixed(allocate.type), allocate.device));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const View& view) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* source, TensorIn(view.source));
  if (std::cmp_greater(view.offset, source->type->bytes() - view.type.bytes())) {
    return Malformed("a view of ", view.type, " at byte ", view.offset, " does not fit in ",
                     *source->type);
  }
  stack_[view.result] = spaces_.heap().MakeView(
      stack_[view.source], static_cast<int64_t>(view.offset), SharedType::Fixed(view.type));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Launch& launch) {
  TENON_RETURN_IF_ERROR(CheckInterrupt());
  launch_arguments_.clear();
  for (const Register argument : launch.arguments) {
    TENON_ASSIGN_OR_RETURN(launch_arguments_.emplace_back(), TensorIn(argument));
  }
  if (const absl::Status status = launcher_.Check(launch, launch_arguments_); !status.ok()) {
    return Malformed(status.message());
  }
  return launcher_.Run(launch, launch_arguments_);
}

absl::Status Interpreter::Execute(const StoreSlot& store) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* source, TensorIn(store.source));
  slots_[store.slot] =
      spaces_.heap().MakeView(stack_[store.source], /*offset=*/0, TypeOfWeight(*source->type));
  slots_[store.slot].tensor().access = Access::kReadOnly;
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const LoadSlot& load) {
  if (slots_[load.slot].empty()) {
    return Malformed("slot ", load.slot, " is empty");
  }
  stack_[load.result] = slots_[load.slot];
  if (!next_weights_[load.slot].empty()) host().Anticipate(next_weights_[load.slot]);
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Release& release) {
  stack_[release.source] = Value();
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Return& exit) {
  if (stack_.depth() > 1) {
    TENON_ASSIGN_OR_RETURN(Value value, ValueIn(exit.results[0]));
    const Register result = stack_.Pop();
    stack_[result] = std::move(value);
    return absl::OkStatus();
  }
  for (size_t i = 0; i < exit.results.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(const DeviceTensor* tensor, TensorIn(exit.results[i]));
    const Port& output = signature().outputs[i];
    if (!Suits(held_outputs_[i], *tensor->type)) {
      return Malformed("result ", i, ": it must be ", output.type, ", and is ", *tensor->type);
    }
    if (const absl::Status status = spaces_.CheckOn(*tensor, output.device); !status.ok()) {
      return Malformed("result ", i, ": ", status.message());
    }
    outputs_.push_back(stack_[exit.results[i]]);
  }
  stack_.Pop();
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Move& move) {
  TENON_ASSIGN_OR_RETURN(stack_[move.result], ValueIn(move.source));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const MakeRecord& make) {
  Value record = spaces_.heap().MakeRecord(make.tag);
  TENON_RETURN_IF_ERROR(AppendValues(make.fields, record.aggregate().values));
  stack_[make.result] = std::move(record);
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const GetField& get) {
  TENON_ASSIGN_OR_RETURN(const Aggregate* record, AggregateIn(get.source, ValueKind::kRecord));
  if (get.field >= record->values.size()) {
    return Malformed("there is no field ", get.field, " among ", record->values.size());
  }
  stack_[get.result] = record->values[get.field];
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const MakeClosure& make) {
  Value closure = spaces_.heap().MakeClosure(make.routine);
  TENON_RETURN_IF_ERROR(AppendValues(make.captured, closure.aggregate().values));
  stack_[make.result] = std::move(closure);
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Call& call) {
  // Jumps go forward, so every loop passes here. One that has gone wrong must end.
  TENON_RETURN_IF_ERROR(launcher_.Synchronize());
  TENON_RETURN_IF_ERROR(CheckInterrupt());
  if (const absl::Status status = spaces_.CheckRoomToGrow(); !status.ok()) {
    return Annotate(Annotate(status, absl::StrCat("at a stack depth of ", stack_.depth())),
                    call.origin);
  }

  call_arguments_.clear();
  TENON_RETURN_IF_ERROR(AppendValues(call.arguments, call_arguments_));
  uint32_t routine = call.routine;
  if (call.closure.has_value()) {
    TENON_ASSIGN_OR_RETURN(const Aggregate* closure,
                           AggregateIn(*call.closure, ValueKind::kClosure));
    routine = closure->label;
    call_arguments_.insert(call_arguments_.end(), closure->values.begin(), closure->values.end());
  }
  const Routine& callee = executable_.routines[routine];
  if (call_arguments_.size() != callee.parameter_count) {
    return Malformed(callee.name, " takes ", callee.parameter_count, " arguments, and has ",
                     call_arguments_.size());
  }
  const Register result = call.tail ? stack_.Pop() : call.result;
  return Annotate(stack_.Push(callee, call_arguments_, result), call.origin);
}

absl::Status Interpreter::Execute(const Jump& jump) {
  stack_.top().next = jump.target;
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const JumpUnless& jump) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* condition, TensorIn(jump.condition));
  if (!condition->type->dtype.is_bool() || condition->type->element_count() != 1) {
    return Malformed("a condition must be one bool, and is ", *condition->type);
  }
  char truth = 0;
  TENON_RETURN_IF_ERROR(spaces_.Read(*condition, {&truth, 1}));
  if (truth == 0) stack_.top().next = jump.target;
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const JumpUnlessTag& jump) {
  TENON_ASSIGN_OR_RETURN(const Aggregate* record, AggregateIn(jump.source, ValueKind::kRecord));
  if (record->label != jump.tag) stack_.top().next = jump.target;
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Fail& fail) { return InputError(fail.message); }

absl::Status Interpreter::Execute(const MakeReference& make) {
  Heap& heap = spaces_.heap();
  if (heap.cycles_are_due()) heap.FreeCycles(stack_.all_registers());
  TENON_ASSIGN_OR_RETURN(Value content, ValueIn(make.source));
  stack_[make.result] = heap.MakeReference(std::move(content));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const ReadReference& read) {
  TENON_ASSIGN_OR_RETURN(const Aggregate* reference,
                         AggregateIn(read.reference, ValueKind::kReference));
  stack_[read.result] = reference->values[0];
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const WriteReference& write) {
  TENON_ASSIGN_OR_RETURN(Aggregate* const reference,
                         AggregateIn(write.reference, ValueKind::kReference));
  TENON_ASSIGN_OR_RETURN(reference->values[0], ValueIn(write.source));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Copy& copy) {
  TENON_ASSIGN_OR_RETURN(const Value source, ValueIn(copy.source));
  TENON_ASSIGN_OR_RETURN(
      stack_[copy.result],
      Blaming(copy.origin, spaces_.Copy(source, copy.from_device, copy.to_device)));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const CheckType& check) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* tensor, TensorIn(check.source));
  if (Admits(check.type, *tensor->type)) return absl::OkStatus();
  return ErrorAt(check.origin, check.type, " is needed, and ", *tensor->type, " was given");
}

absl::Status Interpreter::Execute(const AllocateByRule& allocate) {
  rule_arguments_.clear();
  for (const Register argument : allocate.arguments) {
    TENON_ASSIGN_OR_RETURN(const DeviceTensor* tensor, TensorIn(argument));
    rule_arguments_.push_back(&*tensor->type);
  }
  TENON_ASSIGN_OR_RETURN(SharedType type, rules_.TypeFor(allocate, rule_arguments_));
  if (!allocate.is_view) {
    TENON_ASSIGN_OR_RETURN(stack_[allocate.result],
                           AllocateFor(&allocate, std::move(type), allocate.device));
  } else if (type->dtype == rule_arguments_[0]->dtype &&
             type->bytes() == rule_arguments_[0]->bytes()) {
    stack_[allocate.result] =
        spaces_.heap().MakeView(stack_[allocate.arguments[0]], /*offset=*/0, std::move(type));
  } else {
    return Malformed(*rule_arguments_[0], " cannot be viewed as ", *type);
  }
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const ReadExtent& read) {
  constexpr int64_t kMaxExtent = int64_t{1} << 40;
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* source, TensorIn(read.source));
  if (!source->type->dtype.is_integer() || source->type->element_count() != 1)
    return Malformed("an extent must be one integer, and is ", *source->type);
  // What follows a bad index is meaningless, and may be a huge size.
  TENON_RETURN_IF_ERROR(launcher_.Synchronize());
  TENON_ASSIGN_OR_RETURN(const Tensor value, spaces_.Read(*source, *source->type));
  const int64_t extent = value.GetInt(0);
  if (extent < 0 || extent > kMaxExtent)
    return ErrorAt(read.origin, "the data gives it an extent of ", extent);
  TENON_ASSIGN_OR_RETURN(
      stack_[read.result],
      spaces_.Allocate(SharedType::Computed({kUInt8, {0, extent}}), source->device));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Claim& claim) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* source, TensorIn(claim.source));
  const Value held =
      claim.is_last_use ? std::exchange(stack_[claim.source], Value()) : stack_[claim.source];
  for (Value& kept : kept_state_) {
    if (!kept.empty() && &OwnerOf(kept.tensor()) == &OwnerOf(*source)) kept = Value();
  }
  // Every view has a share in the tensor that owns its memory, so these counts miss no reader.
  if (!held.is_shared() && !source->owner.is_shared() && source->access == Access::kKernels) {
    stack_[claim.result] = held;
    return absl::OkStatus();
  }
  TENON_ASSIGN_OR_RETURN(stack_[claim.result], spaces_.Duplicate(*source, source->device));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const DrawKey& draw) {
  static const absl::NoDestructor<TensorType> kType(TensorType{kUInt64, {3}});
  const uint64_t key[] = {draw.seed.value_or(seed_), draw.seed ? 0 : draw.stream,
                          draws_[draw.stream]++};
  TENON_ASSIGN_OR_RETURN(stack_[draw.result],
                         spaces_.Allocate(SharedType::Fixed(*kType), draw.device));
  return spaces_.Write({reinterpret_cast<const char*>(key), sizeof(key)},
                       stack_[draw.result].tensor());
}

absl::Status Interpreter::Execute(const Append& append) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* rows, TensorIn(append.rows));
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* more, TensorIn(append.more));
  if (rows->type->dtype != more->type->dtype || rows->type->rank() != more->type->rank() ||
      rows->type->rank() == 0 || rows->device != more->device) {
    return Malformed(*more->type, " on ", spaces_.name(more->device), " cannot be appended to ",
                     *rows->type, " on ", spaces_.name(rows->device));
  }
  TENON_ASSIGN_OR_RETURN(stack_[append.result],
                         Blaming(append.origin, spaces_.Append(stack_[append.rows], *more)));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const ShapeOf& shape_of) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* source, TensorIn(shape_of.source));
  const TensorType& type = *source->type;
  const Tensor extents = Tensor::FromInts({shape_of.dtype, {type.rank()}}, type.shape);
  if (extents.ToInts() != type.shape) {
    return InputError("the shape of ", type, " does not fit in ", shape_of.dtype);
  }
  TENON_ASSIGN_OR_RETURN(stack_[shape_of.result],
                         spaces_.Allocate(SharedType::Computed(extents.type()), kHostDevice));
  return spaces_.Write(extents.bytes(), stack_[shape_of.result].tensor());
}

absl::Status Interpreter::Execute(const Reshape& reshape) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* source, TensorIn(reshape.source));
  TENON_ASSIGN_OR_RETURN(Shape shape,
                         IntegersIn(reshape.shape, reshape.type.rank(), reshape.origin));
  TENON_ASSIGN_OR_RETURN(
      TensorType type,
      Blaming(reshape.origin, Reshaped(*source->type, reshape.type, std::move(shape))));
  stack_[reshape.result] = spaces_.heap().MakeView(stack_[reshape.source], /*offset=*/0,
                                                   SharedType::Computed(std::move(type)));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const AllocateStorage& allocate) {
  TENON_ASSIGN_OR_RETURN(const auto size, IntegersIn(allocate.size, 1, allocate.origin));
  TENON_ASSIGN_OR_RETURN(const auto alignment, IntegersIn(allocate.alignment, 1, allocate.origin));
  TENON_ASSIGN_OR_RETURN(
      stack_[allocate.result],
      Blaming(allocate.origin, spaces_.AllocateStorage(size[0], alignment[0], allocate.device)));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const ViewStorage& view) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* storage, TensorIn(view.storage));
  TENON_ASSIGN_OR_RETURN(const auto offsets, IntegersIn(view.offset, 1, view.origin));
  TENON_ASSIGN_OR_RETURN(Shape shape, IntegersIn(view.shape, view.type.rank(), view.origin));
  TENON_ASSIGN_OR_RETURN(TensorType type,
                         Blaming(view.origin, WithShape(view.type, std::move(shape))));
  const int64_t offset = offsets[0];
  if (offset < 0 || offset > storage->type->bytes() - type.bytes()) {
    return ErrorAt(view.origin, type, " at byte ", offset, " does not fit in a storage of ",
                   storage->type->bytes(), " bytes");
  }
  if (offset % type.dtype.bytes() != 0) {
    return ErrorAt(view.origin, type, " cannot start at byte ", offset,
                   ", which is not a multiple of ", type.dtype.bytes());
  }
  stack_[view.result] =
      spaces_.heap().MakeView(stack_[view.storage], offset, SharedType::Computed(std::move(type)));
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Overwrite& overwrite) {
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* destination, TensorIn(overwrite.destination));
  TENON_ASSIGN_OR_RETURN(const DeviceTensor* source, TensorIn(overwrite.source));
  if (destination->access != Access::kStorage) {
    return ErrorAt(overwrite.origin,
                   "only a tensor within a storage from memory.alloc_storage can be written");
  }
  if (*source->type != *destination->type || source->device != destination->device) {
    return ErrorAt(overwrite.origin, "cannot write ", *source->type, " on ",
                   spaces_.name(source->device), " over ", *destination->type, " on ",
                   spaces_.name(destination->device));
  }
  return spaces_.Transfer(*source, *destination);
}

}  // namespace tenon::runner
