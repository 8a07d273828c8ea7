// The tensors that --input, --expect and --meta name.

#ifndef TENON_CLIENT_CLI_TENSOR_ARGUMENTS_H_
#define TENON_CLIENT_CLI_TENSOR_ARGUMENTS_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "client/model.h"

namespace tenon::cli {

// Says whether a module, whose types only the compiler knows, takes inputs of these shapes.
using ShapeCheck = std::function<absl::Status(const std::map<std::string, Shape>&)>;

// Each argument is FILE, for all the tensors in it, or NAME=FILE, for its only tensor or its tensor
// of that name. ONNX's tools store any name in a .pb tensor, so that name counts only if the model
// has it. Large arrays of a .npz are refused before they are inflated, unless they fit what the
// model declares or pass `check`.
absl::StatusOr<std::vector<NamedTensor>> ReadInputs(const std::vector<std::string>& arguments,
                                                    const Model& model, ShapeCheck check = nullptr);
absl::StatusOr<std::vector<NamedTensor>> ReadExpected(const std::vector<std::string>& arguments,
                                                      const Model& model);

// The table at `path`, or an empty one if that is empty. One of `models` must be graph text.
absl::StatusOr<MetaTable> ReadMeta(const std::string& path, const std::vector<std::string>& models);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_TENSOR_ARGUMENTS_H_
