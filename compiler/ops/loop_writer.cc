#include "compiler/ops/loop_writer.h"

#include <algorithm>
#include <utility>

namespace tenon::ops {

using loop::Expr;
using loop::LoopKind;
using loop::Stmt;

Expr LoopWriter::Let(std::string name, const Expr& value) {
  if (value->operands.empty() && value->kind != loop::ExprKind::kLoad) return value;
  Expr variable = loop::Variable(std::move(name), value->dtype);
  steps_.push_back({.around = [variable, value](Stmt rest) {
    return loop::Let(variable, value, std::move(rest));
  }});
  return variable;
}

Cell LoopWriter::Local(std::string name, const Expr& initial) {
  Cell cell{Array(std::move(name), initial->dtype, 1)};
  Set(cell, initial);
  return cell;
}

loop::Buffer LoopWriter::Array(std::string name, DType dtype, const Expr& count) {
  loop::Buffer buffer = loop::MakeBuffer(std::move(name), dtype, {count});
  steps_.push_back({.around = [buffer](Stmt rest) { return Allocate(buffer, std::move(rest)); }});
  return buffer;
}

void LoopWriter::Store(const loop::Buffer& buffer, const Expr& position, const Expr& value) {
  Add(loop::Store(buffer, {position}, value));
}

void LoopWriter::Add(Stmt statement) { steps_.push_back({std::move(statement)}); }

void LoopWriter::For(std::string name, const Expr& extent, Body body) {
  Loop(std::move(name), extent, LoopKind::kSerial, body);
}

void LoopWriter::Unrolled(std::string name, int64_t count, Body body) {
  Loop(std::move(name), count, LoopKind::kUnrolled, body);
}

void LoopWriter::Parallel(std::string name, const Expr& extent, Body body) {
  Loop(std::move(name), extent, LoopKind::kParallel, body);
}

void LoopWriter::Lanes(int64_t count, Body body) {
  Loop("lane", count, count > 1 ? LoopKind::kVectorized : LoopKind::kSerial, body);
}

void LoopWriter::Vectors(std::string name, const Expr& extent, Body body) {
  const Expr count = Let("count", Max(extent, 0));
  const Expr vectors = FloorDiv(count, kLanes);
  For(name, vectors, [&](const Expr& vector) {
    Lanes(kLanes, [&](const Expr& lane) { body(vector * kLanes + lane); });
  });
  For(std::move(name), FloorMod(count, kLanes),
      [&](const Expr& rest) { body(vectors * kLanes + rest); });
}

Expr LoopWriter::Fold(const loop::Buffer& array,
                      absl::FunctionRef<Expr(const Expr&, const Expr&)> combine) {
  for (int64_t half = IntValue(array->shape[0]) / 2; half > 0; half /= 2) {
    Lanes(half, [&](const Expr& lane) {
      Store(array, lane, combine(At(array, lane), At(array, lane + half)));
    });
  }
  return Let("folded", At(array, 0));
}

Expr LoopWriter::Any(int64_t count, DType flag, absl::FunctionRef<Expr(const Expr&)> holds) {
  const loop::Buffer flags = Array("flags", flag, kLanes);
  const auto flag_of = [&](const Expr& index) {
    return Select(holds(index), loop::IntConstant(flag, -1), loop::IntConstant(flag, 0));
  };
  Lanes(kLanes, [&](const Expr& lane) { Store(flags, lane, flag_of(lane)); });
  Unrolled("vector", count / kLanes - 1, [&](const Expr& vector) {
    Lanes(kLanes, [&](const Expr& lane) {
      Store(flags, lane, Or(At(flags, lane), flag_of((vector + 1) * kLanes + lane)));
    });
  });
  return Let("any", Ne(Fold(flags, loop::Or), loop::IntConstant(flag, 0)));
}

void LoopWriter::If(const Expr& condition, Block then) {
  If(condition, then, [] {});
}

void LoopWriter::If(const Expr& condition, Block then, Block otherwise) {
  Stmt taken = Nested(then);
  Add(loop::If(condition, std::move(taken), Nested(otherwise)));
}

void LoopWriter::Loop(std::string name, const Expr& extent, LoopKind kind, Body body) {
  if (AsInt(extent).value_or(1) < 1) return;
  const Expr index = loop::Variable(std::move(name));
  Add(loop::For(index, extent, kind, Nested([&] { body(index); })));
}

Stmt LoopWriter::Nested(Block block) {
  const size_t first = steps_.size();
  block();
  return Close(first);
}

Stmt LoopWriter::Close(size_t first) {
  Stmt rest = loop::Seq({});
  for (; steps_.size() > first; steps_.pop_back()) {
    const Step& step = steps_.back();
    if (!step.around) {
      rest = loop::Seq({step.statement, rest});
    } else if (!IsEmpty(rest)) {
      rest = step.around(rest);
    }
  }
  return rest;
}

Lines::Lines(const loop::Exprs& shape, int64_t axis)
    : outer(loop::Product({shape.begin(), shape.begin() + axis})),
      length(shape[axis]),
      inner(loop::Product({shape.begin() + axis + 1, shape.end()})) {}

}  // namespace tenon::ops
