#include "runner/vm/verify.h"

#include <variant>

#include "absl/types/span.h"
#include "base/status.h"
#include "runner/vm/open_type.h"

namespace tenon::runner {
namespace {

// Both are far above any real need, and keep a damaged count from exhausting memory.
constexpr uint32_t kMaxRegisters = 1 << 22;
constexpr uint64_t kMaxScratchBytes = uint64_t{1} << 36;

absl::Status CheckIndex(std::string_view what, uint32_t index, size_t count) {
  if (index < count) return absl::OkStatus();
  return InputError("there is no ", what, " ", index, " among ", count);
}

absl::Status CheckArity(std::string_view callee, size_t parameters, size_t arguments) {
  if (arguments == parameters) return absl::OkStatus();
  return InputError(callee, " takes ", parameters, " arguments, and has ", arguments);
}

bool EndsRoutine(const Instruction& instruction) {
  if (const auto* call = std::get_if<Call>(&instruction)) return call->tail;
  return std::holds_alternative<Return>(instruction) || std::holds_alternative<Fail>(instruction);
}

class RoutineVerifier {
 public:
  RoutineVerifier(const Executable& executable, uint32_t index)
      : executable_(executable), index_(index), routine_(executable.routines[index]) {}

  absl::Status Verify() {
    const size_t inputs = index_ == executable_.main ? executable_.signature.inputs.size() : 0;
    if (!IsFunction(index_) && routine_.parameter_count != inputs) {
      return InputError(routine_.name, " must have ", inputs, " parameters, and has ",
                        routine_.parameter_count);
    }
    if (routine_.register_count < routine_.parameter_count ||
        routine_.register_count > kMaxRegisters) {
      return InputError(routine_.name, " cannot have ", routine_.register_count, " registers");
    }
    for (position_ = 0; position_ < routine_.instructions.size(); ++position_) {
      const absl::Status status = std::visit([this](const auto& each) { return Check(each); },
                                             routine_.instructions[position_]);
      if (!status.ok()) {
        return Annotate(status, absl::StrCat(routine_.name, ", instruction ", position_));
      }
    }
    // Jumps go forward, so a path that has not ended before comes to the last instruction.
    if (routine_.instructions.empty() || !EndsRoutine(routine_.instructions.back())) {
      return InputError(routine_.name, " does not end with a return");
    }
    return absl::OkStatus();
  }

 private:
  bool IsFunction(uint32_t routine) const {
    return routine != executable_.prepare && routine != executable_.main;
  }

  absl::Status CheckRegisters(absl::Span<const Register> some,
                              absl::Span<const Register> more = {}) const {
    for (const absl::Span<const Register> registers : {some, more}) {
      for (const Register number : registers) {
        TENON_RETURN_IF_ERROR(CheckIndex("register", number, routine_.register_count));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckDevice(uint32_t device) const {
    return CheckIndex("device", device, executable_.devices.size());
  }

  absl::Status CheckTarget(uint32_t target) const {
    if (target <= position_) return InputError("the jump to ", target, " does not go forward");
    return CheckIndex("instruction", target, routine_.instructions.size());
  }

  absl::StatusOr<const Routine*> FunctionAt(uint32_t routine) const {
    TENON_RETURN_IF_ERROR(CheckIndex("routine", routine, executable_.routines.size()));
    if (IsFunction(routine)) return &executable_.routines[routine];
    return InputError("only the runner may call ", executable_.routines[routine].name);
  }

  absl::Status Check(const LoadConstant& load) const {
    TENON_RETURN_IF_ERROR(CheckIndex("constant", load.constant, executable_.constants.size()));
    return CheckRegisters({load.result});
  }

  absl::Status Check(const Allocate& allocate) const {
    TENON_RETURN_IF_ERROR(CheckDevice(allocate.device));
    return CheckRegisters({allocate.result});
  }

  absl::Status Check(const View& view) const {
    TENON_RETURN_IF_ERROR(CheckRegisters({view.result, view.source}));
    if (view.offset % view.type.dtype.bytes() == 0) return absl::OkStatus();
    return InputError("a view of ", view.type, " starts at byte ", view.offset,
                      ", which is not a multiple of ", view.type.dtype.bytes());
  }

  absl::Status Check(const Launch& launch) const {
    TENON_RETURN_IF_ERROR(CheckIndex("kernel", launch.kernel, executable_.kernels.size()));
    const KernelDeclaration& kernel = executable_.kernels[launch.kernel];
    TENON_RETURN_IF_ERROR(
        CheckArity(kernel.symbol, kernel.parameters.size(), launch.arguments.size()));
    return CheckRegisters(launch.arguments);
  }

  absl::Status Check(const StoreSlot& store) const {
    if (index_ != executable_.prepare) return InputError("only prepare may store to a slot");
    TENON_RETURN_IF_ERROR(CheckIndex("slot", store.slot, executable_.slot_count));
    return CheckRegisters({store.source});
  }

  absl::Status Check(const LoadSlot& load) const {
    TENON_RETURN_IF_ERROR(CheckIndex("slot", load.slot, executable_.slot_count));
    return CheckRegisters({load.result});
  }

  absl::Status Check(const Release& release) const { return CheckRegisters({release.source}); }

  absl::Status Check(const Return& exit) const {
    const size_t outputs = index_ == executable_.main ? executable_.signature.outputs.size() : 0;
    const size_t wanted = IsFunction(index_) ? 1 : outputs;
    if (exit.results.size() == wanted) return CheckRegisters(exit.results);
    return InputError("there must be ", wanted, " results, and there are ", exit.results.size());
  }

  absl::Status Check(const Move& move) const { return CheckRegisters({move.result, move.source}); }

  absl::Status Check(const MakeRecord& make) const {
    return CheckRegisters({make.result}, make.fields);
  }

  absl::Status Check(const GetField& get) const { return CheckRegisters({get.result, get.source}); }

  absl::Status Check(const MakeClosure& make) const {
    TENON_ASSIGN_OR_RETURN(const Routine* function, FunctionAt(make.routine));
    if (make.captured.size() > function->parameter_count) {
      return InputError(function->name, " has ", function->parameter_count,
                        " parameters, and cannot capture ", make.captured.size(), " values");
    }
    return CheckRegisters({make.result}, make.captured);
  }

  absl::Status Check(const Call& call) const {
    if (!call.tail) {
      TENON_RETURN_IF_ERROR(CheckRegisters({call.result}));
    } else if (!IsFunction(index_)) {
      return InputError("only a function may make a tail call");
    }
    if (call.closure.has_value()) return CheckRegisters({*call.closure}, call.arguments);
    TENON_ASSIGN_OR_RETURN(const Routine* callee, FunctionAt(call.routine));
    TENON_RETURN_IF_ERROR(CheckArity(callee->name, callee->parameter_count, call.arguments.size()));
    return CheckRegisters(call.arguments);
  }

  absl::Status Check(const Jump& jump) const { return CheckTarget(jump.target); }

  absl::Status Check(const JumpUnless& jump) const {
    TENON_RETURN_IF_ERROR(CheckTarget(jump.target));
    return CheckRegisters({jump.condition});
  }

  absl::Status Check(const JumpUnlessTag& jump) const {
    TENON_RETURN_IF_ERROR(CheckTarget(jump.target));
    return CheckRegisters({jump.source});
  }

  absl::Status Check(const Fail&) const { return absl::OkStatus(); }

  absl::Status Check(const MakeReference& make) const {
    return CheckRegisters({make.result, make.source});
  }

  absl::Status Check(const ReadReference& read) const {
    return CheckRegisters({read.result, read.reference});
  }

  absl::Status Check(const WriteReference& write) const {
    return CheckRegisters({write.reference, write.source});
  }

  absl::Status Check(const Copy& copy) const {
    TENON_RETURN_IF_ERROR(CheckDevice(copy.from_device));
    TENON_RETURN_IF_ERROR(CheckDevice(copy.to_device));
    return CheckRegisters({copy.result, copy.source});
  }

  absl::Status Check(const CheckType& check) const { return CheckRegisters({check.source}); }

  absl::Status Check(const AllocateByRule& allocate) const {
    TENON_RETURN_IF_ERROR(CheckDevice(allocate.device));
    TENON_RETURN_IF_ERROR(VerifyRule(*allocate.rule, allocate.arguments.size()));
    if (allocate.is_view && allocate.arguments.empty()) return InputError("a view needs a source");
    return CheckRegisters({allocate.result}, allocate.arguments);
  }

  absl::Status Check(const ReadExtent& read) const {
    return CheckRegisters({read.result, read.source});
  }

  absl::Status Check(const Claim& claim) const {
    return CheckRegisters({claim.result, claim.source});
  }

  absl::Status Check(const DrawKey& draw) const {
    TENON_RETURN_IF_ERROR(CheckDevice(draw.device));
    return CheckRegisters({draw.result});
  }

  absl::Status Check(const Append& append) const {
    return CheckRegisters({append.result, append.rows, append.more});
  }

  absl::Status Check(const ShapeOf& shape_of) const {
    if (!shape_of.dtype.is_integer()) return InputError("a shape cannot be ", shape_of.dtype);
    return CheckRegisters({shape_of.result, shape_of.source});
  }

  absl::Status Check(const Reshape& reshape) const {
    return CheckRegisters({reshape.result, reshape.source, reshape.shape});
  }

  absl::Status Check(const AllocateStorage& allocate) const {
    TENON_RETURN_IF_ERROR(CheckDevice(allocate.device));
    return CheckRegisters({allocate.result, allocate.size, allocate.alignment});
  }

  absl::Status Check(const ViewStorage& view) const {
    return CheckRegisters({view.result, view.storage, view.offset, view.shape});
  }

  absl::Status Check(const Overwrite& overwrite) const {
    return CheckRegisters({overwrite.destination, overwrite.source});
  }

  const Executable& executable_;
  const uint32_t index_;
  const Routine& routine_;
  size_t position_ = 0;
};

absl::Status VerifyPort(const Executable& executable, const Port& port) {
  if (port.bound_value.has_value() && !Admits(port.type, port.bound_value->type())) {
    return InputError("it is ", port.type, ", and its bound value is ", port.bound_value->type());
  }
  return CheckIndex("device", port.device, executable.devices.size());
}

absl::Status VerifyKernel(const Executable& executable, const KernelDeclaration& kernel) {
  TENON_RETURN_IF_ERROR(CheckIndex("device", kernel.device, executable.devices.size()));
  if (!executable.devices[kernel.device].library.has_value()) {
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
  if (executable.devices.empty()) return InputError("it names no device");
  if (executable.slot_count > kMaxRegisters) {
    return InputError("it cannot have ", executable.slot_count, " slots");
  }
  TENON_RETURN_IF_ERROR(
      Annotate(Validate({kUInt8, {executable.prepared_bytes}}), "the prepared weights"));
  for (const auto* ports : {&executable.signature.inputs, &executable.signature.outputs}) {
    for (const Port& port : *ports) {
      TENON_RETURN_IF_ERROR(
          Annotate(VerifyPort(executable, port), absl::StrCat("port \"", port.name, "\"")));
    }
  }
  for (const KernelDeclaration& kernel : executable.kernels) {
    TENON_RETURN_IF_ERROR(Annotate(VerifyKernel(executable, kernel), kernel.symbol));
  }
  for (uint32_t routine = 0; routine < executable.routines.size(); ++routine) {
    TENON_RETURN_IF_ERROR(RoutineVerifier(executable, routine).Verify());
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner
