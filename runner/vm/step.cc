// The interpreter's calls on a State: what goes into `main`, and what is kept of its results.

#include "runner/vm/step.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/devices/kernel_abi.h"
#include "base/status.h"
#include "runner/vm/interpreter.h"
#include "runner/vm/loans.h"
#include "runner/vm/port_layout.h"

namespace tenon::runner {
namespace {

absl::Status LostState(const Port& input) {
  return InputError("a call that failed had begun to overwrite the state \"", input.name,
                    "\"; reset the session, or give it its state");
}

// Whether the program can take a view's bytes as they are, with nothing to check in them.
bool IsPlain(const Port& input) {
  return !input.bound_value && !input.type.dtype.is_bool() && !IsReordered(input);
}

}  // namespace

absl::Status Interpreter::Step(std::span<const Argument> inputs, State& state,
                               const Recipient& recipient) {
  outputs_.clear();
  call_arguments_.clear();
  spaces_.Rewind();
  const absl::Cleanup forget = [this] {
    call_arguments_.clear();
    next_state_.clear();
    kept_state_ = {};
    lender_ = nullptr;
  };
  TENON_RETURN_IF_ERROR(GatherArguments(inputs, state));
  // The shapes are for a message, by when the tensors may be gone.
  argument_types_.clear();
  for (const Value& argument : call_arguments_) argument_types_.push_back(argument.tensor().type);

  if (recipient.lend && !allocations_of_outputs_)
    allocations_of_outputs_ = FindAllocationsOfOutputs(executable_.routines[executable_.main]);
  lender_ = recipient.lend ? &recipient : nullptr;
  lent_.assign(signature().outputs.size(), nullptr);
  kept_state_ = state.values_;
  TENON_RETURN_IF_ERROR(NoteShapes(Run(executable_.main)));
  TENON_RETURN_IF_ERROR(SettleLoans());
  TENON_RETURN_IF_ERROR(GatherNextState());
  if (recipient.receive) TENON_RETURN_IF_ERROR(recipient.receive());
  state.values_.swap(next_state_);
  return absl::OkStatus();
}

absl::Status Interpreter::GatherArguments(std::span<const Argument> inputs, const State& state) {
  const std::vector<Port>& ports = signature().inputs;
  call_arguments_.resize(ports.size());
  std::vector<const Port*> missing;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!std::holds_alternative<std::monostate>(inputs[i])) {
      const auto* view = std::get_if<TensorView>(&inputs[i]);
      TENON_ASSIGN_OR_RETURN(call_arguments_[i], view != nullptr
                                                     ? Take(ports[i], *view)
                                                     : Take(ports[i], std::get<Tensor>(inputs[i])));
    } else if (ports[i].bound_value) {
      TENON_ASSIGN_OR_RETURN(call_arguments_[i], Take(ports[i], *ports[i].bound_value));
    } else if (!ports[i].is_state) {
      missing.push_back(&ports[i]);
    }
  }
  if (!missing.empty()) return MissingInputs(missing);

  std::vector<Shape> shapes;  // Of those that are given, if a state is empty.
  for (size_t i = 0; i < ports.size() && state.values_.empty() && !signature().states.empty();
       ++i) {
    const Value& given = call_arguments_[i];
    shapes.push_back(given.empty() ? Shape() : ShownType(ports[i], *given.tensor().type).shape);
  }
  for (size_t k = 0; k < signature().states.size(); ++k) {
    const Port& port = ports[signature().states[k].input];
    Value& argument = call_arguments_[signature().states[k].input];
    if (!argument.empty()) continue;
    if (state.values_.empty()) {
      TENON_ASSIGN_OR_RETURN(const TensorType type, TypeOfEmptyState(port, ports, shapes));
      TENON_RETURN_IF_ERROR(CheckInputType(port, type));
      TENON_ASSIGN_OR_RETURN(argument, spaces_.Allocate(SharedHeldType(port, type), port.device));
      TENON_RETURN_IF_ERROR(
          spaces_.processor(port.device).Zero(argument.tensor().data, type.bytes()));
      continue;
    }
    argument = state.values_[k];
    if (argument.empty()) return LostState(port);
    const Port& output = signature().outputs[signature().states[k].output];
    TENON_RETURN_IF_ERROR(CheckInputType(port, ShownType(output, *argument.tensor().type)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> Interpreter::Take(const Port& input, const Tensor& given) {
  TENON_RETURN_IF_ERROR(CheckInput(input, given));
  TENON_ASSIGN_OR_RETURN(Value value,
                         spaces_.Allocate(SharedHeldType(input, given.type()), input.device));
  TENON_RETURN_IF_ERROR(Fill(input, given, value.tensor()));
  return value;
}

absl::StatusOr<Value> Interpreter::Take(const Port& input, const TensorView& given) {
  TENON_RETURN_IF_ERROR(CheckInputType(input, given.type));
  Device& processor = spaces_.processor(input.device);
  const int64_t bytes = given.type.bytes();
  if (!IsPlain(input) || (given.processor != &processor && given.processor != &host())) {
    Tensor copy(given.type);
    TENON_RETURN_IF_ERROR(
        given.processor->CopyToHost(given.data, {copy.mutable_data(), copy.bytes().size()}));
    return Take(input, copy);
  }
  const SharedType type = SharedHeldType(input, given.type);
  if (given.processor == &processor &&
      reinterpret_cast<uintptr_t>(given.data) % kBufferAlignment == 0)
    return spaces_.Borrow(type, input.device, Access::kReadOnly, given.data);
  TENON_ASSIGN_OR_RETURN(Value value, spaces_.Allocate(type, input.device));
  TENON_RETURN_IF_ERROR(
      given.processor == &processor
          ? processor.CopyWithin(given.data, value.tensor().data, bytes)
          : spaces_.Write({reinterpret_cast<const char*>(given.data), static_cast<size_t>(bytes)},
                          value.tensor()));
  return value;
}

absl::Status Interpreter::SettleLoans() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const DeviceTensor& output = outputs_[i].tensor();
    if (!OwnerOf(output).is_lent || output.data == lent_[i]) continue;
    TENON_ASSIGN_OR_RETURN(outputs_[i], spaces_.Duplicate(output, output.device));
  }
  return absl::OkStatus();
}

absl::Status Interpreter::GatherNextState() {
  for (const auto& [input, output] : signature().states) {
    Value& value = next_state_.emplace_back(outputs_[output]);
    const uint32_t device = signature().inputs[input].device;
    if (value.tensor().device != device || OwnerOf(value.tensor()).is_lent) {
      TENON_ASSIGN_OR_RETURN(value, spaces_.Duplicate(value.tensor(), device));
    }
    if (const TensorType& held = held_outputs_[output];
        !IsOpen(held) && *value.tensor().type != held)
      value = spaces_.heap().MakeView(value, /*offset=*/0, SharedType::Fixed(held));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Interpreter::ReadState(const State& state, size_t index) const {
  const StatePorts& ports = signature().states[index];
  if (state.values_[index].empty()) return LostState(signature().inputs[ports.input]);
  return Read(signature().outputs[ports.output], state.values_[index].tensor());
}

}  // namespace tenon::runner
