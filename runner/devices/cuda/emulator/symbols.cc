#include "runner/devices/cuda/emulator/symbols.h"

#include <algorithm>
#include <bit>

#include "base/status.h"
#include "base/system/rounding.h"
#include "runner/devices/cuda/emulator/arithmetic.h"
#include "runner/devices/cuda/emulator/presets.h"

namespace tenon::runner::ptx {
namespace {

// An H100 keeps the first KiB of shared memory for itself.
constexpr uint64_t kFirstAddress = 1024;
// More than shared or local memory may have, and little enough that sums of them do not wrap.
constexpr uint64_t kTooMany = 1 << 20;

}  // namespace

absl::StatusOr<Layout::Declared> Layout::Declare(Tokens& tokens) {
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
  uint64_t count = 1;
  if (tokens.Accept("[")) {
    if (tokens.Accept("]")) {
      dynamic.insert(name);
      dynamic_alignment = std::max(dynamic_alignment, alignment);
      return Declared{name, bytes};
    }
    TENON_ASSIGN_OR_RETURN(count, tokens.Number());
    if (count > kTooMany) return InputError("a variable cannot have ", count, " elements");
    TENON_RETURN_IF_ERROR(tokens.Expect("]"));
  }
  if (!addresses.contains(name))
    addresses[name] = variables.emplace_back(NextStart(alignment), bytes * count).start;
  return Declared{name, bytes};
}

uint64_t Layout::NextStart(uint64_t alignment) const {
  return AlignUp(variables.empty() ? kFirstAddress : EndOf(variables) + gap,
                 std::max(alignment, gap));
}

Symbols::Symbols(Entry& entry, Layout module_shared, const Layout& global)
    : shared(std::move(module_shared)), entry_(entry), global_(global) {
  entry_.register_count = kSink + 1;
  carry_ = Temporary();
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

absl::Status Symbols::DeclareLocal(Tokens& tokens) {
  TENON_ASSIGN_OR_RETURN(const Layout::Declared variable, local.Declare(tokens));
  if (local.addresses.empty()) return InputError("a variable has no size");
  scopes_.back().locals[variable.name] = local.addresses.at(variable.name);
  local.addresses.clear();
  return absl::OkStatus();
}

std::optional<uint64_t> Symbols::FindLocal(std::string_view name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (scope->locals.contains(name)) return scope->locals.at(name);
  }
  return std::nullopt;
}

absl::Status Symbols::OpenCall(const std::vector<std::string_view>& parameters,
                               const std::vector<std::string_view>& arguments) {
  Scope scope{.is_call = true};
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::optional<uint64_t> address =
        arguments.size() == parameters.size() ? FindLocal(arguments[i]) : std::nullopt;
    if (!address) return InputError("a call does not give a .param for each of this function's");
    scope.locals[parameters[i]] = *address;
  }
  scopes_.push_back(std::move(scope));
  return absl::OkStatus();
}

bool Symbols::is_in_call() const { return std::ranges::any_of(scopes_, &Scope::is_call); }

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
  if (global_.addresses.contains(name))
    return Preset(Kind::kGlobalAddress, global_.addresses.at(name));
  if (const std::optional<uint64_t> address = FindLocal(name)) return Constant(*address);
  if (parameters.addresses.contains(name)) return Constant(parameters.addresses.at(name));
  if (const auto special = FindSpecialRegister(name)) return Preset(special->kind, special->value);
  return InputError("the emulator does not know the operand \"", name, "\"");
}

Register Symbols::Preset(ptx::Preset::Kind kind, uint64_t value) {
  const auto [found, is_new] = presets_.try_emplace({kind, value});
  if (is_new) found->second = entry_.presets.emplace_back(Temporary(), kind, value).place;
  return found->second;
}

}  // namespace tenon::runner::ptx
