#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_ENTRIES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_ENTRIES_H_

#include <map>
#include <string_view>

#include "absl/status/statusor.h"
#include "runner/devices/cuda/emulator/program.h"
#include "runner/devices/cuda/emulator/symbols.h"
#include "runner/devices/cuda/emulator/tokens.h"

namespace tenon::runner::ptx {

// What a module declares outside its entries.
struct Declarations {
  Layout shared;
  Layout global;  // Constant memory too.
  // The text of each function that has a body, from after ".func".
  std::map<std::string_view, Tokens> functions;
};

// After ".entry". Each call is replaced with the body of its function, so none may be recursive.
// After an error, `tokens` is at its line.
absl::StatusOr<Entry> ParseEntry(Tokens& tokens, const Declarations& declarations);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_ENTRIES_H_
