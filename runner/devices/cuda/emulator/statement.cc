#include "runner/devices/cuda/emulator/statement.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "runner/devices/cuda/emulator/arithmetic.h"

namespace tenon::runner::ptx {

Statement::Statement(std::string_view opcode, Instruction start, Tokens& tokens, Symbols& symbols,
                     Entry& entry)
    : instruction(start),
      tokens(tokens),
      symbols(symbols),
      opcode_(opcode),
      start_(std::move(start)),
      entry_(entry),
      words_(absl::StrSplit(opcode, '.')) {
  words_.erase(words_.begin());
}

absl::Status Statement::Finish() {
  if (is_unknown_ || !words_.empty())
    return InputError("the emulator does not know the instruction \"", opcode_, "\"");
  return status_;
}

void Statement::Skip() {
  words_.clear();
  while (!tokens.next().empty() && tokens.next() != ";") tokens.Take();
}

void Statement::Refuse() {
  is_unknown_ = true;
  Fail(Finish());
}

bool Statement::Take(std::string_view word) {
  const auto found = std::ranges::find(words_, word);
  if (found == words_.end()) return false;
  words_.erase(found);
  return true;
}

void Statement::Require(std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    if (!Take(word)) Refuse();
  }
}

std::optional<int> Statement::TakeOneOf(std::initializer_list<std::string_view> words) {
  for (const std::string_view& word : words) {
    if (Take(word)) return &word - words.begin();
  }
  return std::nullopt;
}

std::string_view Statement::TakeWithPrefix(std::string_view prefix) {
  for (const std::string_view word : words_) {
    if (word.starts_with(prefix) && Take(word)) return word;
  }
  return "";
}

std::string_view Statement::TakeLast() {
  if (words_.empty()) return "";
  const std::string_view last = words_.back();
  words_.pop_back();
  return last;
}

std::string Statement::TakeRest() {
  std::string rest;
  for (const std::string_view word : std::exchange(words_, {})) absl::StrAppend(&rest, ".", word);
  return rest;
}

Space Statement::TakeSpace() {
  static constexpr std::pair<std::string_view, Space> kSpaces[] = {
      {"global", Space::kGlobal},           {"const", Space::kGlobal},
      {"shared", Space::kShared},           {"shared::cta", Space::kShared},
      {"shared::cluster", Space::kCluster}, {"local", Space::kLocal},
      {"param", Space::kParameter},         {"param::entry", Space::kParameter},
      {"param::func", Space::kLocal}};
  // The first in the opcode, since a copy names its destination first.
  for (const std::string_view word : words_) {
    for (const auto& [name, space] : kSpaces) {
      if (word == name && Take(word)) return space;
    }
  }
  return Space::kGeneric;
}

Order Statement::TakeOrder(Order otherwise) {
  TakeOneOf({"cta", "cluster", "gpu", "sys"});
  if (Take("volatile")) return Order::kRelaxed;
  const std::optional<int> order = TakeOneOf({"weak", "relaxed", "acquire", "release", "acq_rel"});
  return order ? static_cast<Order>(*order) : otherwise;
}

template <typename T>
T Statement::ValueOr(absl::StatusOr<T> value) {
  Fail(value.status());
  return value.value_or(T());
}

void Statement::Comma() {
  if (!std::exchange(is_first_operand_, false) && status_.ok()) Fail(tokens.Expect(","));
}

Register Statement::Scalar() {
  if (!status_.ok()) return kSink;
  if (tokens.Accept("!")) {
    const Register negated = symbols.Temporary();
    Compute("not.pred", negated, {ValueOr(symbols.Find(tokens.Take()))});
    return negated;
  }
  const std::string_view next = tokens.next();
  if (next.empty() || next == "-" || absl::ascii_isdigit(next[0]))
    return symbols.Constant(ValueOr(tokens.Number()));
  return ValueOr(symbols.Find(tokens.Take()));
}

Register Statement::Operand() { return Vector(1)[0]; }

std::vector<Register> Statement::Vector() {
  Comma();
  const bool has_braces = status_.ok() && tokens.Accept("{");
  std::vector<Register> parts;
  do {
    parts.push_back(Scalar());
  } while (has_braces && status_.ok() && tokens.Accept(","));
  if (has_braces && status_.ok()) Fail(tokens.Expect("}"));
  return parts;
}

std::vector<Register> Statement::Vector(size_t size) {
  std::vector<Register> parts = Vector();
  if (parts.size() != size)
    Fail(InputError("expected ", size, " values, and found ", parts.size()));
  parts.resize(size);
  return parts;
}

uint64_t Statement::Number() {
  Comma();
  return status_.ok() ? ValueOr(tokens.Number()) : 0;
}

Address Statement::AddressIn(Space space, std::vector<Register>* coordinates) {
  Comma();
  if (status_.ok()) Fail(tokens.Expect("["));
  if (space == Space::kParameter && (symbols.is_in_call() || symbols.FindLocal(tokens.next())))
    space = Space::kLocal;
  Address address{.space = space, .base = Scalar()};
  if (status_.ok() && (tokens.Accept("+") || tokens.next() == "-"))
    address.offset = static_cast<int64_t>(ValueOr(tokens.Number()));
  if (coordinates != nullptr) *coordinates = Vector(instruction.count);
  if (status_.ok()) Fail(tokens.Expect("]"));
  return address;
}

Register Statement::SecondResult() { return status_.ok() && tokens.Accept("|") ? Scalar() : kSink; }

void Statement::AddResults(const std::vector<Register>& results) {
  AddSources(results);
  instruction.result_count += results.size();
}

void Statement::AddSources(const std::vector<Register>& sources) {
  instruction.operands.insert(instruction.operands.end(), sources.begin(), sources.end());
}

void Statement::MakeCollective(std::optional<Register> members) {
  instruction.is_collective = true;
  instruction.members = members ? *members : symbols.Constant(kAllLanes);
}

void Statement::Append(Instruction::Kind kind) {
  instruction.kind = kind;
  entry_.instructions.push_back(std::exchange(instruction, start_));
}

void Statement::Compute(std::string_view opcode, Register result,
                        const std::vector<Register>& sources) {
  const Operation operation = FindOperation(opcode);
  if (operation.compute == nullptr || operation.source_count != std::ssize(sources))
    return Refuse();
  Instruction& computation = entry_.instructions.emplace_back(start_);
  computation.compute = operation.compute;
  computation.modifiers = operation.modifiers;
  computation.is_move = name() == "mov";
  computation.result_count = 1;
  computation.operands = {result};
  computation.operands.insert(computation.operands.end(), sources.begin(), sources.end());
}

}  // namespace tenon::runner::ptx
