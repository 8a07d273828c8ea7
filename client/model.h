// A model on the client's side, whatever its format.

#ifndef TENON_CLIENT_MODEL_H_
#define TENON_CLIENT_MODEL_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/local_blob.h"
#include "client/meta_table.h"
#include "client/port_forms.h"

namespace tenon {

namespace v1 {
class Manifest;
class Module;
class Source;
}  // namespace v1

// Cheap to copy. A model and its copies are for one thread at a time.
struct Model {
  // Exactly one is set: what to compile, or what is already compiled.
  std::shared_ptr<const v1::Source> source;
  std::shared_ptr<const v1::Manifest> manifest;

  // What the server needs of it. For a compiled model, the manifest is the first.
  std::vector<LocalBlob> blobs;

  // The names of its inputs and outputs, in order, as far as the model states them. Only the
  // compiler reads graph text, so it has none here.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // ONNX inputs that have an initializer. They are not in `inputs`, and bind by name alone.
  std::vector<std::string> optional_inputs;
  // What its jobs are called, unless they say otherwise. It may be empty.
  std::string name;
  // Of the inputs and outputs that are not plain tensors.
  PortForms input_forms;
  PortForms output_forms;
};

// Reads a file by its extension, in any case: .onnx, with its external data; .rly, graph text,
// whose meta[...] means `meta`; .pb or .txtpb, a tenon.v1.Module; or .tenon. Every error is an
// input error that names the file.
absl::StatusOr<Model> LoadModel(const std::string& path, const MetaTable& meta = {});

Model ModelOf(const v1::Module& module);

// Graph text. The compiler's errors call it `file_name`.
Model ModelOfText(std::string text, std::string_view file_name, const MetaTable& meta = {});

}  // namespace tenon

#endif  // TENON_CLIENT_MODEL_H_
