#ifndef TENON_COMPILER_ONNX_CASES_H_
#define TENON_COMPILER_ONNX_CASES_H_

// Branches on a shape whose sides cannot meet, as when PyTorch squeezes an axis only if it is 1.
//
// A rank must be known at compile time, so the rest of the model is converted once for each side.

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

// `outputs` where `condition`, which the inputs' shapes decide, is not 0. Otherwise the call fails
// with `message`, before it computes anything.
absl::StatusOr<Values> Guarded(const Values& outputs, const Extent& condition,
                               const std::string& message);

class Cases {
 public:
  struct Conversion {
    absl::StatusOr<Values> outputs;  // Tensors.
    bool has_declared_ranks = false;
  };

  explicit Cases(Composer& composer) : composer_(composer) {}

  // Calls `convert` for each way through such branches, up to a limit. The result chooses among
  // those that give outputs of the same ranks.
  absl::StatusOr<Values> ConvertAll(absl::FunctionRef<Conversion()> convert);

  // Which side the node `origin` takes in this conversion. Unless the inputs' shapes decide the
  // condition, the model has only one side in the end, and the caller must check for that.
  bool Take(const Extent& condition, const std::string& origin);

 private:
  struct Decision {
    Extent condition;
    std::string origin;
    bool is_from_inputs;
    bool side;
  };

  // The ways that start with these decisions.
  Conversion Explore(const std::vector<Decision>& first, absl::FunctionRef<Conversion()> convert);
  Conversion Merge(const Decision& decision, Conversion taken, Conversion other);

  Composer& composer_;
  std::vector<Decision> decisions_;  // Of the conversion under way.
  int conversions_left_ = 0;
};

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_CASES_H_
