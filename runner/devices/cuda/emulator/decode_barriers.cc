#include "runner/devices/cuda/emulator/decode_barriers.h"

namespace tenon::runner::ptx {
namespace {

using Kind = Instruction::Kind;

void DecodeClusterBarrier(Statement& statement) {
  if (statement.Take("aligned")) statement.MakeCollective();
  statement.instruction.order = statement.TakeOrder(Order::kAcquireRelease);
  if (statement.Take("arrive")) return statement.Append(Kind::kArriveAtCluster);
  statement.Require({"wait"});
  statement.Append(Kind::kAwaitCluster);
}

}  // namespace

void DecodeBarrier(Statement& statement) {
  if (statement.Take("cluster")) return DecodeClusterBarrier(statement);
  if (statement.Take("warp")) {
    statement.Require({"sync"});
    statement.MakeCollective(statement.Operand());
    return statement.Append(Kind::kSyncWarp);
  }
  Symbols& symbols = statement.symbols;
  statement.Take("cta");
  statement.instruction.is_aligned = statement.Take("aligned") || statement.name() == "bar";
  const bool reduces = statement.Take("red");
  const bool waits = reduces || !statement.Take("arrive");
  if (waits && !reduces) statement.Require({"sync"});

  const Register result = reduces ? statement.Operand() : kSink;
  std::vector<Register> sources = {statement.Operand()};
  for (int i = 0; i < (reduces ? 2 : 1) && statement.HasOperand(); ++i)
    sources.push_back(statement.Operand());
  if (!reduces) sources.push_back(kSink);
  if (sources.size() == 2 && waits) sources.insert(sources.begin() + 1, symbols.Constant(0));
  if (sources.size() != 3) return statement.Refuse();
  statement.AddSources(sources);
  statement.instruction.waits = waits;
  statement.Append(Kind::kArriveAtBarrier);
  if (!waits) return;
  if (!reduces) return statement.Append(Kind::kAwaitBarrier);

  const Register ayes = symbols.Temporary();
  const Register noes = symbols.Temporary();
  statement.AddResults({ayes, noes});
  statement.Append(Kind::kAwaitBarrier);
  const std::string reduction = statement.TakeRest();
  if (reduction == ".popc.u32") return statement.Compute("mov.u32", result, {ayes});
  if (reduction == ".or.pred")
    return statement.Compute("setp.ne.u32", result, {ayes, symbols.Constant(0)});
  if (reduction != ".and.pred") return statement.Refuse();
  statement.Compute("setp.eq.u32", result, {noes, symbols.Constant(0)});
}

void DecodeMbarrier(Statement& statement) {
  Instruction& instruction = statement.instruction;
  const Register zero = statement.symbols.Constant(0);
  const Space space = statement.TakeSpace();
  statement.Require({"b64"});
  const bool waits = statement.TakeOneOf({"try_wait", "test_wait"}).has_value();
  const bool arrives = statement.Take("arrive");
  instruction.order =
      statement.TakeOrder(waits || arrives ? Order::kAcquireRelease : Order::kRelaxed);
  if (waits || arrives) statement.AddResults({statement.Operand()});
  instruction.mbarrier = statement.AddressIn(space);

  if (waits) {
    statement.Take("parity");
    statement.AddSources({statement.Operand()});
    if (statement.HasOperand()) statement.Operand();  // A limit on the time.
    return statement.Append(Kind::kAwaitMbarrier);
  }
  if (statement.Take("expect_tx")) {
    if (!arrives) statement.AddResults({kSink});
    statement.AddSources({statement.symbols.Constant(arrives ? 1 : 0), statement.Operand()});
    return statement.Append(Kind::kArriveAtMbarrier);
  }
  if (arrives) {
    statement.Take("noComplete");
    statement.AddSources(
        {statement.HasOperand() ? statement.Operand() : statement.symbols.Constant(1), zero});
    return statement.Append(Kind::kArriveAtMbarrier);
  }
  if (statement.Take("inval")) return statement.Append(Kind::kInvalidateMbarrier);
  statement.Require({"init"});
  statement.AddSources({statement.Operand()});
  statement.Append(Kind::kInitMbarrier);
}

void DecodeFence(Statement& statement) {
  if (statement.Take("proxy")) {
    statement.Require({"async"});
    statement.TakeSpace();
    return statement.Append(Kind::kFenceProxy);
  }
  statement.TakeOneOf({"sc", "gl", "mbarrier_init"});
  statement.TakeOrder(Order::kAcquireRelease);
  statement.Append(Kind::kFence);
}

// Launches run in order, so nothing waits for launch_dependents.
void DecodeGridDependency(Statement& statement) {
  if (statement.Take("wait")) return statement.Append(Kind::kAwaitLaunch);
  statement.Require({"launch_dependents"});
}

}  // namespace tenon::runner::ptx
