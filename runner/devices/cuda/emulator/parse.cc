#include "runner/devices/cuda/emulator/parse.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "runner/devices/cuda/emulator/decode.h"
#include "runner/devices/cuda/emulator/symbols.h"
#include "runner/devices/cuda/emulator/tokens.h"

namespace tenon::runner::ptx {
namespace {

constexpr uint64_t kMaxSharedBytes = 48 << 10;
constexpr uint64_t kMaxLocalBytes = 512 << 10;
constexpr uint64_t kMaxParameterBytes = 4096;

class EntryParser {
 public:
  EntryParser(Tokens& tokens, Layout shared)
      : tokens_(tokens), symbols_(entry_, std::move(shared)) {}

  // After ".entry".
  absl::StatusOr<Entry> Run() && {
    TENON_RETURN_IF_ERROR(ParseHead());
    for (symbols_.OpenScope(); symbols_.is_in_scope();) {
      if (tokens_.Accept("{")) {
        symbols_.OpenScope();
      } else if (tokens_.Accept("}")) {
        TENON_RETURN_IF_ERROR(symbols_.CloseScope());
      } else {
        TENON_RETURN_IF_ERROR(ParseStatement());
      }
    }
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
      TENON_RETURN_IF_ERROR(symbols_.parameters.Declare(tokens_));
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
        return tokens_.Expect("{");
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

  absl::Status ParseStatement() {
    if (tokens_.Accept(".loc") || tokens_.Accept(".pragma")) {
      tokens_.SkipLine();
      return absl::OkStatus();
    }
    if (tokens_.Accept(".shared")) {
      TENON_RETURN_IF_ERROR(symbols_.shared.Declare(tokens_));
    } else if (tokens_.Accept(".local")) {
      TENON_RETURN_IF_ERROR(symbols_.local.Declare(tokens_));
    } else if (tokens_.next() == ".reg" || tokens_.next().starts_with(".reg.")) {
      TENON_RETURN_IF_ERROR(symbols_.DeclareRegisters(tokens_));
    } else if (!tokens_.Accept(";")) {
      return ParseInstruction();
    }
    return absl::OkStatus();
  }

  absl::Status ParseInstruction() {
    Instruction start;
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
    } else {
      Statement statement(opcode, start, tokens_, symbols_, entry_);
      TENON_RETURN_IF_ERROR(Decode(statement));
    }
    return tokens_.Expect(";");
  }

  Tokens& tokens_;
  Entry entry_;
  Symbols symbols_;
};

absl::StatusOr<std::vector<Entry>> ParseModule(Tokens& tokens) {
  std::vector<Entry> entries;
  Layout shared;
  while (!tokens.next().empty()) {
    const std::string_view directive = tokens.Take();
    if (directive == ".version" || directive == ".target") {
      tokens.Take();
    } else if (directive == ".file") {
      tokens.SkipLine();
    } else if (directive == ".section") {
      while (!tokens.next().empty() && tokens.Take() != "}") continue;
    } else if (directive == ".address_size") {
      TENON_RETURN_IF_ERROR(tokens.Expect("64"));
    } else if (directive == ".shared") {
      TENON_RETURN_IF_ERROR(shared.Declare(tokens));
      TENON_RETURN_IF_ERROR(tokens.Expect(";"));
    } else if (directive == ".entry") {
      TENON_ASSIGN_OR_RETURN(entries.emplace_back(), EntryParser(tokens, shared).Run());
    } else if (directive != ".visible" && directive != ".extern" && directive != ".weak") {
      return InputError("the emulator does not know the directive \"", directive, "\"");
    }
  }
  return entries;
}

}  // namespace

absl::StatusOr<std::vector<Entry>> Parse(std::string_view text) {
  Tokens tokens(text);
  absl::StatusOr<std::vector<Entry>> entries = ParseModule(tokens);
  if (!entries.ok())
    return Annotate(entries.status(), absl::StrCat("line ", tokens.line(), " of the PTX"));
  return entries;
}

}  // namespace tenon::runner::ptx
