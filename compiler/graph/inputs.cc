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
    if (!name.empty() && shape[axis] != kOpenExtent) sizes[name].insert(shape[axis]);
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
  if (!input.shape) {
    return InputError("input \"", input.name, "\" is ", DeclaredText(input),
                      ", which leaves its rank open; bind it with --shape ", input.name,
                      "=AxBx... or --input");
  }
  Shape shape = *input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto bound = dimensions.find(DimensionName(input, axis));
    if (shape[axis] == kOpenExtent && bound != dimensions.end()) shape[axis] = bound->second;
  }
  return shape;
}

// Describes the axes of an input that stays open, and holds the sizes of the others to their
// ranges.
absl::Status AddDimensions(const DeclaredInput& declared, const GivenInputs& given,
                           BoundInput& input) {
  for (const int64_t extent : input.type.shape) {
    Dimension& dimension =
        input.dimensions.emplace_back(DimensionName(declared, input.dimensions.size()));
    const auto range = given.ranges.find(dimension.name);
    if (range == given.ranges.end()) continue;
    const auto [least, most] = dimension.range.emplace(range->second);
    if (extent == kOpenExtent || (extent >= least && extent <= most)) continue;
    return InputError("input \"", input.name, "\" has ", dimension.name, "=", extent,
                      ", which is outside ", least, "..", most);
  }
  if (!IsOpen(input.type)) input.dimensions.clear();
  return absl::OkStatus();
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

absl::Status CheckNames(const std::vector<DeclaredInput>& declared, const GivenInputs& given) {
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
  Dimensions least = given.dimensions;
  for (const auto& [name, range] : given.ranges) {
    if (!least.emplace(name, range.least).second)
      return InputError("the dimension ", name, " is given both a size and a range");
    if (range.most < range.least)
      return InputError("the range ", range.least, "..", range.most, " of ", name, " is empty");
  }
  for (const auto& [name, extent] : least) {
    if (extent < 0) return InputError("the dimension ", name, " cannot be negative");
    if (!open.contains(name)) {
      return InputError("the model has no open dimension \"", name, "\"; it has ",
                        open.empty() ? "none" : absl::StrJoin(open, ", "));
    }
  }
  return absl::OkStatus();
}

}  // namespace

int64_t BoundInput::TypicalExtent(size_t axis) const {
  constexpr int64_t kImageSide = 224;
  constexpr int64_t kLength = 128;
  const int64_t usual =
      axis == 0 && type.rank() > 1 ? 1 : (type.rank() == 4 ? kImageSide : kLength);
  const std::optional<SizeRange>& range = dimensions[axis].range;
  // Loops for a long extent do little harm to a short one.
  return range ? std::clamp(usual == 1 ? 1 : std::max(usual, range->most / 4), range->least,
                            range->most)
               : usual;
}

absl::StatusOr<std::vector<BoundInput>> BindInputs(const std::vector<DeclaredInput>& declared,
                                                   const GivenInputs& given) {
  TENON_RETURN_IF_ERROR(CheckNames(declared, given));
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
    if (matches[i].empty()) {
      TENON_ASSIGN_OR_RETURN(input.type.shape, ShapeFromDimensions(declared[i], dimensions));
    }
    for (const GivenInput* match : matches[i]) {
      input.type.shape = match->shape;
      if (match->value) input.value = match->value;
    }
    TENON_RETURN_IF_ERROR(
        Annotate(matches[i].empty() ? ValidateOpen(input.type) : Validate(input.type),
                 absl::StrCat("input \"", input.name, "\"")));
    TENON_RETURN_IF_ERROR(AddDimensions(declared[i], given, input));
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
