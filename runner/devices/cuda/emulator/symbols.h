// The names that an entry's instructions may use: variables, registers and labels.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_SYMBOLS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_SYMBOLS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "runner/devices/cuda/emulator/program.h"
#include "runner/devices/cuda/emulator/tokens.h"

namespace tenon::runner::ptx {

// The variables of one memory, and the address of each.
struct Layout {
  // After the name of the memory, and up to any "=" or ";". A name that it has keeps its
  // variable, as when a function is inlined twice.
  struct Declared {
    std::string_view name;
    uint64_t element_bytes;
  };
  absl::StatusOr<Declared> Declare(Tokens& tokens);
  uint64_t NextStart(uint64_t alignment) const;

  std::vector<Variable> variables;
  std::map<std::string_view, uint64_t> addresses;
  std::set<std::string_view> dynamic;  // The names of what the launch gives.
  uint64_t dynamic_alignment = 1;
  uint64_t gap = 256;  // Between variables, which are also aligned to it.
};

// Gives each name its register, and adds the presets to the entry.
class Symbols {
 public:
  Symbols(Entry& entry, Layout module_shared, const Layout& global);

  // Braces enclose a scope, which has its own registers and labels.
  void OpenScope() { scopes_.emplace_back(); }
  absl::Status CloseScope();
  // Opens one in which a function's parameters name the local variables that are its arguments.
  absl::Status OpenCall(const std::vector<std::string_view>& parameters,
                        const std::vector<std::string_view>& arguments);
  bool is_in_call() const;

  // After ".reg".
  absl::Status DeclareRegisters(Tokens& tokens);
  // After ".local", or a ".param" for a call.
  absl::Status DeclareLocal(Tokens& tokens);
  std::optional<uint64_t> FindLocal(std::string_view name) const;
  // These are at the entry's next instruction.
  void DefineLabel(std::string_view label);
  void BranchTo(std::string_view label);

  absl::StatusOr<Register> Find(std::string_view name);
  Register Preset(ptx::Preset::Kind kind, uint64_t value);
  Register Constant(uint64_t value) { return Preset(ptx::Preset::Kind::kConstant, value); }
  Register Temporary() { return entry_.register_count++; }
  Register carry() const { return carry_; }

  Layout shared;
  Layout local{.gap = 16};
  Layout parameters;
  std::map<std::string_view, std::vector<std::string_view>> branch_tables;

 private:
  struct Scope {
    std::set<std::string_view> names;
    std::set<std::string_view> stems;  // ".reg .b32 %r<5>" declares %r0 to %r4.
    absl::flat_hash_map<std::string_view, Register> registers;
    std::map<std::string_view, uint64_t> locals;
    bool is_call = false;
    std::map<std::string_view, uint32_t> labels;
    std::vector<std::pair<size_t, std::string_view>> branches;
  };

  Entry& entry_;
  const Layout& global_;
  Register carry_;
  std::vector<Scope> scopes_;
  std::map<std::pair<ptx::Preset::Kind, uint64_t>, Register> presets_;
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_SYMBOLS_H_
