#include "runner/devices/cuda/emulator/decode_fragments.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runner/devices/cuda/emulator/collectives.h"

namespace tenon::runner::ptx {
namespace {

using Kind = Instruction::Kind;

enum class Matrix : uint8_t { kA, kB, kSums };

// Where a lane's element is: `line` plus the lane over 4, and `place` plus twice the lane modulo 4.
// A line is a row, but for B, where it is a column.
struct Position {
  int line;
  int place;
};

Position PositionOf(Matrix matrix, int element) {
  const int pair = element / 2;
  if (matrix == Matrix::kB) return {pair / 2 * 8, pair % 2 * 8 + element % 2};
  return {pair % 2 * 8, pair / 2 * 8 + element % 2};
}

Register Computed(Statement& statement, std::string_view opcode,
                  const std::vector<Register>& sources) {
  const Register result = statement.symbols.Temporary();
  statement.Compute(opcode, result, sources);
  return result;
}

void SyncWarp(Statement& statement) {
  statement.MakeCollective();
  statement.Append(Kind::kSyncWarp);
}

void DecodeMove(Statement& statement, bool stores) {
  Symbols& symbols = statement.symbols;
  const std::optional<int> name = statement.TakeOneOf({"a", "b", stores ? "d" : "c"});
  const std::optional<int> layout = statement.TakeOneOf({"row", "col"});
  if (!name || !layout) return statement.Refuse();
  const auto matrix = static_cast<Matrix>(*name);
  const bool is_sums = matrix == Matrix::kSums;
  const std::string_view type = statement.TakeLast();
  if (is_sums ? type != "f32" : (stores || (type != "f16" && type != "bf16")))
    return statement.Refuse();
  const uint8_t bytes = is_sums ? 4 : 2;
  // A fragment of float16 has each of its four registers twice.
  const size_t size = type == "bf16" ? 4 : 8;
  std::vector<Register> fragment = stores ? std::vector<Register>() : statement.Vector(size);
  const Address start = statement.AddressIn(statement.TakeSpace());
  if (stores) fragment = statement.Vector(size);
  const Register stride = statement.HasOperand() ? statement.Operand() : symbols.Constant(16);

  SyncWarp(statement);
  const Register lane = symbols.Preset(Preset::Kind::kLane, 0);
  const Register first_line = Computed(statement, "shr.u32", {lane, symbols.Constant(2)});
  const Register in_line = Computed(statement, "and.b32", {lane, symbols.Constant(3)});
  const bool are_lines_contiguous = (*layout == 0) != (matrix == Matrix::kB);
  for (int element = 0; element < 8; ++element) {
    const auto [line, place] = PositionOf(matrix, element);
    Register major = Computed(statement, "add.u32", {first_line, symbols.Constant(line)});
    Register minor =
        Computed(statement, "mad.lo.u32", {in_line, symbols.Constant(2), symbols.Constant(place)});
    if (!are_lines_contiguous) std::swap(major, minor);
    const Register index = Computed(statement, "mad.lo.u32", {major, stride, minor});
    const Register base =
        Computed(statement, "mad.wide.u32", {index, symbols.Constant(bytes), start.base});
    const Register value = is_sums ? fragment[element] : symbols.Temporary();
    statement.instruction.address = {start.space, base, start.offset};
    statement.instruction.bytes = bytes;
    stores ? statement.AddSources({value}) : statement.AddResults({value});
    statement.Append(stores ? Kind::kStore : Kind::kLoad);
    for (size_t pair = element / 2; !is_sums && pair < size; pair += 4) {
      statement.Compute(
          "bfi.b32", fragment[pair],
          {value, fragment[pair], symbols.Constant(element % 2 * 16), symbols.Constant(16)});
    }
  }
  SyncWarp(statement);
}

void DecodeProduct(Statement& statement) {
  // The loads have seen to the layouts.
  for (int i = 0; i < 2; ++i) statement.TakeOneOf({"row", "col"});
  const std::string types = statement.TakeRest();
  const bool is_float16 = types == ".f32.f32";
  if (!is_float16 && types != ".f32.bf16.bf16.f32") return statement.Refuse();
  const std::vector<Register> d = statement.Vector(8);
  const std::vector<Register> a = statement.Vector(is_float16 ? 8 : 4);
  const std::vector<Register> b = statement.Vector(a.size());
  const std::vector<Register> c = statement.Vector(8);
  for (const int half : {0, 1}) {
    statement.instruction.compute = FindMatrixProduct(
        absl::StrCat("mma.sync.aligned.m16n8k16.row.col", is_float16 ? ".f32.f16.f16.f32" : types));
    statement.MakeCollective();
    statement.AddResults({d.begin() + 4 * half, d.begin() + 4 * half + 4});
    statement.AddSources({a[0], a[1], a[2], a[3], b[2 * half], b[2 * half + 1]});
    statement.AddSources({c.begin() + 4 * half, c.begin() + 4 * half + 4});
    statement.Append(Kind::kCompute);
  }
}

}  // namespace

void DecodeFragments(Statement& statement) {
  statement.Require({"sync", "aligned", "m16n16k16"});
  if (statement.Take("mma")) return DecodeProduct(statement);
  const bool stores = statement.Take("store");
  if (!stores) statement.Require({"load"});
  DecodeMove(statement, stores);
}

}  // namespace tenon::runner::ptx
