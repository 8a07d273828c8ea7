#include "runner/devices/cuda/emulator/entries.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runner/devices/cuda/emulator/decode.h"
#include "runner/devices/cuda/emulator/source_places.h"

namespace tenon::runner::ptx {
namespace {

constexpr uint64_t kMaxSharedBytes = 48 << 10;
constexpr uint64_t kMaxLocalBytes = 512 << 10;
constexpr uint64_t kMaxParameterBytes = 4096;
constexpr size_t kMaxInstructions = 1 << 22;
// Of the end of an inlined function. No name in PTX has a space.
constexpr std::string_view kReturnLabel = "the end";

// As in "(a, b)". Empty if there is no list.
std::vector<std::string_view> ParseNames(Tokens& tokens) {
  std::vector<std::string_view> names;
  if (!tokens.Accept("(")) return names;
  for (std::string_view word; !(word = tokens.Take()).empty() && word != ")";) {
    if (word == ".align" || word == "[") tokens.Take();
    if (word[0] != '.' && word != "," && word != "[" && word != "]") names.push_back(word);
  }
  return names;
}

class EntryParser {
 public:
  EntryParser(Tokens& tokens, const Declarations& declarations)
      : tokens_(tokens),
        declarations_(declarations),
        symbols_(entry_, declarations.shared, declarations.global) {}

  absl::StatusOr<Entry> Run() && {
    TENON_RETURN_IF_ERROR(ParseHead());
    TENON_RETURN_IF_ERROR(ParseBody({}));
    entry_.instructions.push_back({.kind = Instruction::Kind::kExit, .line = tokens_.line()});
    entry_.parameters = symbols_.parameters.variables;
    entry_.shared = symbols_.shared.variables;
    entry_.local = symbols_.local.variables;
    if (TotalBytes(entry_.shared) > kMaxSharedBytes || TotalBytes(entry_.local) > kMaxLocalBytes ||
        TotalBytes(entry_.parameters) > kMaxParameterBytes) {
      return InputError(entry_.name,
                        " has more shared memory, local memory or parameters than a GPU allows");
    }
    entry_.dynamic_shared_start = symbols_.shared.NextStart(symbols_.shared.dynamic_alignment);
    entry_.max_dynamic_shared_bytes = kMaxSharedBytes - TotalBytes(entry_.shared);
    return std::move(entry_);
  }

 private:
  absl::Status ParseHead() {
    entry_.name = tokens_.Take();
    TENON_RETURN_IF_ERROR(tokens_.Expect("("));
    while (tokens_.Accept(".param")) {
      TENON_RETURN_IF_ERROR(symbols_.parameters.Declare(tokens_).status());
      tokens_.Accept(",");
    }
    TENON_RETURN_IF_ERROR(tokens_.Expect(")"));
    while (true) {
      if (tokens_.Accept(".maxntid")) {
        TENON_ASSIGN_OR_RETURN(const Sizes sizes, ParseSizes());
        entry_.max_threads = std::min(uint64_t{sizes[0]} * sizes[1] * sizes[2], entry_.max_threads);
      } else if (tokens_.Accept(".reqntid")) {
        TENON_ASSIGN_OR_RETURN(entry_.required_block, ParseSizes());
      } else if (tokens_.Accept(".reqnctapercluster")) {
        TENON_ASSIGN_OR_RETURN(entry_.required_cluster, ParseSizes());
      } else if (tokens_.Accept(".explicitcluster")) {
        entry_.needs_cluster = true;
      } else if (tokens_.Accept(".minnctapersm") || tokens_.Accept(".maxnreg") ||
                 tokens_.Accept(".maxclusterrank")) {
        tokens_.Take();
      } else {
        return absl::OkStatus();
      }
    }
  }

  absl::StatusOr<Sizes> ParseSizes() {
    Sizes sizes = {1, 1, 1};
    for (uint32_t& size : sizes) {
      TENON_ASSIGN_OR_RETURN(size, tokens_.Number());
      if (!tokens_.Accept(",")) break;
    }
    return sizes;
  }

  absl::Status ParseBody(SourcePlace caller) {
    SourcePlaces places(caller);
    int depth = 0;
    do {
      if (tokens_.Accept("{")) {
        ++depth;
        symbols_.OpenScope();
      } else if (depth == 0) {
        return tokens_.Expect("{");
      } else if (tokens_.Accept("}")) {
        --depth;
        TENON_RETURN_IF_ERROR(symbols_.CloseScope());
      } else if (tokens_.Accept(".loc")) {
        TENON_RETURN_IF_ERROR(places.Read(tokens_));
      } else {
        TENON_RETURN_IF_ERROR(ParseStatement(places.current()));
      }
    } while (depth > 0);
    return absl::OkStatus();
  }

  absl::Status ParseStatement(SourcePlace place) {
    if (tokens_.Accept(".pragma")) {
      tokens_.Take();
    } else if (tokens_.Accept(".shared")) {
      TENON_RETURN_IF_ERROR(symbols_.shared.Declare(tokens_).status());
    } else if (tokens_.Accept(".local") || tokens_.Accept(".param")) {
      TENON_RETURN_IF_ERROR(symbols_.DeclareLocal(tokens_));
    } else if (tokens_.next() == ".reg" || tokens_.next().starts_with(".reg.")) {
      TENON_RETURN_IF_ERROR(symbols_.DeclareRegisters(tokens_));
    } else if (!tokens_.Accept(";")) {
      return ParseInstruction({.place = place});
    }
    return absl::OkStatus();
  }

  absl::Status ParseInstruction(Instruction start) {
    if (tokens_.Accept("@")) {
      start.is_guarded = true;
      start.guard_value = !tokens_.Accept("!");
      TENON_ASSIGN_OR_RETURN(start.guard, symbols_.Find(tokens_.Take()));
    }
    const std::string_view opcode = tokens_.Take();
    start.line = tokens_.line();
    if (tokens_.Accept(":")) {
      symbols_.DefineLabel(opcode);
      if (!tokens_.Accept(".branchtargets")) return absl::OkStatus();
      do {
        symbols_.branch_tables[opcode].push_back(tokens_.Take());
      } while (tokens_.Accept(","));
    } else if (opcode == "call" || opcode == "call.uni") {
      TENON_RETURN_IF_ERROR(ParseCall(start));
    } else if ((opcode == "ret" || opcode == "ret.uni") && !calls_.empty()) {
      AppendReturn(start);
    } else {
      Statement statement(opcode, start, tokens_, symbols_, entry_);
      TENON_RETURN_IF_ERROR(Decode(statement));
    }
    return tokens_.Expect(";");
  }

  void AppendReturn(Instruction branch) {
    branch.kind = Instruction::Kind::kBranch;
    symbols_.BranchTo(kReturnLabel);
    entry_.instructions.push_back(branch);
  }

  // As in "call (result), name, (a, b)". Those are in local memory, and the function's own names
  // for them have the same addresses.
  absl::Status ParseCall(Instruction start) {
    std::vector<std::string_view> arguments = ParseNames(tokens_);
    tokens_.Accept(",");
    const std::string_view name = tokens_.Take();
    tokens_.Accept(",");
    for (const std::string_view argument : ParseNames(tokens_)) arguments.push_back(argument);
    if (name == "vprintf") return absl::OkStatus();
    if (name == "__assertfail") {
      start.kind = Instruction::Kind::kFailAssertion;
      entry_.instructions.push_back(start);
      return absl::OkStatus();
    }
    if (!declarations_.functions.contains(name))
      return InputError("the emulator does not know the function \"", name, "\"");
    if (std::ranges::count(calls_, name) > 0 || entry_.instructions.size() > kMaxInstructions)
      return InputError("the emulator inlines each call, and cannot inline this one of ", name);

    const Tokens rest = std::exchange(tokens_, declarations_.functions.at(name));
    std::vector<std::string_view> parameters = ParseNames(tokens_);
    tokens_.Take();
    for (const std::string_view parameter : ParseNames(tokens_)) parameters.push_back(parameter);
    tokens_.Accept(".noreturn");
    TENON_RETURN_IF_ERROR(symbols_.OpenCall(parameters, arguments));
    if (start.is_guarded) {
      start.guard_value = !start.guard_value;
      AppendReturn(start);
    }
    calls_.push_back(name);
    TENON_RETURN_IF_ERROR(ParseBody(start.place));
    calls_.pop_back();
    symbols_.DefineLabel(kReturnLabel);
    tokens_ = rest;
    return symbols_.CloseScope();
  }

  Tokens& tokens_;
  const Declarations& declarations_;
  Entry entry_;
  Symbols symbols_;
  std::vector<std::string_view> calls_;  // The functions that are being inlined.
};

}  // namespace

absl::StatusOr<Entry> ParseEntry(Tokens& tokens, const Declarations& declarations) {
  return EntryParser(tokens, declarations).Run();
}

}  // namespace tenon::runner::ptx
