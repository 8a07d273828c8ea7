#include "runner/vm/interpreter.h"

#include <algorithm>
#include <string>

#include "base/status.h"

namespace tenon::runner {
namespace {

const DeviceMemory& MemoryOf(const Value& value) { return std::get<DeviceTensor>(value).memory; }

absl::Status BadIndexError(const Launch& launch, const BadIndex& bad) {
  const bool named = bad.check >= 0 && bad.check < std::ssize(launch.check_origins);
  return Annotate(absl::OutOfRangeError(absl::StrCat(
                      "index ", bad.index, " is out of range for an axis of extent ", bad.extent)),
                  named ? launch.check_origins[bad.check] : "");
}

}  // namespace

Interpreter::Interpreter(Executable executable, BlobFolder blobs, std::vector<Device*> devices)
    : executable_(std::move(executable)),
      blobs_(std::move(blobs)),
      devices_(std::move(devices)),
      slots_(executable_.slot_count),
      constants_(executable_.constants.size()) {}

absl::StatusOr<std::unique_ptr<Interpreter>> Interpreter::Create(Executable executable,
                                                                 BlobFolder blobs,
                                                                 std::vector<Device*> devices) {
  std::unique_ptr<Interpreter> interpreter(
      new Interpreter(std::move(executable), std::move(blobs), std::move(devices)));
  TENON_RETURN_IF_ERROR(interpreter->LoadKernels());
  TENON_RETURN_IF_ERROR(interpreter->Prepare());
  return interpreter;
}

absl::Status Interpreter::LoadKernels() {
  libraries_.resize(devices_.size());
  for (size_t device = 0; device < devices_.size(); ++device) {
    const std::optional<BlobId>& library = executable_.libraries[device];
    if (!library.has_value()) continue;
    TENON_ASSIGN_OR_RETURN(const MappedFile code, blobs_.Read(*library));
    TENON_ASSIGN_OR_RETURN(libraries_[device], devices_[device]->Load(code.bytes()));
    held_bytes_ += library->size;
  }
  for (const KernelDeclaration& kernel : executable_.kernels) {
    const auto scratch_bytes = static_cast<int64_t>(kernel.scratch_bytes);
    TENON_ASSIGN_OR_RETURN(kernels_.emplace_back(),
                           libraries_[kernel.device]->Find(kernel.symbol, scratch_bytes));
  }
  return absl::OkStatus();
}

absl::Status Interpreter::Prepare() {
  TENON_RETURN_IF_ERROR(Run(executable_.prepare, {}));
  held_bytes_ += executable_.prepared_bytes;
  for (const Instruction& instruction : executable_.main.instructions) {
    const auto* load = std::get_if<LoadConstant>(&instruction);
    if (load == nullptr || std::holds_alternative<DeviceTensor>(constants_[load->constant]))
      continue;
    const Constant& constant = executable_.constants[load->constant];
    TENON_ASSIGN_OR_RETURN(DeviceMemory memory, ReadConstant(constant));
    constants_[load->constant] = DeviceTensor{std::move(memory)};
    held_bytes_ += constant.type.bytes();
  }
  prepared_ = true;
  return absl::OkStatus();
}

absl::StatusOr<DeviceMemory> Interpreter::ReadConstant(const Constant& constant) {
  if (const auto* blob = std::get_if<BlobId>(&constant.storage)) {
    TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs_.Read(*blob));
    return host().Import(file);
  }
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory, host().Allocate(constant.type.bytes()));
  TENON_RETURN_IF_ERROR(host().CopyToDevice(std::get<std::string>(constant.storage), memory.get()));
  return memory;
}

absl::StatusOr<DeviceMemory> Interpreter::Recycle(uint32_t device, int64_t bytes) {
  std::vector<DeviceMemory>& candidates = memory_by_device_and_size_[{device, bytes}];
  for (const DeviceMemory& memory : candidates) {
    if (memory.use_count() == 1) return memory;
  }
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory, devices_[device]->Allocate(bytes));
  candidates.push_back(memory);
  held_bytes_ += bytes;
  return memory;
}

absl::Status Interpreter::Call(std::span<const Value> arguments, std::vector<LaunchTime>* profile) {
  profile_ = profile;
  return Run(executable_.main, arguments);
}

absl::Status Interpreter::Run(const Routine& routine, std::span<const Value> arguments) {
  results_.clear();
  registers_.resize(routine.register_count);
  std::ranges::copy(arguments, registers_.begin());
  absl::Status status;
  for (position_ = 0; status.ok(); ++position_) {
    const Instruction& instruction = routine.instructions[position_];
    status = std::visit([this](const auto& each) { return Execute(each); }, instruction);
    if (std::holds_alternative<Return>(instruction)) break;
  }
  status.Update(Synchronize(routine));
  registers_.clear();
  if (!status.ok()) results_.clear();
  return status;
}

absl::Status Interpreter::Synchronize(const Routine& routine) {
  absl::Status status;
  for (Device* device : devices_) {
    const absl::StatusOr<std::optional<BadIndex>> outcome = device->Synchronize();
    if (!outcome.ok()) {
      status.Update(outcome.status());
    } else if (const std::optional<BadIndex>& bad = *outcome) {
      status.Update(BadIndexError(std::get<Launch>(routine.instructions[bad->launch]), *bad));
    }
  }
  return status;
}

absl::Status Interpreter::Execute(const LoadConstant& load) {
  if (prepared_) {
    registers_[load.result] = constants_[load.constant];
    return absl::OkStatus();
  }
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory, ReadConstant(executable_.constants[load.constant]));
  registers_[load.result] = DeviceTensor{std::move(memory)};
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Allocate& allocate) {
  const int64_t bytes = allocate.type.bytes();
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory, prepared_
                                                  ? Recycle(allocate.device, bytes)
                                                  : devices_[allocate.device]->Allocate(bytes));
  registers_[allocate.result] = DeviceTensor{std::move(memory)};
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const View& view) {
  const DeviceMemory& source = MemoryOf(registers_[view.source]);
  registers_[view.result] = DeviceTensor{DeviceMemory(source, source.get() + view.offset)};
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Launch& launch) {
  buffers_.clear();
  for (const Register argument : launch.arguments) {
    buffers_.push_back(MemoryOf(registers_[argument]).get());
  }
  const auto run = [&] { return kernels_[launch.kernel]->Launch(buffers_, position_); };
  if (profile_ == nullptr) return run();

  const KernelDeclaration& kernel = executable_.kernels[launch.kernel];
  TENON_ASSIGN_OR_RETURN(const double seconds, devices_[kernel.device]->Time(run));
  profile_->push_back({&kernel, &launch, seconds});
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const StoreSlot& store) {
  slots_[store.slot] = registers_[store.source];
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const LoadSlot& load) {
  registers_[load.result] = slots_[load.slot];
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Release& release) {
  registers_[release.source] = std::monostate{};
  return absl::OkStatus();
}

absl::Status Interpreter::Execute(const Return& exit) {
  for (const Register result : exit.results) results_.push_back(registers_[result]);
  return absl::OkStatus();
}

}  // namespace tenon::runner
