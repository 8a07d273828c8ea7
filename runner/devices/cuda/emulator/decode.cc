#include "runner/devices/cuda/emulator/decode.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "runner/devices/cuda/emulator/arithmetic.h"
#include "runner/devices/cuda/emulator/collectives.h"
#include "runner/devices/cuda/emulator/decode_accesses.h"
#include "runner/devices/cuda/emulator/decode_barriers.h"
#include "runner/devices/cuda/emulator/decode_fragments.h"

namespace tenon::runner::ptx {
namespace {

using Kind = Instruction::Kind;

// Only a move takes a vector, whose parts it packs or unpacks.
void DecodeMove(Statement& statement) {
  Symbols& symbols = statement.symbols;
  const std::string_view type = statement.TakeLast();
  const std::vector<Register> results = statement.Vector();
  const std::vector<Register> sources = statement.Vector();
  const size_t count = std::max(results.size(), sources.size());
  if (count == 1) return statement.Compute(statement.opcode(), results[0], sources);
  if (BytesOf(type) == 0 || (results.size() > 1 && sources.size() > 1)) return statement.Refuse();
  const size_t width = size_t{8} * BytesOf(type) / count;
  for (size_t i = 0; i < count; ++i) {
    const Register start = symbols.Constant(i * width);
    if (results.size() > 1) {
      statement.Compute("shr.b64", results[i], {sources[0], start});
    } else if (i > 0) {
      statement.Compute(
          "bfi.b64", results[0],
          {sources[i], i == 1 ? sources[0] : results[0], start, symbols.Constant(width)});
    }
  }
}

// As in "setp.lt.and.s32 p|q, a, b, c", where q is for the opposite of the comparison.
void DecodeComparison(Statement& statement) {
  const std::optional<int> logic = statement.TakeOneOf({"and", "or", "xor"});
  const std::string opcode = absl::StrCat("setp", statement.TakeRest());
  const Register result = statement.Operand();
  const Register second = statement.SecondResult();
  const std::vector<Register> sources = {statement.Operand(), statement.Operand()};
  if (opcode.ends_with("x2")) {
    if (logic) return statement.Refuse();
    const std::string_view half = absl::StripSuffix(opcode, "x2");
    const std::vector<Register> high = {statement.symbols.Temporary(),
                                        statement.symbols.Temporary()};
    for (const int i : {0, 1})
      statement.Compute("shr.b32", high[i], {sources[i], statement.symbols.Constant(16)});
    statement.Compute(half, result, sources);
    return statement.Compute(half, second, high);
  }
  if (!logic && second == kSink) return statement.Compute(opcode, result, sources);

  constexpr const char* kLogic[] = {"and.pred", "or.pred", "xor.pred"};
  const Register other = logic ? statement.Operand() : statement.symbols.Constant(1);
  const Register holds = statement.symbols.Temporary();
  const Register fails = statement.symbols.Temporary();
  statement.Compute(opcode, holds, sources);
  statement.Compute("not.pred", fails, {holds});
  statement.Compute(kLogic[logic.value_or(0)], fails, {fails, other});
  statement.Compute(kLogic[logic.value_or(0)], result, {holds, other});
  statement.Compute("mov.pred", second, {fails});
}

// As in "madc.hi.cc.u32", which adds the carry flag and then sets it.
void DecodeCarry(Statement& statement, bool sets_carry) {
  Symbols& symbols = statement.symbols;
  const std::string_view name = statement.name().substr(0, 3);
  const std::string_view type = statement.TakeLast();
  const Register result = statement.Operand();
  std::vector<Register> sources = {statement.Operand(), statement.Operand()};
  if (name == "mad") {
    const Register product = symbols.Temporary();
    statement.Compute(absl::StrCat("mul", statement.TakeRest(), ".", type), product, sources);
    sources = {product, statement.Operand()};
  }
  sources.push_back(statement.name() == name ? symbols.Constant(0) : symbols.carry());
  const std::string opcode = absl::StrCat(name == "sub" ? "subc" : "addc", ".b", 8 * BytesOf(type));
  const Register carry = symbols.Temporary();
  statement.Compute("carry." + opcode, carry, sources);
  statement.Compute(opcode, result, sources);
  if (sets_carry) statement.Compute("mov.pred", symbols.carry(), {carry});
}

void DecodeComputation(Statement& statement) {
  const std::string_view name = statement.name();
  if (const bool sets_carry = statement.Take("cc");
      sets_carry || name == "addc" || name == "subc" || name == "madc") {
    return DecodeCarry(statement, sets_carry);
  }
  const Operation operation = FindOperation(statement.opcode());
  if (operation.compute == nullptr) return statement.Refuse();
  statement.TakeRest();
  const Register result = statement.Operand();
  std::vector<Register> sources(operation.source_count);
  for (Register& source : sources) source = statement.Operand();
  statement.Compute(statement.opcode(), result, sources);
}

void DecodeCollective(Statement& statement) {
  const Collective collective = FindCollective(statement.opcode());
  if (collective.compute == nullptr) return statement.Refuse();
  statement.TakeRest();
  statement.AddResults({statement.Operand(), statement.SecondResult()});
  for (int i = 0; i < collective.source_count; ++i) statement.AddSources({statement.Operand()});
  if (statement.HasOperand()) {
    statement.MakeCollective(statement.Operand());
    statement.AddSources({statement.instruction.members});
  } else if (statement.name() != "activemask") {
    statement.MakeCollective();
  }
  statement.instruction.compute = collective.compute;
  statement.Append(Kind::kCompute);
}

void DecodeMatrixProduct(Statement& statement) {
  statement.instruction.compute = FindMatrixProduct(statement.opcode());
  if (statement.instruction.compute == nullptr) return statement.Refuse();
  statement.TakeRest();
  statement.MakeCollective();
  statement.AddResults(statement.Vector(4));
  for (const size_t size : {4, 2, 4}) statement.AddSources(statement.Vector(size));
  statement.Append(Kind::kCompute);
}

std::optional<Element> FindElement(std::string_view type) {
  constexpr std::string_view kTypes[] = {"f16", "bf16", "tf32", "s8", "u8"};
  const auto found = std::ranges::find(kTypes, type);
  if (found == std::end(kTypes)) return std::nullopt;
  return static_cast<Element>(found - kTypes);
}

void DecodeWarpgroupProduct(Statement& statement) {
  Instruction& product = statement.instruction;
  statement.Require({"sync", "aligned"});
  statement.MakeCollective();
  if (statement.Take("fence")) return statement.Append(Kind::kFenceProducts);
  if (statement.Take("commit_group")) return statement.Append(Kind::kCommitProducts);
  if (statement.Take("wait_group")) {
    product.target = statement.Number();
    return statement.Append(Kind::kAwaitProducts);
  }
  const std::optional<Element> b_element = FindElement(statement.TakeLast());
  const std::optional<Element> a_element = FindElement(statement.TakeLast());
  if (!a_element || !b_element) return statement.Refuse();
  product.a_element = *a_element;
  product.b_element = *b_element;
  const bool is_integer = IsInteger(*a_element);
  const int depth = DepthOf(*a_element);
  statement.Require({"mma_async", is_integer ? "s32" : "f32"});
  std::string_view shape = absl::StripPrefix(statement.TakeWithPrefix("m64n"), "m64n");
  int columns = 0;
  if ((is_integer ? !IsInteger(*b_element) : a_element != b_element) ||
      !absl::ConsumeSuffix(&shape, absl::StrCat("k", depth)) ||
      !absl::SimpleAtoi(shape, &columns) || columns < 8 || columns > 256 || columns % 8 != 0) {
    return statement.Refuse();
  }
  statement.AddResults(statement.Vector(columns / 2));
  const std::vector<Register> a = statement.Vector();
  if (a.size() != 1 && a.size() != 4)
    statement.Fail(InputError("A cannot have ", a.size(), " registers"));
  statement.AddSources(a);
  statement.AddSources({statement.Operand(), statement.Operand()});
  if (!is_integer && (statement.Number() != 1 || statement.Number() != 1))
    statement.Fail(InputError("the emulator knows no wgmma that negates an operand"));
  if (depth == 16 && a.size() == 1) product.is_a_transposed = statement.Number() != 0;
  if (depth == 16) product.is_transposed = statement.Number() != 0;
  statement.Append(Kind::kMultiplyAsync);
}

void DecodeBranch(Statement& statement) {
  statement.Take("uni");
  statement.symbols.BranchTo(statement.tokens.Take());
  statement.Append(Kind::kBranch);
}

// It becomes a branch for each index.
void DecodeIndexedBranch(Statement& statement) {
  Symbols& symbols = statement.symbols;
  statement.Take("uni");
  statement.Require({"idx"});
  const Register index = statement.Operand();
  statement.Comma();
  const auto table = symbols.branch_tables.find(statement.tokens.Take());
  if (table == symbols.branch_tables.end() || statement.instruction.is_guarded)
    return statement.Refuse();
  const Register is_taken = symbols.Temporary();
  for (size_t i = 0; i < table->second.size(); ++i) {
    statement.Compute("setp.eq.u32", is_taken, {index, symbols.Constant(i)});
    statement.instruction.is_guarded = true;
    statement.instruction.guard = is_taken;
    symbols.BranchTo(table->second[i]);
    statement.Append(Kind::kBranch);
  }
  statement.Append(Kind::kTrap);
}

void DecodeExit(Statement& statement) {
  statement.Take("uni");
  statement.Append(statement.name() == "trap" ? Kind::kTrap : Kind::kExit);
}

// An instruction that bears only on speed, and cannot fault.
void DecodeHint(Statement& statement) { statement.Skip(); }

struct Decoder {
  std::string_view name;
  void (*decode)(Statement& statement);
};

constexpr Decoder kDecoders[] = {
    {"activemask", DecodeCollective},
    {"atom", DecodeAtomic},
    {"bar", DecodeBarrier},
    {"barrier", DecodeBarrier},
    {"bra", DecodeBranch},
    {"brx", DecodeIndexedBranch},
    {"cp", DecodeCopy},
    {"createpolicy", DecodeHint},
    {"elect", DecodeCollective},
    {"exit", DecodeExit},
    {"fence", DecodeFence},
    {"griddepcontrol", DecodeGridDependency},
    {"ld", DecodeAccess},
    {"ldmatrix", DecodeMatrices},
    {"match", DecodeCollective},
    {"mbarrier", DecodeMbarrier},
    {"membar", DecodeFence},
    {"mma", DecodeMatrixProduct},
    {"mov", DecodeMove},
    {"movmatrix", DecodeCollective},
    {"nanosleep", DecodeHint},
    {"prefetch", DecodeHint},
    {"red", DecodeAtomic},
    {"redux", DecodeCollective},
    {"ret", DecodeExit},
    {"setmaxnreg", DecodeHint},
    {"setp", DecodeComparison},
    {"shfl", DecodeCollective},
    {"st", DecodeAccess},
    {"stmatrix", DecodeMatrices},
    {"trap", DecodeExit},
    {"vote", DecodeCollective},
    {"wgmma", DecodeWarpgroupProduct},
    {"wmma", DecodeFragments},
};

}  // namespace

absl::Status Decode(Statement& statement) {
  const auto decoder = std::ranges::find(kDecoders, statement.name(), &Decoder::name);
  (decoder != std::end(kDecoders) ? decoder->decode : DecodeComputation)(statement);
  return statement.Finish();
}

}  // namespace tenon::runner::ptx
