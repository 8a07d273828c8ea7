#include "runner/devices/cuda/emulator/symbols.h"

#include <algorithm>
#include <bit>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/system/rounding.h"
#include "runner/devices/cuda/emulator/presets.h"

namespace tenon::runner::ptx {
namespace {

// An H100 keeps the first KiB of shared memory for itself.
constexpr uint64_t kFirstAddress = 1024;
constexpr uint64_t kVariableGap = 256;
// More than any memory may have, and little enough that sums of them do not wrap.
constexpr uint64_t kTooMany = 1 << 20;

}  // namespace

int BytesOf(std::string_view type) {
  static constexpr std::pair<std::string_view, int> kHalves[] = {
      {"bf16", 2}, {"f16x2", 4}, {"bf16x2", 4}};
  for (const auto& [name, bytes] : kHalves) {
    if (type == name) return bytes;
  }
  if (type.empty() || std::string_view("bsuf").find(type[0]) == std::string_view::npos) return 0;
  for (const int bytes : {1, 2, 4, 8}) {
    if (type.substr(1) == absl::StrCat(8 * bytes)) return bytes;
  }
  return 0;
}

absl::Status Layout::Declare(Tokens& tokens) {
  uint64_t alignment = 1;
  uint64_t bytes = 0;
  while (tokens.next().starts_with('.')) {
    const std::string_view word = tokens.Take();
    bytes = std::max<uint64_t>(bytes, BytesOf(word.substr(1)));
    if (!word.ends_with(".align")) continue;
    TENON_ASSIGN_OR_RETURN(alignment, tokens.Number());
    if (!std::has_single_bit(alignment) || alignment > kTooMany)
      return InputError("nothing can be aligned to ", alignment, " bytes");
  }
  const std::string_view name = tokens.Take();
  if (tokens.Accept("[")) {
    if (tokens.Accept("]")) {
      dynamic.insert(name);
      dynamic_alignment = std::max(dynamic_alignment, alignment);
      return absl::OkStatus();
    }
    TENON_ASSIGN_OR_RETURN(const uint64_t count, tokens.Number());
    bytes *= std::min(count, kTooMany);
    TENON_RETURN_IF_ERROR(tokens.Expect("]"));
  }
  addresses[name] = variables.emplace_back(NextStart(alignment), bytes).start;
  return absl::OkStatus();
}

uint64_t Layout::NextStart(uint64_t alignment) const {
  return AlignUp(variables.empty() ? kFirstAddress : EndOf(variables) + kVariableGap,
                 std::max(alignment, kVariableGap));
}

Symbols::Symbols(Entry& entry, Layout module_shared)
    : shared(std::move(module_shared)), entry_(entry) {
  entry_.register_count = kSink + 1;
}

absl::Status Symbols::CloseScope() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto& [branch, label] : scope.branches) {
    if (scope.labels.contains(label)) {
      entry_.instructions[branch].target = scope.labels.at(label);
    } else if (scopes_.empty()) {
      return InputError("there is no label ", label);
    } else {
      scopes_.back().branches.emplace_back(branch, label);
    }
  }
  return absl::OkStatus();
}

absl::Status Symbols::DeclareRegisters(Tokens& tokens) {
  while (tokens.next().starts_with('.')) tokens.Take();
  do {
    const std::string_view name = tokens.Take();
    if (tokens.Accept("<")) {
      scopes_.back().stems.insert(name);
      TENON_RETURN_IF_ERROR(tokens.Number().status());
      TENON_RETURN_IF_ERROR(tokens.Expect(">"));
    } else {
      scopes_.back().names.insert(name);
    }
  } while (tokens.Accept(","));
  return absl::OkStatus();
}

void Symbols::DefineLabel(std::string_view label) {
  scopes_.back().labels[label] = entry_.instructions.size();
}

void Symbols::BranchTo(std::string_view label) {
  scopes_.back().branches.emplace_back(entry_.instructions.size(), label);
}

absl::StatusOr<Register> Symbols::Find(std::string_view name) {
  using Kind = ptx::Preset::Kind;
  if (name == "_") return kSink;
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (!scope->names.contains(name) && (stem == name || !scope->stems.contains(stem))) continue;
    const auto [found, is_new] = scope->registers.try_emplace(name);
    if (is_new) found->second = Temporary();
    return found->second;
  }
  if (shared.dynamic.contains(name)) return Preset(Kind::kDynamicSharedAddress, 0);
  if (shared.addresses.contains(name))
    return Preset(Kind::kSharedAddress, shared.addresses.at(name));
  for (const Layout* layout : {&local, &parameters}) {
    if (layout->addresses.contains(name)) return Constant(layout->addresses.at(name));
  }
  if (const auto special = FindSpecialRegister(name)) return Preset(special->kind, special->value);
  return InputError("the emulator does not know the operand \"", name, "\"");
}

Register Symbols::Preset(ptx::Preset::Kind kind, uint64_t value) {
  const auto [found, is_new] = presets_.try_emplace({kind, value});
  if (is_new) found->second = entry_.presets.emplace_back(Temporary(), kind, value).place;
  return found->second;
}

}  // namespace tenon::runner::ptx
