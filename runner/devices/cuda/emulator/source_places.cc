#include "runner/devices/cuda/emulator/source_places.h"

#include "base/status.h"

namespace tenon::runner::ptx {

// As in ".loc 2 134 49, function_name $L__info_string1, inlined_at 1 7 38".
absl::Status SourcePlaces::Read(Tokens& tokens) {
  const auto read_position = [&](Position& position) -> absl::Status {
    for (uint64_t& number : position) {
      TENON_ASSIGN_OR_RETURN(number, tokens.Number());
    }
    return absl::OkStatus();
  };
  Position position;
  TENON_RETURN_IF_ERROR(read_position(position));
  SourcePlace outer = caller_;
  if (tokens.Accept(",")) {
    while (!tokens.next().empty() && tokens.Take() != "inlined_at") continue;
    Position call;
    TENON_RETURN_IF_ERROR(read_position(call));
    outer = places_.contains(call) ? places_.at(call) : SourcePlace{call[0], call[1]};
  }
  if (position[1] == 0) return absl::OkStatus();
  const bool is_foreign = outer.line != 0 && outer.file != position[0];
  current_ = places_[position] = is_foreign ? outer : SourcePlace{position[0], position[1]};
  return absl::OkStatus();
}

}  // namespace tenon::runner::ptx
