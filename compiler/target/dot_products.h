// The extensions that multiply bytes or bfloat16 faster than plain vectors do. A target's
// -dot-products lists those that its kernels may use, beside those of its processor. An artifact
// requires one only if it uses it, so that other models still run on every machine of a level.

#ifndef TENON_COMPILER_TARGET_DOT_PRODUCTS_H_
#define TENON_COMPILER_TARGET_DOT_PRODUCTS_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

inline constexpr char kDotProductsOption[] = "dot-products";
inline constexpr std::string_view kDotProductFeatures[] = {"avx512vnni", "avxvnni", "avx512bf16",
                                                           "dotprod"};

// Those that a processor with these features gains by. vdpbf16ps doubles the peak of AMD's, which
// alone have SSE4a, and halves that of Intel's.
inline std::vector<std::string> FastDotProducts(const std::vector<std::string>& features) {
  const auto has = [&](std::string_view name) { return std::ranges::count(features, name) > 0; };
  std::vector<std::string> fast;
  for (const std::string_view name : kDotProductFeatures) {
    if (has(name) && (name != "avx512bf16" || has("sse4a"))) fast.emplace_back(name);
  }
  return fast;
}

}  // namespace tenon

#endif  // TENON_COMPILER_TARGET_DOT_PRODUCTS_H_
