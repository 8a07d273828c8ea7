// The part of Interpreter that gets a model's weights ready.

#include <deque>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "runner/vm/interpreter.h"

namespace tenon::runner {

absl::StatusOr<std::unique_ptr<Interpreter>> Interpreter::Create(
    Executable executable, const BlobSource& blobs, std::span<Device* const> processors,
    const PreparedWeights* kept) {
  std::unique_ptr<Interpreter> interpreter(
      new Interpreter(std::move(executable), blobs, processors));
  TENON_RETURN_IF_ERROR(interpreter->Prepare(kept));
  return interpreter;
}

absl::Status Interpreter::Prepare(const PreparedWeights* kept) {
  std::deque<BlobId> order;  // The compiler numbers them as `prepare` reads them.
  for (const Constant& constant : executable_.constants) {
    const auto* blob = std::get_if<BlobId>(&constant.storage);
    if (blob != nullptr && kept == nullptr) order.push_back(*blob);
  }
  reader_.emplace(blobs_, std::move(order));
  const absl::Cleanup stop_reading = [this] { reader_.reset(); };
  TENON_RETURN_IF_ERROR(launcher_.Load(blobs_));
  TENON_RETURN_IF_ERROR(kept != nullptr ? FillSlots(*kept) : Run(executable_.prepare));
  weight_bytes_ = executable_.prepared_bytes;
  for (const Routine& routine : executable_.routines) {
    if (&routine == &executable_.routines[executable_.prepare]) continue;
    for (const Instruction& instruction : routine.instructions) {
      const auto* load = std::get_if<LoadConstant>(&instruction);
      if (load == nullptr || !constants_[load->constant].empty()) continue;
      TENON_ASSIGN_OR_RETURN(constants_[load->constant], ReadConstant(load->constant));
      weight_bytes_ += executable_.constants[load->constant].type.bytes();
    }
  }
  FindNextWeights();
  spaces_.StartReusing();
  return absl::OkStatus();
}

absl::Status Interpreter::FillSlots(const PreparedWeights& kept) {
  if (kept.slots.size() != slots_.size())
    return absl::DataLossError("the prepared weights are those of another model");
  TENON_ASSIGN_OR_RETURN(
      const Value all,
      spaces_.Import(kept.file, TypeOfWeight({kUInt8, {std::ssize(kept.file.bytes())}})));
  for (size_t i = 0; i < slots_.size(); ++i)
    slots_[i] =
        spaces_.heap().MakeView(all, kept.slots[i].offset, TypeOfWeight(kept.slots[i].type));
  return absl::OkStatus();
}

std::vector<TensorView> Interpreter::ViewSlots() const {
  std::vector<TensorView> views;
  for (const Value& slot : slots_) {
    if (slot.empty() || slot.tensor().device != kHostDevice) return {};
    views.push_back({*slot.tensor().type, slot.tensor().data, &host()});
  }
  return views;
}

void Interpreter::FindNextWeights() {
  constexpr int64_t kLargeBytes = 64 << 10;
  std::optional<uint32_t> last;
  for (const Instruction& instruction : executable_.routines[executable_.main].instructions) {
    const auto* load = std::get_if<LoadSlot>(&instruction);
    if (load == nullptr || slots_[load->slot].empty()) continue;
    const DeviceTensor& weights = slots_[load->slot].tensor();
    const int64_t bytes = weights.type->bytes();
    if (weights.device != kHostDevice || bytes < kLargeBytes) continue;
    if (last) next_weights_[*last] = std::span(weights.data, bytes);
    last = load->slot;
  }
}

absl::StatusOr<Value> Interpreter::ReadConstant(uint32_t index) {
  const Constant& constant = executable_.constants[index];
  const SharedType type = TypeOfWeight(constant.type);
  if (const auto* blob = std::get_if<BlobId>(&constant.storage)) {
    TENON_ASSIGN_OR_RETURN(const MappedFile file,
                           reader_ ? reader_->Read(*blob) : blobs_.Read(*blob));
    return spaces_.Import(file, type);
  }
  TENON_ASSIGN_OR_RETURN(Value value, spaces_.AllocateReadOnly(type, kHostDevice));
  TENON_RETURN_IF_ERROR(spaces_.Write(std::get<std::string>(constant.storage), value.tensor()));
  return value;
}

SharedType Interpreter::TypeOfWeight(const TensorType& type) {
  return SharedType::Fixed(weight_types_.try_emplace(type.ToString(), type).first->second);
}

}  // namespace tenon::runner
