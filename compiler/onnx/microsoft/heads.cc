#include "compiler/onnx/microsoft/heads.h"

#include "base/status.h"
#include "compiler/onnx/microsoft/signature.h"

namespace tenon::onnx_import::microsoft {
Value SplitHeads(const Value& x, const Extent& heads) {
  if (x.rank() != 3 || heads == 0 || SurelyDiffer(x.extent(2) % heads, 0))
    return x.composer().Keep(InputError(x.expr()->type, " cannot be split into ", heads, " heads"));
  return x.Regroup(2, 1, {heads, x.extent(2) / heads}).MoveAxis(2, 1);
}

Value MergeHeads(const Value& x) {
  return x.MoveAxis(1, 2).Regroup(2, 2, {x.extent(1) * x.extent(3)});
}

Value Rotate(const Value& x, const Value& positions, const Value& cos_cache, const Value& sin_cache,
             bool is_interleaved) {
  const int64_t pairs = cos_cache.FixedExtent(1);
  const int64_t features = x.FixedExtent(3);
  if (pairs < 1 || 2 * pairs > features) {
    return x.composer().Keep(InputError(
        "its cos_cache has ", pairs, " angles in a row, and a head has ", features, " features"));
  }
  const auto look_up = [&](const Value& cache) {
    return cache.Apply("take", {positions}, {{"axis", 0}}).Unsqueeze(1).Promote();
  };
  const Value cos = look_up(cos_cache);
  const Value sin = look_up(Shaped(sin_cache, "sin_cache", cos_cache.shape()));
  const Value wide = x.Promote();
  const Value real = is_interleaved ? wide.Slice(3, 0, 2 * pairs, 2) : wide.Slice(3, 0, pairs);
  const Value imaginary =
      is_interleaved ? wide.Slice(3, 1, 2 * pairs, 2) : wide.Slice(3, pairs, 2 * pairs);
  Values parts = {real * cos - imaginary * sin, imaginary * cos + real * sin};
  if (is_interleaved) parts = {Stack(parts, 4).Regroup(3, 2, {2 * pairs})};
  if (2 * pairs < features) parts.push_back(wide.Slice(3, 2 * pairs, features));
  return Concatenate(parts, 3).Cast(x.dtype());
}

}  // namespace tenon::onnx_import::microsoft
