#include "runner/vm/verify.h"

#include <span>
#include <utility>

#include "base/kernel_abi.h"
#include "base/status.h"

namespace tenon::runner {
namespace {

// Both are far above any real need, and keep a damaged count from exhausting memory.
constexpr uint32_t kMaxRegisters = 1 << 22;
constexpr uint64_t kMaxScratchBytes = uint64_t{1} << 36;

// What is known of the tensor in a register or a slot.
struct Place {
  const TensorType* type = nullptr;  // Null if there is none.
  uint32_t device = kHostDevice;
  const Allocate* allocation = nullptr;  // Null for an argument or a constant.
  int64_t offset = 0;
  bool writable = false;
};

bool Overlap(const Place& a, const Place& b) {
  return a.allocation == b.allocation &&
         std::max(a.offset, b.offset) <
             std::min(a.offset + a.type->bytes(), b.offset + b.type->bytes());
}

absl::Status CheckIndex(std::string_view what, uint32_t index, size_t count) {
  if (index < count) return absl::OkStatus();
  return InputError("there is no ", what, " ", index, " among ", count);
}

absl::Status CheckFits(const Place& place, const TensorType& type, uint32_t device) {
  if (place.type->dtype != type.dtype || place.type->element_count() != type.element_count()) {
    return InputError("it must be ", type, ", and is ", *place.type);
  }
  if (place.device != device) {
    return InputError("it must be on device ", device, ", and is on device ", place.device);
  }
  return absl::OkStatus();
}

// Executes routines on places in lieu of tensors.
class RoutineVerifier {
 public:
  explicit RoutineVerifier(const Executable& executable)
      : executable_(executable), slots_(executable.slot_count) {}

  absl::Status Verify(const Routine& routine, const Signature& signature) {
    if (routine.parameter_count != signature.inputs.size()) {
      return InputError(routine.name, " must have ", signature.inputs.size(),
                        " parameters, and has ", routine.parameter_count);
    }
    if (routine.register_count < routine.parameter_count ||
        routine.register_count > kMaxRegisters) {
      return InputError(routine.name, " cannot have ", routine.register_count, " registers");
    }
    routine_ = &routine;
    outputs_ = signature.outputs;
    registers_.assign(routine.register_count, {});
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      registers_[i].type = &signature.inputs[i].type;
    }
    for (size_t i = 0; i < routine.instructions.size(); ++i) {
      const absl::Status status =
          std::visit([this](const auto& each) { return Check(each); }, routine.instructions[i]);
      if (!status.ok()) return Annotate(status, absl::StrCat(routine.name, ", instruction ", i));
    }
    if (routine.instructions.empty() ||
        !std::holds_alternative<Return>(routine.instructions.back())) {
      return InputError(routine.name, " does not end with a return");
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Place> Read(Register source) const {
    TENON_RETURN_IF_ERROR(CheckIndex("register", source, registers_.size()));
    if (registers_[source].type == nullptr) return InputError("register ", source, " is empty");
    return registers_[source];
  }

  absl::Status Write(Register result, const Place& place) {
    TENON_RETURN_IF_ERROR(CheckIndex("register", result, registers_.size()));
    registers_[result] = place;
    return absl::OkStatus();
  }

  absl::Status Check(const LoadConstant& load) {
    TENON_RETURN_IF_ERROR(CheckIndex("constant", load.constant, executable_.constants.size()));
    return Write(load.result, {.type = &executable_.constants[load.constant].type});
  }

  absl::Status Check(const Allocate& allocate) {
    TENON_RETURN_IF_ERROR(CheckIndex("device", allocate.device, executable_.libraries.size()));
    return Write(allocate.result, {.type = &allocate.type,
                                   .device = allocate.device,
                                   .allocation = &allocate,
                                   .writable = true});
  }

  absl::Status Check(const View& view) {
    TENON_ASSIGN_OR_RETURN(Place place, Read(view.source));
    if (std::cmp_greater(view.offset, place.type->bytes() - view.type.bytes())) {
      return InputError("a view of ", view.type, " at byte ", view.offset, " does not fit in ",
                        *place.type);
    }
    place.type = &view.type;
    place.offset += static_cast<int64_t>(view.offset);
    return Write(view.result, place);
  }

  absl::Status Check(const Launch& launch) {
    TENON_RETURN_IF_ERROR(CheckIndex("kernel", launch.kernel, executable_.kernels.size()));
    const KernelDeclaration& kernel = executable_.kernels[launch.kernel];
    if (launch.arguments.size() != kernel.parameters.size()) {
      return InputError(kernel.symbol, " takes ", kernel.parameters.size(), " arguments, and has ",
                        launch.arguments.size());
    }
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const absl::Status status = CheckArgument(launch, kernel, i);
      if (!status.ok())
        return Annotate(status, absl::StrCat("argument ", i, " of ", kernel.symbol));
    }
    return absl::OkStatus();
  }

  absl::Status CheckArgument(const Launch& launch, const KernelDeclaration& kernel, size_t index) {
    TENON_ASSIGN_OR_RETURN(const Place place, Read(launch.arguments[index]));
    TENON_RETURN_IF_ERROR(CheckFits(place, kernel.parameters[index], kernel.device));
    if (place.type->bytes() == 0) return absl::OkStatus();
    if (place.offset % kBufferAlignment != 0) {
      return InputError("it starts at byte ", place.offset, ", which is not a multiple of ",
                        kBufferAlignment);
    }
    if (index < kernel.input_count) return absl::OkStatus();
    if (!place.writable) return InputError("the kernel writes to it, and it is read-only");
    // Written buffers come last, so this meets every pair that includes one.
    for (size_t other = 0; other < index; ++other) {
      if (Overlap(place, registers_[launch.arguments[other]])) {
        return InputError("the kernel writes to it, and it overlaps argument ", other);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Check(const StoreSlot& store) {
    if (routine_ != &executable_.prepare) return InputError("only prepare may store to a slot");
    TENON_RETURN_IF_ERROR(CheckIndex("slot", store.slot, slots_.size()));
    TENON_ASSIGN_OR_RETURN(slots_[store.slot], Read(store.source));
    slots_[store.slot].writable = false;
    return absl::OkStatus();
  }

  absl::Status Check(const LoadSlot& load) {
    TENON_RETURN_IF_ERROR(CheckIndex("slot", load.slot, slots_.size()));
    if (slots_[load.slot].type == nullptr) return InputError("slot ", load.slot, " is empty");
    return Write(load.result, slots_[load.slot]);
  }

  absl::Status Check(const Release& release) { return Write(release.source, {}); }

  absl::Status Check(const Return& exit) {
    if (exit.results.size() != outputs_.size()) {
      return InputError("there must be ", outputs_.size(), " results, and there are ",
                        exit.results.size());
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      TENON_ASSIGN_OR_RETURN(const Place place, Read(exit.results[i]));
      TENON_RETURN_IF_ERROR(
          Annotate(CheckFits(place, outputs_[i].type, kHostDevice), absl::StrCat("result ", i)));
    }
    return absl::OkStatus();
  }

  const Executable& executable_;
  std::vector<Place> slots_;

  const Routine* routine_ = nullptr;
  std::span<const Port> outputs_;
  std::vector<Place> registers_;
};

absl::Status VerifyKernel(const Executable& executable, const KernelDeclaration& kernel) {
  TENON_RETURN_IF_ERROR(CheckIndex("device", kernel.device, executable.libraries.size()));
  if (!executable.libraries[kernel.device].has_value()) {
    return InputError("its device has no library");
  }
  if (kernel.input_count > kernel.parameters.size()) {
    return InputError("it has more inputs than parameters");
  }
  if (kernel.scratch_bytes > kMaxScratchBytes) {
    return InputError("it cannot have ", kernel.scratch_bytes, " bytes of scratch memory");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Executable& executable) {
  if (executable.libraries.empty()) return InputError("it names no device");
  if (executable.slot_count > kMaxRegisters) {
    return InputError("it cannot have ", executable.slot_count, " slots");
  }
  TENON_RETURN_IF_ERROR(
      Annotate(Validate({kUInt8, {executable.prepared_bytes}}), "the prepared weights"));
  for (const Port& input : executable.signature.inputs) {
    if (input.bound_value.has_value() && input.bound_value->type() != input.type) {
      return InputError("input \"", input.name, "\" is ", input.type, ", and its bound value is ",
                        input.bound_value->type());
    }
  }
  for (const KernelDeclaration& kernel : executable.kernels) {
    TENON_RETURN_IF_ERROR(Annotate(VerifyKernel(executable, kernel), kernel.symbol));
  }
  RoutineVerifier verifier(executable);
  TENON_RETURN_IF_ERROR(verifier.Verify(executable.prepare, Signature{}));
  return verifier.Verify(executable.main, executable.signature);
}

}  // namespace tenon::runner
