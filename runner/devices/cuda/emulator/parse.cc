#include "runner/devices/cuda/emulator/parse.h"

#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "runner/devices/cuda/emulator/entries.h"
#include "runner/devices/cuda/emulator/tokens.h"

namespace tenon::runner::ptx {
namespace {

// Up to a ";" or to the end of a body, and returns whether it was the latter.
bool SkipDefinition(Tokens& tokens) {
  for (int depth = 0; !tokens.next().empty();) {
    const std::string_view token = tokens.Take();
    if (token == ";" && depth == 0) break;
    if (token == "{") ++depth;
    if (token == "}" && --depth == 0) return true;
  }
  return false;
}

// Entries are parsed last, since what they use may be defined after them.
class ModuleParser {
 public:
  explicit ModuleParser(Tokens& tokens) : tokens_(tokens) {}

  absl::StatusOr<Module> Run() && {
    while (!tokens_.next().empty()) TENON_RETURN_IF_ERROR(ParseDirective(tokens_.Take()));
    for (const Tokens& entry : entries_) {
      tokens_ = entry;
      TENON_ASSIGN_OR_RETURN(module_.entries.emplace_back(), ParseEntry(tokens_, declarations_));
      module_.entries.back().files = files_;
    }
    return std::move(module_);
  }

 private:
  absl::Status ParseDirective(std::string_view directive) {
    if (directive == ".version" || directive == ".target") {
      do {
        tokens_.Take();
      } while (tokens_.Accept(","));
    } else if (directive == ".address_size") {
      return tokens_.Expect("64");
    } else if (directive == ".file") {
      TENON_ASSIGN_OR_RETURN(const uint64_t number, tokens_.Number());
      files_[number] = absl::StripSuffix(absl::StripPrefix(tokens_.Take(), "\""), "\"");
      tokens_.SkipLine();
    } else if (directive == ".section") {
      SkipDefinition(tokens_);
    } else if (directive == ".shared") {
      TENON_RETURN_IF_ERROR(declarations_.shared.Declare(tokens_).status());
      return tokens_.Expect(";");
    } else if (directive == ".global" || directive == ".const") {
      return ParseVariable();
    } else if (directive == ".func") {
      const Tokens start = tokens_;
      if (tokens_.Accept("(")) {
        while (!tokens_.next().empty() && tokens_.Take() != ")") continue;
      }
      const std::string_view name = tokens_.Take();
      if (SkipDefinition(tokens_)) declarations_.functions.emplace(name, start);
    } else if (directive == ".entry") {
      entries_.push_back(tokens_);
      SkipDefinition(tokens_);
    } else if (directive != ".visible" && directive != ".extern" && directive != ".weak") {
      return InputError("the emulator does not know the directive \"", directive, "\"");
    }
    return absl::OkStatus();
  }

  absl::Status ParseVariable() {
    Layout& layout = declarations_.global;
    TENON_ASSIGN_OR_RETURN(const Layout::Declared variable, layout.Declare(tokens_));
    const uint64_t element_bytes = variable.element_bytes;
    if (!layout.dynamic.empty()) return InputError("a variable has no size");
    module_.variables.resize(EndOf(layout.variables));
    if (tokens_.Accept("=")) {
      const bool has_braces = tokens_.Accept("{");
      uint64_t next = layout.addresses.at(variable.name);
      do {
        if (next >= module_.variables.size()) return InputError("a variable has too many values");
        TENON_ASSIGN_OR_RETURN(const uint64_t value, ParseValue(next, element_bytes));
        std::memcpy(&module_.variables[next], &value, element_bytes);
        next += element_bytes;
      } while (tokens_.Accept(","));
      if (has_braces) TENON_RETURN_IF_ERROR(tokens_.Expect("}"));
    }
    return tokens_.Expect(";");
  }

  // A number, or an address as in "generic(table)+4".
  absl::StatusOr<uint64_t> ParseValue(uint64_t offset, uint64_t bytes) {
    const auto& addresses = declarations_.global.addresses;
    if (tokens_.Accept("generic")) TENON_RETURN_IF_ERROR(tokens_.Expect("("));
    if (!addresses.contains(tokens_.next()) || bytes != sizeof(uint64_t)) return tokens_.Number();
    const uint64_t start = addresses.at(tokens_.Take());
    module_.pointers.push_back(offset);
    tokens_.Accept(")");
    if (!tokens_.Accept("+")) return start;
    TENON_ASSIGN_OR_RETURN(const uint64_t within, tokens_.Number());
    return start + within;
  }

  Tokens& tokens_;
  Module module_;
  Declarations declarations_;
  std::map<uint64_t, std::string> files_;
  std::vector<Tokens> entries_;
};

}  // namespace

absl::StatusOr<Module> Parse(std::string_view text) {
  Tokens tokens(text);
  absl::StatusOr<Module> module = ModuleParser(tokens).Run();
  if (!module.ok())
    return Annotate(module.status(), absl::StrCat("line ", tokens.line(), " of the PTX"));
  return module;
}

}  // namespace tenon::runner::ptx
