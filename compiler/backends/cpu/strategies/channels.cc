#include "compiler/backends/cpu/strategies/channels.h"

#include <utility>

#include "compiler/backends/cpu/strategies/blocking.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Stmt;

int64_t LanesOf(DType dtype) { return kCacheLineBytes / dtype.bytes(); }

}  // namespace

Stmt ForEachLine(const Expr& channels, DType dtype, absl::FunctionRef<Stmt(const Channels&)> body) {
  const int64_t lanes = LanesOf(dtype);
  const int64_t whole = loop::IntValue(channels) / lanes;
  const int64_t rest = loop::IntValue(channels) % lanes;
  return loop::Seq({loop::For("channels", whole, loop::LoopKind::kSerial,
                              [&](const Expr& line) { return body({line * lanes, lanes}); }),
                    rest > 0 ? body({whole * lanes, rest}) : nullptr});
}

LaneReduction::LaneReduction(std::string name, DType dtype, Combine combine)
    : partials_(loop::MakeBuffer(std::move(name), dtype, {LanesOf(dtype)})), combine_(combine) {}

LaneReduction LaneReduction::Sum(std::string name, DType dtype) {
  return {std::move(name), dtype, loop::operator+ };
}

LaneReduction LaneReduction::Largest(std::string name, DType dtype) {
  return {std::move(name), dtype, Larger};
}

Stmt LaneReduction::Around(const Stmt& body) const {
  const Stmt clear = Channels{0, LanesOf(partials_->dtype)}.ForEach([&](const Expr& lane) {
    return Store(partials_, {lane}, loop::Constant(partials_->dtype, 0));
  });
  return Allocate(partials_, loop::Seq({clear, body}));
}

Stmt LaneReduction::Add(const Expr& lane, const Expr& term) const {
  return Store(partials_, {lane}, combine_(At(lane), term));
}

Stmt LaneReduction::Fold() const {
  loop::Stmts steps;
  for (int64_t half = LanesOf(partials_->dtype) / 2; half > 0; half /= 2) {
    steps.push_back(
        Channels{0, half}.ForEach([&](const Expr& lane) { return Add(lane, At(lane + half)); }));
  }
  return Seq(steps);
}

}  // namespace tenon::backends
