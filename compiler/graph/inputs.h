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
  bool may_stay_open = false;                // Whether its extents may wait until run time.
};

// What a job says about one input.
struct GivenInput {
  std::string name;  // Empty to bind by position.
  std::optional<DType> dtype;
  Shape shape;
  std::optional<Tensor> value;
};

struct GivenInputs {
  std::vector<GivenInput> inputs;
  std::map<std::string, int64_t> dimensions;
};

struct BoundInput {
  std::string name;
  TensorType type;
  std::optional<Tensor> value;
};

// The model's inputs in order, less those that keep their default. It is an input error if the job
// contradicts the model or itself, or leaves a dimension open that may not be.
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
