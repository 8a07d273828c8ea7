// The loops of recurrence.h:
//
//   parallel task                 a direction, and a few rows of the batch
//     for each step
//       sums = hidden * weights
//       for each row and unit:    gates, and from them the next state
//
// With plain weights a task has one row, and its inner loops are parallel too, so on a GPU it is a
// block. With packed ones the product is in tiles of registers, and the units are vectors.

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "compiler/ops/loop_writer.h"
#include "compiler/ops/recurrence.h"

namespace tenon::ops {
namespace {

using loop::Buffer;
using loop::Expr;
using Kind = Recurrence::Kind;

// With fewer, reading the weights takes longer than multiplying; more leave threads idle.
constexpr int64_t kTilesPerTask = 2;
// So many sums under way hide the latency of a multiply-add.
constexpr int64_t kIndependentSums = 8;
// A GPU's thread has the loads of so many terms of each gate under way.
constexpr int64_t kTermsPerRun = 8;
// Every GPU has this much shared memory for a block. Tasks that need more take turns at the parts
// of one array, which lies in global memory.
constexpr int64_t kBlockBytes = 32 << 10;
constexpr int64_t kWorkers = 128;

// One of `parts` runs that cover `count` positions, and differ in length by at most 1.
loop::Range EvenPart(LoopWriter& code, const Expr& count, const Expr& parts, const Expr& part) {
  const Expr start = code.Let("first", FloorDiv(count * part, parts));
  return {start, code.Let("count",
                          AsInt(parts) == 1 ? count : FloorDiv(count * (part + 1), parts) - start)};
}

class RecurrenceWriter {
 public:
  RecurrenceWriter(const graph::ComputeQuery& query, Buffer result)
      : attributes_(query.attributes),
        layer_(*Recurrence::Of(query.attributes)),
        inputs_(query.arguments[0]),
        weights_(query.arguments[1]),
        initial_(query.arguments[2]),
        lengths_(query.arguments[3]),
        vectors_(query.arguments[4]),
        result_(std::move(result)),
        wide_(query.dtype.is_half() ? kFloat32 : query.dtype),
        steps_(inputs_->shape[0]),
        batch_(inputs_->shape[1]),
        directions_(IntValue(inputs_->shape[2])),
        size_(IntValue(inputs_->shape[4])),
        is_packed_(attributes_.contains("lanes")),
        panel_width_(is_packed_ ? IntValue(weights_->shape.back()) : 1),
        gate_panels_((size_ + panel_width_ - 1) / panel_width_),
        most_rows_(std::clamp<int64_t>(AsInt(batch_).value_or(INT64_MAX), 1,
                                       is_packed_ ? kTilesPerTask * attributes_.Int("rows") : 1)) {}

  loop::Stmt Write() && {
    const Expr tasks = CeilDiv(batch_, most_rows_) * directions_;
    const int64_t own = most_rows_ * (2 * size_ + layer_.gates * gate_panels_ * panel_width_);
    if (is_packed_ || own * wide_.bytes() <= kBlockBytes) {
      code_.Parallel("task", tasks, [&](const Expr& task) {
        memory_ = code_.Array("memory", wide_, own);
        WriteTask(task, 0);
      });
    } else {
      const int64_t workers = std::clamp<int64_t>(AsInt(tasks).value_or(kWorkers), 1, kWorkers);
      memory_ = code_.Array("memory", wide_, workers * own);
      code_.Parallel("worker", workers, [&](const Expr& worker) {
        code_.For("round", CeilDiv(tasks - worker, workers),
                  [&](const Expr& round) { WriteTask(round * workers + worker, worker * own); });
      });
    }
    return std::move(code_).Finish();
  }

 private:
  // One element of a state.
  struct Unit {
    Expr row;  // Within the task.
    Expr sample;
    Expr column;
    Expr slot;  // From `hidden_` or `second_`.
  };
  using Activations = std::span<const Activation>;

  // The task has `memory_` from `start` on.
  void WriteTask(const Expr& task, const Expr& start) {
    direction_ = code_.Let("direction", FloorMod(task, directions_));
    const Expr group = FloorDiv(task, directions_);
    rows_ = most_rows_ == 1 ? loop::Range{group}
                            : EvenPart(code_, batch_, CeilDiv(batch_, most_rows_), group);
    sums_ = start;
    hidden_ = sums_ + most_rows_ * layer_.gates * gate_panels_ * panel_width_;
    second_ = hidden_ + most_rows_ * size_;
    const Expr states[] = {hidden_, second_};
    ForEachUnit([&](const Unit& unit) {
      for (int64_t i = 0; i < layer_.states; ++i)
        code_.Store(memory_, states[i] + unit.slot,
                    Wide(initial_({i, direction_, unit.sample, unit.column})));
    });
    code_.For("step", steps_, [&](const Expr& step) {
      const Expr goes_back = Ne(direction_, attributes_.Flag("reverse") ? 1 : 0);
      step_ = step;
      time_ = code_.Let("time", Select(goes_back, steps_ - 1 - step, step));
      WriteStep();
    });
    ForEachUnit([&](const Unit& unit) {
      for (int64_t i = 0; i < layer_.states; ++i)
        Output(steps_ + i, unit, At(memory_, states[i] + unit.slot));
    });
  }

  void WriteStep() {
    if (layer_.kind == Kind::kGru && layer_.vectors == 0) {
      Multiply(hidden_, 0, 2);
      Activate([&](const Unit& unit, Activations f) {
        code_.Store(memory_, second_ + unit.slot,
                    f[0](Clip(Gate(unit, 1))) * At(memory_, hidden_ + unit.slot));
      });
      Multiply(second_, 2, 1);
    } else {
      Multiply(hidden_, 0, layer_.gates);
    }
    Activate([&](const Unit& unit, Activations f) {
      const Expr is_live = Lt(time_, lengths_({unit.sample}));
      const Expr hidden =
          code_.Let("hidden", layer_.kind == Kind::kLstm  ? Lstm(unit, f, is_live)
                              : layer_.kind == Kind::kGru ? Gru(unit, f)
                                                          : f[0](Clip(Gate(unit, 0))));
      code_.Store(memory_, hidden_ + unit.slot,
                  Select(is_live, hidden, At(memory_, hidden_ + unit.slot)));
      Output(time_, unit, Select(is_live, hidden, Like(hidden, 0)));
    });
  }

  Expr Gru(const Unit& unit, Activations f) {
    const Expr update = code_.Let("update", f[0](Clip(Gate(unit, 0))));
    const Expr candidate =
        layer_.vectors == 0
            ? Gate(unit, 2)
            : Input(unit, 2) + f[0](Clip(Gate(unit, 1))) * (Sum(unit, 2) + Vector(unit, 0));
    return (Like(update, 1) - update) * f[1](Clip(candidate)) +
           update * At(memory_, hidden_ + unit.slot);
  }

  // It also stores the cell.
  Expr Lstm(const Unit& unit, Activations f, const Expr& is_live) {
    const auto gate = [&](int64_t index, const Expr& cell) {
      const Expr plain = Gate(unit, index);
      return f[0](Clip(layer_.vectors > 0 ? plain + Vector(unit, index) * cell : plain));
    };
    const Expr before = code_.Let("before", At(memory_, second_ + unit.slot));
    const Expr input = code_.Let("input", gate(0, before));
    const Expr forget = attributes_.Flag("input_forget") ? Like(input, 1) - input : gate(2, before);
    const Expr cell = code_.Let("cell", forget * before + input * f[1](Clip(Gate(unit, 3))));
    code_.Store(memory_, second_ + unit.slot, Select(is_live, cell, before));
    return gate(1, cell) * f[2](cell);
  }

  Expr Wide(const Expr& value) const { return Cast(wide_, value); }
  Expr Clip(const Expr& x) const {
    const double limit = attributes_.Real("clip");
    return limit >= 0 ? Min(Max(x, Like(x, -limit)), Like(x, limit)) : x;
  }
  Expr Input(const Unit& unit, int64_t gate) const {
    return Wide(inputs_({time_, unit.sample, direction_, gate, unit.column}));
  }
  Expr Vector(const Unit& unit, int64_t index) const {
    return Wide(vectors_({direction_, index, unit.column}));
  }
  // Panels count through the gates.
  Expr SumsAt(const Expr& row, const Expr& panel) const {
    return (row * (layer_.gates * gate_panels_) + panel) * panel_width_;
  }
  Expr Sum(const Unit& unit, int64_t gate) const {
    return At(memory_, sums_ + SumsAt(unit.row, gate * gate_panels_) + unit.column);
  }
  Expr Gate(const Unit& unit, int64_t gate) const { return Input(unit, gate) + Sum(unit, gate); }

  void Output(const Expr& time, const Unit& unit, const Expr& value) {
    code_.Store(result_, FlatIndex({time, direction_, unit.sample, unit.column}, result_->shape),
                Cast(result_->dtype, value));
  }

  void ForEachUnit(absl::FunctionRef<void(const Unit&)> body) {
    const auto at = [&](const Expr& row, const Expr& column) {
      body({row, rows_.start + row, column, row * size_ + column});
    };
    if (!is_packed_) return code_.Parallel("unit", size_, [&](const Expr& unit) { at(0, unit); });
    code_.For("row", rows_.extent, [&](const Expr& row) {
      code_.Vectors("unit", size_, [&](const Expr& unit) { at(row, unit); });
    });
  }

  // The same, with the activations of the task's direction.
  void Activate(absl::FunctionRef<void(const Unit&, Activations)> body) {
    const Activations all = layer_.activations;
    const auto with = [&](Activations own) {
      ForEachUnit([&](const Unit& unit) { body(unit, own); });
    };
    if (std::ssize(all) == layer_.functions) return with(all);
    code_.If(Eq(direction_, 0), [&] { with(all); }, [&] { with(all.subspan(layer_.functions)); });
  }

  // Fills the sums of some gates.
  void Multiply(const Expr& state, int64_t first_gate, int64_t gates) {
    if (is_packed_) return MultiplyInTiles(state, first_gate * gate_panels_, gates * gate_panels_);
    code_.Parallel("unit", size_, [&](const Expr& unit) {
      std::vector<Cell> sums;
      while (std::ssize(sums) < gates) sums.push_back(code_.Local("sum", loop::Constant(wide_, 0)));
      const auto add_terms = [&](const Expr& first, int64_t count) {
        for (int64_t k = 0; k < count; ++k) {
          for (int64_t i = 0; i < gates; ++i) {
            const Expr weight = Wide(weights_({direction_, first_gate + i, first + k, unit}));
            code_.Set(sums[i], Fma(At(memory_, state + first + k), weight, *sums[i]));
          }
        }
      };
      code_.For("run", size_ / kTermsPerRun,
                [&](const Expr& run) { add_terms(run * kTermsPerRun, kTermsPerRun); });
      add_terms(size_ - size_ % kTermsPerRun, size_ % kTermsPerRun);
      for (int64_t i = 0; i < gates; ++i)
        code_.Store(memory_, sums_ + SumsAt(0, (first_gate + i) * size_) + unit, *sums[i]);
    });
  }

  // How many panels a tile of so many rows spans.
  int64_t PanelsOfTile(int64_t rows) const {
    const int64_t vectors = panel_width_ / attributes_.Int("lanes");
    return std::max<int64_t>(kIndependentSums / (vectors * rows), 1);
  }

  // A bundle of panels stays in the cache while each tile of rows meets it. Odd steps take the
  // bundles backward, and so start with those that the cache still has.
  void MultiplyInTiles(const Expr& state, int64_t first_panel, int64_t panels) {
    const int64_t tile_rows = std::min(attributes_.Int("rows"), most_rows_);
    const int64_t bundle_panels = PanelsOfTile(1);
    const int64_t bundles = (panels + bundle_panels - 1) / bundle_panels;
    const Expr tiles = most_rows_ == tile_rows ? 1 : CeilDiv(rows_.extent, tile_rows);
    code_.For("bundle", bundles, [&](const Expr& turn) {
      const Expr bundle = Select(Eq(FloorMod(step_, 2), 0), turn, bundles - 1 - turn);
      const Expr first = code_.Let("panel", bundle * bundle_panels);
      code_.For("tile", tiles, [&](const Expr& tile) {
        const loop::Range own = EvenPart(code_, rows_.extent, tiles, tile);
        for (int64_t rows = 1; rows <= tile_rows; ++rows) {
          if (AsInt(own.extent).value_or(rows) != rows) continue;
          const int64_t span = PanelsOfTile(rows);
          code_.If(Eq(own.extent, rows), [&] {
            code_.For(
                "part", CeilDiv(Min(panels - first, bundle_panels), span), [&](const Expr& part) {
                  // A tile that reaches past the last panel computes that one again.
                  loop::Exprs spanned;
                  for (int64_t i = 0; i < span; ++i)
                    spanned.push_back(
                        code_.Let("panel", Min(first + part * span + i, panels - 1) + first_panel));
                  MultiplyTile(state, own.start, rows, spanned);
                });
          });
        }
      });
    });
  }

  void MultiplyTile(const Expr& state, const Expr& first_row, int64_t rows,
                    const loop::Exprs& panels) {
    const int64_t lanes = attributes_.Int("lanes");
    const Buffer tile = code_.Array("tile", wide_, rows * std::ssize(panels) * panel_width_);
    // Gets a row, a panel, a column of that, and a position in the tile.
    const auto for_each =
        [&](absl::FunctionRef<void(const Expr&, const Expr&, const Expr&, const Expr&)> body) {
          int64_t position = 0;
          for (int64_t row = 0; row < rows; ++row) {
            for (const Expr& panel : panels) {
              for (int64_t column = 0; column < panel_width_; column += lanes, position += lanes) {
                code_.Lanes(lanes, [&](const Expr& lane) {
                  body(first_row + row, panel, lane + column, lane + position);
                });
              }
            }
          }
        };
    for_each([&](const Expr&, const Expr&, const Expr&, const Expr& position) {
      code_.Store(tile, position, loop::Constant(wide_, 0));
    });
    code_.For("k", size_, [&](const Expr& k) {
      for_each([&](const Expr& row, const Expr& panel, const Expr& column, const Expr& position) {
        const Expr start = (direction_ * (layer_.gates * gate_panels_) + panel) * size_ + k;
        const Expr weight = Wide(weights_({start * panel_width_ + column}));
        code_.Store(tile, position,
                    Fma(At(memory_, state + row * size_ + k), weight, At(tile, position)));
      });
    });
    for_each([&](const Expr& row, const Expr& panel, const Expr& column, const Expr& position) {
      code_.Store(memory_, sums_ + SumsAt(row, panel) + column, At(tile, position));
    });
  }

  const graph::Attributes& attributes_;
  const Recurrence layer_;
  const te::Tensor inputs_;
  const te::Tensor weights_;
  const te::Tensor initial_;
  const te::Tensor lengths_;
  const te::Tensor vectors_;
  const Buffer result_;
  const DType wide_;
  const Expr steps_;
  const Expr batch_;
  const int64_t directions_;
  const int64_t size_;
  const bool is_packed_;
  const int64_t panel_width_;
  const int64_t gate_panels_;
  const int64_t most_rows_;  // Of a task.

  LoopWriter code_;
  // Of the task and the step that are being written.
  Expr direction_;
  loop::Range rows_;
  Expr step_;
  Expr time_;
  Buffer memory_;
  // Positions in that.
  Expr hidden_;
  Expr second_;  // An LSTM's cell, or a GRU's hidden state once it is reset.
  Expr sums_;
};

}  // namespace

loop::Stmt RecurrenceLoops(const graph::ComputeQuery& query, const Buffer& result) {
  return RecurrenceWriter(query, result).Write();
}

}  // namespace tenon::ops
