#include "compiler/loop/stmt.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/cord.h"
#include "base/status.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

constexpr std::string_view kOriginPayload = "tenon/origin";

Stmt Make(StmtNode node) { return std::make_shared<StmtNode>(std::move(node)); }

}  // namespace

Exprs StmtNode::indices() const {
  return {operands.begin(), operands.end() - (kind == StmtKind::kStore ? 1 : 0)};
}

Stmt For(Expr variable, Expr extent, LoopKind kind, Stmt body, std::string thread) {
  if (AsInt(extent) == 0 || IsEmpty(body)) return Seq({});
  return Make({.kind = StmtKind::kFor,
               .operands = {std::move(extent)},
               .children = {std::move(body)},
               .variable = std::move(variable),
               .loop_kind = kind,
               .name = std::move(thread)});
}

Stmt For(Expr variable, const Range& range, LoopKind kind, Stmt body, std::string thread) {
  if (AsInt(range.start) == 0) return For(variable, range.extent, kind, body, std::move(thread));
  // The body may overwrite what the start loads.
  const Expr start = Loads(range.start) ? Variable("start") : range.start;
  body =
      RewriteExprs(body, [&](const Expr& expr) { return expr.Is(variable) ? start + expr : expr; });
  const Stmt loop = For(variable, range.extent, kind, body, std::move(thread));
  return start.Is(range.start) ? loop : Let(start, range.start, loop);
}

Stmt Let(Expr variable, Expr value, Stmt body) {
  CHECK_EQ(variable->dtype, value->dtype);
  return Make({.kind = StmtKind::kLet,
               .operands = {std::move(value)},
               .children = {std::move(body)},
               .variable = std::move(variable)});
}

Stmt Allocate(Buffer buffer, Stmt body, Expr condition, Annotations annotations) {
  return Make({.kind = StmtKind::kAllocate,
               .operands = {std::move(condition)},
               .children = {std::move(body)},
               .buffer = std::move(buffer),
               .annotations = std::move(annotations)});
}

Stmt Realize(Buffer buffer, const std::vector<Range>& ranges, Expr condition, Stmt body) {
  CHECK_EQ(ranges.size(), buffer->shape.size());
  Exprs operands = {std::move(condition)};
  for (const auto& [start, extent] : ranges) operands.insert(operands.end(), {start, extent});
  return Make({.kind = StmtKind::kRealize,
               .operands = std::move(operands),
               .children = {std::move(body)},
               .buffer = std::move(buffer)});
}

Stmt If(Expr condition, Stmt then, Stmt otherwise) {
  CHECK_EQ(condition->dtype.element(), kBool);
  if (otherwise == nullptr) otherwise = Seq({});
  if (const auto known = AsInt(condition)) return *known != 0 ? then : otherwise;
  return Make({.kind = StmtKind::kIf,
               .operands = {std::move(condition)},
               .children = {std::move(then), std::move(otherwise)}});
}

Stmt Store(Buffer buffer, Exprs indices, Expr value) {
  CHECK_EQ(buffer->dtype, value->dtype.element());
  indices.push_back(std::move(value));
  return Make(
      {.kind = StmtKind::kStore, .operands = std::move(indices), .buffer = std::move(buffer)});
}

Stmt Prefetch(Buffer buffer, Exprs indices) {
  return Make(
      {.kind = StmtKind::kPrefetch, .operands = std::move(indices), .buffer = std::move(buffer)});
}

Stmt Attribute(Expr subject, std::string key, Expr value, Stmt body) {
  return Make({.kind = StmtKind::kAttribute,
               .operands = {std::move(subject), std::move(value)},
               .children = {std::move(body)},
               .name = std::move(key)});
}

Stmt Evaluate(Expr value) {
  return Make({.kind = StmtKind::kEvaluate, .operands = {std::move(value)}});
}

Stmt Seq(const Stmts& statements) {
  Stmts merged;
  for (const Stmt& statement : statements) {
    if (statement == nullptr) continue;
    if (statement->kind == StmtKind::kSeq) {
      merged.insert(merged.end(), statement->children.begin(), statement->children.end());
    } else {
      merged.push_back(statement);
    }
  }
  if (merged.size() == 1) return merged[0];
  return Make({.kind = StmtKind::kSeq, .children = std::move(merged)});
}

Stmt For(std::string name, Expr extent, LoopKind kind, absl::FunctionRef<Stmt(const Expr&)> body) {
  const Expr variable = Variable(std::move(name));
  return For(variable, std::move(extent), kind, body(variable));
}

Stmt Let(std::string name, Expr value, absl::FunctionRef<Stmt(const Expr&)> body) {
  const Expr variable = Variable(std::move(name), value->dtype);
  return Let(variable, std::move(value), body(variable));
}

Stmt Define(const std::vector<Definition>& definitions, Stmt body) {
  for (const auto& [variable, value] : std::views::reverse(definitions)) {
    body = Let(variable, value, body);
  }
  return body;
}

Stmt WithParts(const Stmt& original, Exprs operands, Stmts children) {
  if (std::ranges::equal(operands, original->operands, &Expr::Is) &&
      children == original->children) {
    return original;
  }
  switch (original->kind) {
    case StmtKind::kFor:
      return For(original->variable, operands[0], original->loop_kind, children[0], original->name);
    case StmtKind::kIf:
      return If(operands[0], children[0], children[1]);
    case StmtKind::kSeq:
      return Seq(children);
    case StmtKind::kLet:
    case StmtKind::kAllocate:
    case StmtKind::kStore:
    case StmtKind::kPrefetch:
    case StmtKind::kBlock:
    case StmtKind::kRealize:
    case StmtKind::kAttribute:
    case StmtKind::kEvaluate:
      break;
  }
  StmtNode node = *original;
  node.operands = std::move(operands);
  node.children = std::move(children);
  return Make(std::move(node));
}

bool IsEmpty(const Stmt& statement) {
  return statement->kind == StmtKind::kSeq && statement->children.empty();
}

bool IsThreadAxis(std::string_view name) {
  if (name == "vthread") return true;
  if (!name.ends_with(".x") && !name.ends_with(".y") && !name.ends_with(".z")) return false;
  name.remove_suffix(2);
  return name == "blockIdx" || name == "threadIdx" || name == "vthread";
}

bool TakesExtents(const std::vector<Buffer>& parameters) {
  return std::ranges::any_of(parameters, [](const Buffer& each) { return !IsStatic(each->shape); });
}

absl::Status Blame(std::string_view origin, const absl::Status& status) {
  if (origin.empty()) return status;
  absl::Status blamed = Annotate(status, absl::StrCat(origin, ": error"));
  blamed.SetPayload(kOriginPayload, absl::Cord(origin));
  return blamed;
}

std::string BlamedOrigin(const absl::Status& status) {
  return std::string(status.GetPayload(kOriginPayload).value_or(absl::Cord()));
}

}  // namespace tenon::loop
