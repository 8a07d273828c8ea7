#include "compiler/graph/inputs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tenon::graph {
namespace {

using Dimensions = std::map<std::string, int64_t>;
// For each name, the sizes of the axes that have it.
using Sizes = std::map<std::string, std::set<int64_t>>;

std::string DimensionName(const DeclaredInput& input, size_t axis) {
  return axis < input.dimension_names.size() ? input.dimension_names[axis] : "";
}

// "float32[batch, 3, ?]".
std::string DeclaredText(const DeclaredInput& input) {
  if (!input.shape) return absl::StrCat(input.dtype, "[...]");
  std::vector<std::string> extents;
  for (const int64_t extent : *input.shape) {
    const std::string name = DimensionName(input, extents.size());
    const std::string open = name.empty() ? "?" : name;
    extents.push_back(extent == kOpenExtent ? open : absl::StrCat(extent));
  }
  return absl::StrCat(input.dtype, "[", absl::StrJoin(extents, ", "), "]");
}

std::string NamesOf(const std::vector<DeclaredInput>& declared) {
  std::vector<std::string> names;
  for (const DeclaredInput& input : declared) {
    if (!input.has_default) names.push_back(absl::StrCat("\"", input.name, "\""));
  }
  return names.empty() ? "none" : absl::StrJoin(names, ", ");
}

// For each declared input, all that the job says about it.
absl::StatusOr<std::vector<std::vector<const GivenInput*>>> MatchInputs(
    const std::vector<DeclaredInput>& declared, const std::vector<GivenInput>& given) {
  std::vector<std::vector<const GivenInput*>> matches(declared.size());
  for (const GivenInput& input : given) {
    if (input.name.empty()) continue;
    const auto found = std::ranges::find(declared, input.name, &DeclaredInput::name);
    if (found == declared.end()) {
      return InputError("the model has no input \"", input.name, "\"; its inputs are ",
                        NamesOf(declared));
    }
    matches[found - declared.begin()].push_back(&input);
  }

  // A shape that is stated alone does not take an input's place in the order.
  const auto is_taken = [&](size_t i) {
    return declared[i].has_default ||
           std::ranges::any_of(matches[i], [](const GivenInput* match) { return !!match->dtype; });
  };
  size_t next = 0;
  for (const GivenInput& input : given) {
    if (!input.name.empty()) continue;
    while (next < declared.size() && is_taken(next)) ++next;
    if (next == declared.size()) {
      return InputError("too many inputs are given; the model's are ", NamesOf(declared));
    }
    matches[next++].push_back(&input);
  }
  return matches;
}

absl::Status CheckFits(const DeclaredInput& declared, const GivenInput& given) {
  const TensorType type{given.dtype.value_or(declared.dtype), given.shape};
  const auto mismatch = [&](std::string_view fix) {
    return InputError("input \"", declared.name, "\" must be ", DeclaredText(declared),
                      ", but is given as ", type, "; ", fix);
  };
  if (type.dtype != declared.dtype) return mismatch(absl::StrCat("convert it to ", declared.dtype));
  if (!declared.shape) return absl::OkStatus();
  const auto fits = [](int64_t wanted, int64_t found) {
    return wanted == kOpenExtent || wanted == found;
  };
  if (!std::ranges::equal(*declared.shape, given.shape, fits))
    return mismatch("give it that shape");
  return absl::OkStatus();
}

void AddSizes(const DeclaredInput& input, const Shape& shape, Sizes& sizes) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string name = DimensionName(input, axis);
    if (!name.empty()) sizes[name].insert(shape[axis]);
  }
}

Sizes SizesIn(const std::vector<DeclaredInput>& declared, const std::vector<BoundInput>& bound) {
  Sizes sizes;
  for (const BoundInput& input : bound)
    AddSizes(*std::ranges::find(declared, input.name, &DeclaredInput::name), input.type.shape,
             sizes);
  return sizes;
}

// The shape of an input that the job does not describe.
absl::StatusOr<Shape> ShapeFromDimensions(const DeclaredInput& input,
                                          const Dimensions& dimensions) {
  Shape shape = input.shape.value_or(Shape());
  std::string flags;  // All at once, so that one more try is enough.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != kOpenExtent) continue;
    const std::string name = DimensionName(input, axis);
    const std::string flag = absl::StrCat("--dim ", name, "=N");
    if (const auto bound = dimensions.find(name); bound != dimensions.end()) {
      shape[axis] = bound->second;
    } else if (!name.empty() && flags.find(flag) == std::string::npos) {
      absl::StrAppend(&flags, flags.empty() ? "" : " ", flag);
    }
  }
  if (!input.shape || std::ranges::count(shape, kOpenExtent) > 0) {
    return InputError("input \"", input.name, "\" is ", DeclaredText(input),
                      ", which leaves a dimension open; bind it with ", flags,
                      flags.empty() ? "" : ", ", "--shape ", input.name, "=AxBx... or --input");
  }
  return shape;
}

// A size that the job states, and that no input ends up with, contradicts the shapes that it gives.
absl::Status CheckAllUsed(const Dimensions& dimensions, const Sizes& sizes) {
  for (const auto& [name, size] : dimensions) {
    if (!sizes.contains(name) || sizes.at(name).contains(size)) continue;
    return InputError("the dimension ", name, " is stated as ", size, ", but the inputs make it ",
                      absl::StrJoin(sizes.at(name), " and "));
  }
  return absl::OkStatus();
}

absl::Status CheckNames(const std::vector<DeclaredInput>& declared, const Dimensions& dimensions) {
  std::set<std::string> inputs;
  std::set<std::string> open;
  for (const DeclaredInput& input : declared) {
    if (input.name.empty()) return InputError("an input of the model has no name");
    if (!inputs.insert(input.name).second) {
      return InputError("the model has two inputs named \"", input.name, "\"");
    }
    open.insert(input.dimension_names.begin(), input.dimension_names.end());
  }
  open.erase("");
  for (const auto& [name, extent] : dimensions) {
    if (!open.contains(name)) {
      return InputError("the model has no open dimension \"", name, "\"; it has ",
                        open.empty() ? "none" : absl::StrJoin(open, ", "));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<BoundInput>> BindInputs(const std::vector<DeclaredInput>& declared,
                                                   const GivenInputs& given) {
  TENON_RETURN_IF_ERROR(CheckNames(declared, given.dimensions));
  TENON_ASSIGN_OR_RETURN(const auto matches, MatchInputs(declared, given.inputs));
  Sizes sizes;
  for (size_t i = 0; i < declared.size(); ++i) {
    for (const GivenInput* match : matches[i]) {
      TENON_RETURN_IF_ERROR(CheckFits(declared[i], *match));
      AddSizes(declared[i], match->shape, sizes);
      if (match->shape != matches[i][0]->shape) {
        return InputError("input \"", declared[i].name, "\" is given two shapes, ",
                          absl::StrJoin(matches[i][0]->shape, "x"), " and ",
                          absl::StrJoin(match->shape, "x"));
      }
    }
  }

  Dimensions dimensions = given.dimensions;
  for (const auto& [name, seen] : sizes) {
    if (seen.size() == 1) dimensions.emplace(name, *seen.begin());
  }
  std::vector<BoundInput> bound;
  for (size_t i = 0; i < declared.size(); ++i) {
    if (matches[i].empty() && declared[i].has_default) continue;
    BoundInput input{.name = declared[i].name, .type = {.dtype = declared[i].dtype}};
    if (matches[i].empty() && declared[i].may_stay_open && declared[i].shape) {
      bound.push_back({.name = input.name, .type = {input.type.dtype, *declared[i].shape}});
      continue;
    }
    if (matches[i].empty()) {
      TENON_ASSIGN_OR_RETURN(input.type.shape, ShapeFromDimensions(declared[i], dimensions));
    }
    for (const GivenInput* match : matches[i]) {
      input.type.shape = match->shape;
      if (match->value) input.value = match->value;
    }
    TENON_RETURN_IF_ERROR(
        Annotate(Validate(input.type), absl::StrCat("input \"", input.name, "\"")));
    bound.push_back(std::move(input));
  }
  TENON_RETURN_IF_ERROR(CheckAllUsed(given.dimensions, SizesIn(declared, bound)));
  return bound;
}

absl::Status NoteUnequalDimensions(const absl::Status& error,
                                   const std::vector<DeclaredInput>& declared,
                                   const std::vector<BoundInput>& bound) {
  if (!absl::IsInvalidArgument(error)) return error;
  std::string message(error.message());
  for (const auto& [name, sizes] : SizesIn(declared, bound)) {
    if (sizes.size() == 1) continue;
    absl::StrAppend(&message, "\n  note: the inputs give the dimension ", name, " the sizes ",
                    absl::StrJoin(sizes, " and "));
  }
  return {error.code(), message};
}

}  // namespace tenon::graph
