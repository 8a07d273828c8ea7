// A model's state: the outputs that are its next call's inputs.

#ifndef TENON_COMPILER_DRIVER_STATE_H_
#define TENON_COMPILER_DRIVER_STATE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/imported.h"
#include "compiler/passes/passes.h"

namespace tenon::v1 {
class CompileSpec;
class Signature;
}  // namespace tenon::v1

namespace tenon {

class ModelState {
 public:
  // Pairs the ports that CompileSpec.state names. `model` must outlive this.
  static absl::StatusOr<ModelState> Find(const v1::CompileSpec& spec, const graph::Imported& model);

  // The model, with its caches growing in place.
  const graph::Module& module() const { return module_; }

  // Adds the state to the signature of that module, whose ports get the model's own shapes.
  void Describe(v1::Signature& signature) const;

 private:
  explicit ModelState(const graph::Imported& model) : model_(&model), module_(model.module) {}

  const graph::Imported* model_;
  graph::Module module_;
  std::vector<passes::Carried> states_;
};

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_STATE_H_
