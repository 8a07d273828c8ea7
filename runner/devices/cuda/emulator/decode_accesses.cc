#include "runner/devices/cuda/emulator/decode_accesses.h"

#include "base/status.h"
#include "runner/devices/cuda/emulator/arithmetic.h"

namespace tenon::runner::ptx {
namespace {

using Kind = Instruction::Kind;

constexpr int kMaxAccessBytes = 16;

// Takes the words that are only about caches. True if an operand goes with them.
bool TakeCacheHints(Statement& statement) {
  const bool has_policy = statement.Take("L2::cache_hint");
  statement.TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  for (const std::string_view prefix : {"L1::", "L2::", "L2::"}) statement.TakeWithPrefix(prefix);
  return has_policy;
}

// Takes the type and the vector's size, and returns the former.
std::string_view TakeElements(Statement& statement) {
  Instruction& access = statement.instruction;
  const std::string_view type = statement.TakeLast();
  access.bytes = BytesOf(type);
  access.count = 1 << statement.TakeOneOf({"v1", "v2", "v4", "v8"}).value_or(0);
  access.is_signed = type.starts_with('s');
  if (access.bytes == 0 || access.bytes * access.count > kMaxAccessBytes) statement.Refuse();
  return type;
}

// A parameter that is loaded by name is a preset, which saves each thread an access.
bool DecodeNamedParameter(Statement& statement) {
  Tokens ahead = statement.tokens;
  const Layout& parameters = statement.symbols.parameters;
  if (!ahead.Accept(",") || !ahead.Accept("[") || !parameters.addresses.contains(ahead.next()))
    return false;
  const Instruction& load = statement.instruction;
  const uint64_t start =
      parameters.addresses.at(ahead.next()) + statement.AddressIn(Space::kParameter).offset;
  if (!IsWithin(parameters.variables, start, load.bytes * load.count))
    statement.Fail(InputError("a load is out of bounds of its parameter"));
  for (size_t i = 0; i < load.count; ++i) {
    statement.Compute(absl::StrCat("cvt.u64.", load.is_signed ? "s" : "u", 8 * load.bytes),
                      load.operands[i],
                      {statement.symbols.Preset(Preset::Kind::kParameter, start + i * load.bytes)});
  }
  return true;
}

void DecodeBulkCopy(Statement& statement) {
  Instruction& copy = statement.instruction;
  if (statement.Take("commit_group")) return statement.Append(Kind::kCommitBulk);
  if (statement.Take("wait_group")) {
    copy.target = statement.Number();
    return statement.Append(statement.Take("read") ? Kind::kAwaitBulkReads : Kind::kAwaitBulk);
  }
  if (statement.Take("prefetch")) return statement.Skip();

  const bool is_tensor = statement.Take("tensor");
  if (is_tensor) copy.count = statement.TakeOneOf({"1d", "2d", "3d", "4d", "5d"}).value_or(0) + 1;
  const bool is_im2col = is_tensor && statement.TakeOneOf({"tile", "im2col"}) == 1;
  const bool has_policy = statement.Take("L2::cache_hint");
  const Space to = statement.TakeSpace();
  const Space from = statement.TakeSpace();
  const bool loads = from == Space::kGlobal && (to == Space::kShared || to == Space::kCluster);
  if (!loads && (to != Space::kGlobal || from != Space::kShared)) return statement.Refuse();
  if (is_im2col && (!loads || copy.count < 3)) return statement.Refuse();
  statement.Require({loads ? "mbarrier::complete_tx::bytes" : "bulk_group"});
  if (is_tensor && !loads && statement.Take("reduce")) {
    for (const char* reduction : {"add", "min", "max"}) {
      if (statement.Take(reduction)) copy.reduction = reduction;
    }
    if (copy.reduction == nullptr) return statement.Refuse();
  }
  copy.is_multicast = loads && statement.Take("multicast::cluster");

  std::vector<Register> sources;
  const auto address_in = [&](Space space) {
    return is_tensor && space == Space::kGlobal ? statement.AddressIn(Space::kGeneric, &sources)
                                                : statement.AddressIn(space);
  };
  copy.address = address_in(to);
  copy.source = address_in(from);
  if (!is_tensor) sources = {statement.Operand()};
  if (loads) copy.mbarrier = statement.AddressIn(to);
  const std::vector<Register> offsets =
      is_im2col ? statement.Vector(copy.count - 2) : std::vector<Register>();
  statement.AddSources({copy.is_multicast ? statement.Operand() : kSink});
  statement.AddSources(sources);
  statement.AddSources(offsets);
  if (has_policy) statement.Operand();
  statement.Append(is_tensor ? Kind::kCopyTensor : Kind::kCopyBulk);
}

}  // namespace

void DecodeAccess(Statement& statement) {
  Instruction& access = statement.instruction;
  const bool stores = statement.name() == "st";
  TakeElements(statement);
  const Space space = statement.TakeSpace();
  access.order = statement.TakeOrder(Order::kWeak);
  statement.Take("nc");
  const bool has_policy = TakeCacheHints(statement);
  if (stores) {
    access.address = statement.AddressIn(space);
    statement.AddSources(statement.Vector(access.count));
  } else {
    statement.AddResults(statement.Vector(access.count));
    if (space == Space::kParameter && DecodeNamedParameter(statement)) return;
    access.address = statement.AddressIn(space);
  }
  if (has_policy) statement.Operand();
  statement.Append(stores ? Kind::kStore : Kind::kLoad);
}

void DecodeAtomic(Statement& statement) {
  Instruction& atomic = statement.instruction;
  const std::string_view type = TakeElements(statement);
  const Space space = statement.TakeSpace();
  atomic.order = statement.TakeOrder(Order::kRelaxed);
  statement.Take("noftz");
  const bool has_policy = TakeCacheHints(statement);
  const std::string operation = statement.TakeRest();
  const Operation step =
      operation.empty() ? Operation() : FindOperation(absl::StrCat(operation.substr(1), ".", type));
  if (step.source_count != (operation == ".cas" ? 3 : 2) || step.modifiers.unmodified != nullptr)
    return statement.Refuse();
  atomic.compute = step.compute;
  statement.AddResults(statement.name() == "atom" ? statement.Vector(atomic.count)
                                                  : std::vector<Register>(atomic.count, kSink));
  atomic.address = statement.AddressIn(space);
  for (int i = 1; i < step.source_count; ++i) statement.AddSources(statement.Vector(atomic.count));
  if (has_policy) statement.Operand();
  statement.Append(Kind::kAtomic);
}

void DecodeMatrices(Statement& statement) {
  Instruction& move = statement.instruction;
  const bool loads = statement.name() == "ldmatrix";
  statement.Require({"sync", "aligned", "m8n8", "b16"});
  statement.MakeCollective();
  move.is_transposed = statement.Take("trans");
  move.count = 1 << statement.TakeOneOf({"x1", "x2", "x4"}).value_or(0);
  if (loads) statement.AddResults(statement.Vector(move.count));
  move.address = statement.AddressIn(statement.TakeSpace());
  if (!loads) statement.AddSources(statement.Vector(move.count));
  statement.Append(loads ? Kind::kLoadMatrices : Kind::kStoreMatrices);
}

void DecodeCopy(Statement& statement) {
  Instruction& copy = statement.instruction;
  statement.Require({"async"});
  if (statement.Take("bulk")) return DecodeBulkCopy(statement);
  if (statement.Take("commit_group")) return statement.Append(Kind::kCommitCopies);
  if (statement.Take("wait_all")) {
    statement.Append(Kind::kCommitCopies);
    return statement.Append(Kind::kAwaitCopies);
  }
  if (statement.Take("wait_group")) {
    copy.target = statement.Number();
    return statement.Append(Kind::kAwaitCopies);
  }
  if (statement.Take("mbarrier")) {
    statement.Require({"arrive", "b64"});
    copy.target = statement.Take("noinc") ? 1 : 0;
    // libcu++ gives it a shared address, and names no memory.
    statement.TakeSpace();
    copy.mbarrier = statement.AddressIn(Space::kShared);
    return statement.Append(Kind::kArriveAfterCopies);
  }

  const bool has_policy = TakeCacheHints(statement);
  if (statement.TakeSpace() != Space::kShared || statement.TakeSpace() != Space::kGlobal)
    return statement.Refuse();
  copy.address = statement.AddressIn(Space::kShared);
  copy.source = statement.AddressIn(Space::kGlobal);
  const uint64_t bytes = statement.Number();
  if (bytes != 4 && bytes != 8 && bytes != 16)
    statement.Fail(InputError("a copy cannot have ", bytes, " bytes"));
  copy.bytes = bytes;
  std::vector<Register> rest;
  for (int i = 0; i < 2 && statement.HasOperand(); ++i) rest.push_back(statement.Operand());
  const bool has_size = rest.size() > (has_policy ? 1 : 0);
  statement.AddSources({has_size ? rest[0] : statement.symbols.Constant(bytes)});
  statement.Append(Kind::kCopyAsync);
}

}  // namespace tenon::runner::ptx
