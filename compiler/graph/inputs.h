// Binds the open dimensions of a model's inputs from what a job says about them.

#ifndef TENON_COMPILER_GRAPH_INPUTS_H_
#define TENON_COMPILER_GRAPH_INPUTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon::graph {

// An input as its model declares it.
struct DeclaredInput {
  std::string name;
  DType dtype;
  std::optional<Shape> shape;                // Absent if even the rank is open.
  std::vector<std::string> dimension_names;  // Empty, or one for each axis, which may be "".
  bool has_default = false;                  // It is an input only if the job names it.
};

// What a job says about one input.
struct GivenInput {
  std::string name;  // Empty to bind by position.
  std::optional<DType> dtype;
  Shape shape;
  std::optional<Tensor> value;
};

// The sizes that an open dimension may have.
struct SizeRange {
  int64_t least;
  int64_t most;
};

struct GivenInputs {
  std::vector<GivenInput> inputs;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, SizeRange> ranges;
};

// One axis of an input.
struct Dimension {
  std::string name;  // May be "".
  std::optional<SizeRange> range;
};

struct BoundInput {
  std::string name;
  TensorType type;
  std::optional<Tensor> value;
  std::vector<Dimension> dimensions;  // One for each axis if any is open, and otherwise none.

  // What to shape loops for, along an open axis.
  int64_t TypicalExtent(size_t axis) const;
};

// The model's inputs in order, less those that keep their default. It is an input error if the job
// contradicts the model or itself, or leaves a rank open. A dimension that it leaves stays open.
//
// A dimension's name is a hint, since files use one name for unequal sizes. It gives sizes only to
// the inputs whose shapes are not given.
absl::StatusOr<std::vector<BoundInput>> BindInputs(const std::vector<DeclaredInput>& declared,
                                                   const GivenInputs& given);

// `error`, with a last line for each name that has several sizes in `bound`, which may be its
// cause.
absl::Status NoteUnequalDimensions(const absl::Status& error,
                                   const std::vector<DeclaredInput>& declared,
                                   const std::vector<BoundInput>& bound);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_INPUTS_H_
