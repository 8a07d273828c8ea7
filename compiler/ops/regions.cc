// roi_align: each region of an image is cut into bins, and each bin is pooled from a grid of
// bilinear samples. Images are channels-last, so a sample is a few whole vectors.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "base/status.h"
#include "compiler/ops/loop_writer.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Buffer;
using loop::Expr;
using loop::Intrinsic;
using loop::kIndex;

// Of samples along one side of a bin, so that their product cannot overflow.
constexpr int64_t kMaxGrid = int64_t{1} << 30;
constexpr int64_t kMaxSamplingRatio = 1024;
// The channels that are pooled together.
constexpr int64_t kMaxBand = 256;

// images[N, H, W, C], corners[R, 4] and image_indices[R] give [R, bins high, bins wide, C].
absl::StatusOr<SymbolicType> InferRoiAlign(const TypeQuery& query) {
  const SymbolicType& images = query.arguments[0];
  const SymbolicType& corners = query.arguments[1];
  const SymbolicType& indices = query.arguments[2];
  const Ints& bins = query.attributes.List("pooled_size");
  const std::string& mode = query.attributes.Text("mode");
  const int64_t ratio = query.attributes.Int("sampling_ratio");
  TENON_RETURN_IF_ERROR(RequireOneDType({images, corners}));
  if (!images.dtype.is_float() || images.rank() != 4)
    return InputError("its images must have four axes, and floating-point elements");
  if (!indices.dtype.is_integer()) return InputError("its indices must be integers");
  if (bins.size() != 2 || std::ranges::min(bins) < 1)
    return InputError("its pooled_size must be two numbers from 1");
  if (mode != "avg" && mode != "max") return InputError("its mode must be avg or max");
  if (ratio < 0 || ratio > kMaxSamplingRatio)
    return InputError("its sampling_ratio must be from 0 to ", kMaxSamplingRatio);
  const Expr fits = corners.rank() == 2 && indices.rank() == 1
                        ? And(Same(corners.shape[0], indices.shape[0]), Same(corners.shape[1], 4))
                        : loop::Bool(false);
  TENON_RETURN_IF_ERROR(query.Require(fits, "each region needs four coordinates and one index"));
  TENON_RETURN_IF_ERROR(query.Require(
      Or(Eq(corners.shape[0], 0), Lt(0, images.shape[0] * images.shape[1] * images.shape[2])),
      "an empty image has no region"));
  return SymbolicType{images.dtype, {corners.shape[0], bins[0], bins[1], images.shape[3]}};
}

// The two pixels, along one axis, that a sample lies between.
struct Neighbours {
  Expr is_inside;  // If not, the sample is 0.
  Expr pixels[2];
  Expr weights[2];
};

// The samples of one bin along one axis.
class Samples {
 public:
  // `axis` is 0 for rows and 1 for columns.
  Samples(const ComputeQuery& query, const Expr& region, int64_t axis, const Expr& bin,
          LoopWriter& code)
      : code_(code), extent_(query.arguments[0]->shape[1 + axis]) {
    const DType real = query.dtype.is_half() ? kFloat32 : query.dtype;
    const auto number = [&](double value) { return loop::Constant(real, value); };
    const bool is_centred = query.attributes.Flag("half_pixel");
    const auto corner = [&](int64_t column) {
      return Cast(real, query.arguments[1]({region, column})) *
                 number(query.attributes.Real("spatial_scale")) -
             number(is_centred ? 0.5 : 0);
    };
    const Expr low = code.Let("low", corner(1 - axis));
    const Expr size = corner(3 - axis) - low;
    size_ = code.Let(
        "size", (is_centred ? size : Max(size, number(1))) / Cast(real, query.shape[1 + axis]));
    start_ = code.Let("start", low + Cast(real, bin) * size_);
    grid_ = count_ = query.attributes.Int("sampling_ratio");
    if (AsInt(grid_) != 0) return;

    const auto within = [](const Expr& x, const Expr& most) {
      return Min(Max(Cast(kIndex, x), 0), most);
    };
    grid_ = code.Let("grid", within(Call(Intrinsic::kCeil, {size_}), kMaxGrid));
    // However large the region, only those samples are visited that may lie on the image. They are
    // more than half a pixel apart.
    first_ = code.Let("first", within((number(-2) - start_) * Cast(real, grid_) / size_, grid_));
    count_ = code.Let("count", Min(grid_ - first_, extent_ * 2 + 8));
  }

  const Expr& grid() const { return grid_; }

  void ForEach(absl::FunctionRef<void(const Neighbours&)> body) const {
    code_.For("sample", count_, [&](const Expr& sample) {
      const DType real = size_->dtype;
      const Expr place =
          code_.Let("place", start_ + (Cast(real, first_ + sample) + Like(size_, 0.5)) * size_ /
                                          Cast(real, grid_));
      const Expr clamped = Select(Lt(place, Like(place, 0)), Like(place, 0), place);
      const Expr low = code_.Let("low", Min(Max(Cast(kIndex, clamped), 0), extent_ - 1));
      const Expr share = code_.Let(
          "share", Select(Lt(low, extent_ - 1), clamped - Cast(real, low), Like(place, 0)));
      body({And(Le(Like(place, -1), place), Le(place, Cast(real, extent_))),
            {low, Min(low + 1, extent_ - 1)},
            {Like(share, 1) - share, share}});
    });
  }

 private:
  LoopWriter& code_;
  Expr extent_;
  Expr start_;
  Expr size_;
  Expr grid_;
  Expr first_ = 0;
  Expr count_;
};

loop::Stmt RoiAlign(const ComputeQuery& query, const Buffer& result) {
  const te::Tensor& images = query.arguments[0];
  const Expr& channels = images->shape[3];
  const DType real = query.dtype.is_half() ? kFloat32 : query.dtype;
  const bool is_max = query.attributes.Text("mode") == "max";
  const int64_t band_size = std::clamp<int64_t>(AsInt(channels).value_or(kMaxBand), 1, kMaxBand);
  const loop::Exprs tasks = {query.shape[0], query.shape[1], query.shape[2],
                             CeilDiv(channels, band_size)};
  LoopWriter code;
  code.Parallel("task", Product(tasks), [&](const Expr& task) {
    const loop::Exprs index = Unflatten(task, tasks);
    const Expr region = code.Let("region", index[0]);
    const Expr image = code.Let(
        "image", CheckedIndex(query.arguments[2]({region}), images->shape[0], query.check));
    const Samples rows(query, region, 0, index[1], code);
    const Samples columns(query, region, 1, index[2], code);
    const Expr first = code.Let("first", index[3] * band_size);
    const Expr width = AsInt(tasks[3]) == 1 ? channels : Min(channels - first, band_size);
    const Buffer pooled = code.Array("pooled", real, band_size);
    code.Vectors("c", width, [&](const Expr& c) {
      code.Store(pooled, c, is_max ? loop::Lowest(real) : loop::Constant(real, 0));
    });
    const Cell inside = code.Local("inside", 0);
    const auto pool = [&](const Expr& a, const Expr& b) { return is_max ? Max(a, b) : a + b; };

    rows.ForEach([&](const Neighbours& y) {
      columns.ForEach([&](const Neighbours& x) {
        code.If(And(y.is_inside, x.is_inside), [&] {
          loop::Exprs starts;
          loop::Exprs weights;
          for (int corner = 0; corner < 4; ++corner) {
            starts.push_back(code.Let(
                "pixel", FlatIndex({image, y.pixels[corner / 2], x.pixels[corner % 2], first},
                                   images->shape)));
            weights.push_back(code.Let("weight", y.weights[corner / 2] * x.weights[corner % 2]));
          }
          code.Vectors("c", width, [&](const Expr& c) {
            const auto term = [&](int corner) {
              return weights[corner] * Cast(real, images({starts[corner] + c}));
            };
            code.Store(pooled, c,
                       pool(At(pooled, c), pool(pool(pool(term(0), term(1)), term(2)), term(3))));
          });
          code.Set(inside, *inside + 1);
        });
      });
    });

    const Expr samples = Max(rows.grid() * columns.grid(), 1);
    const Expr least = code.Let(
        "least", Select(Eq(*inside, samples), loop::Lowest(real), loop::Constant(real, 0)));
    const Expr share = code.Let("share", loop::Constant(real, 1) / Cast(real, samples));
    const Expr start = code.Let("start", FloorDiv(task, tasks[3]) * channels + first);
    code.Vectors("c", width, [&](const Expr& c) {
      code.Store(result, start + c,
                 Cast(query.dtype, is_max ? Max(At(pooled, c), least) : At(pooled, c) * share));
    });
  });
  return std::move(code).Finish();
}

}  // namespace

std::vector<graph::Op> RegionOps() {
  return {{
      .name = "roi_align",
      .arity = 3,
      .fusion = graph::Fusion::kOpaque,
      .attributes = {{"pooled_size", Ints(), true},
                     {"spatial_scale", 1.0},
                     {"sampling_ratio", 0},
                     {"mode", "avg"},
                     {"half_pixel", true}},
      .infer = InferRoiAlign,
      .loops = RoiAlign,
  }};
}

}  // namespace tenon::ops
