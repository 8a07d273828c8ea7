#include "client/cli/sweep.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tenon::cli {
namespace {

constexpr size_t kMostVariants = 1000;

// `apply` gives a request one of the values, and returns its words for Variant::settings.
template <typename Value, typename Apply>
absl::Status Multiply(std::vector<Variant>& variants, const std::vector<Value>& values,
                      Apply apply) {
  if (values.empty()) return absl::OkStatus();
  if (variants.size() * values.size() > kMostVariants)
    return InputError("a sweep has at most ", kMostVariants, " combinations");
  for (const Variant& variant : std::exchange(variants, {})) {
    for (const Value& value : values) {
      Variant& next = variants.emplace_back(variant);
      const std::string words = apply(value, next.request);
      absl::StrAppend(&next.settings, next.settings.empty() ? "" : ", ", words);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Variant>> Sweep::Variants(const JobRequest& request) const {
  std::vector<Variant> variants = {{request}};
  TENON_RETURN_IF_ERROR(Multiply(variants, targets, [](const std::string& target, JobRequest& own) {
    own.compile.targets = {target};
    return "";
  }));
  TENON_RETURN_IF_ERROR(Multiply(variants, threads, [](uint32_t count, JobRequest& own) {
    own.threads = count;
    return absl::StrCat("threads=", count);
  }));
  for (const auto& [name, sizes] : dimensions) {
    TENON_RETURN_IF_ERROR(Multiply(variants, sizes, [&](const SizeOrRange& size, JobRequest& own) {
      AddDimension(name, size, own.compile);
      return absl::StrCat(name, "=", ToText(size));
    }));
  }
  TENON_RETURN_IF_ERROR(
      Multiply(variants, precisions, [](const std::string& name, JobRequest& own) {
        own.compile.precision = name == "float32" ? "" : name;
        return name;
      }));
  for (Variant& variant : variants) variant.target = NameOfTargets(variant.request.compile.targets);
  return variants;
}

std::string NameOfTargets(const std::vector<std::string>& targets) {
  return targets.empty() ? "llvm" : absl::StrJoin(targets, ", ");
}

std::string ToText(const SizeOrRange& size) {
  const auto* range = std::get_if<SizeRange>(&size);
  return range != nullptr ? absl::StrCat(range->least, "..", range->most)
                          : absl::StrCat(std::get<int64_t>(size));
}

}  // namespace tenon::cli
