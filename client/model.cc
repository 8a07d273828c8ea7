#include "client/model.h"

#include <utility>

#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/formats/user_file.h"
#include "base/status.h"
#include "base/tensor_proto.h"
#include "client/module_file.h"
#include "client/onnx_model.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

// A larger module travels as a blob, which leaves the request room for its tensors.
constexpr size_t kMaxInlineModuleBytes = 256 << 10;

// A malformed module keeps its names to itself; the compiler says what is wrong with it.
void ReadNames(const v1::Module& module, Model& model) {
  const auto node = [&module](uint32_t index) -> const v1::Node& {
    return std::cmp_less(index, module.nodes_size()) ? module.nodes(static_cast<int>(index))
                                                     : v1::Node::default_instance();
  };
  for (const v1::Global& global : module.globals()) {
    if (global.name() != "main") continue;
    const v1::Function& main = node(global.function()).function();
    for (const uint32_t parameter : main.parameters()) {
      model.inputs.push_back(node(parameter).variable().name());
    }
    model.outputs.assign(main.output_names().begin(), main.output_names().end());
  }
}

absl::StatusOr<Model> LoadArtifact(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(ArtifactFile opened, ArtifactFile::Open(path));
  const auto file = std::make_shared<const ArtifactFile>(std::move(opened));
  TENON_ASSIGN_OR_RETURN(v1::Manifest manifest, ParseManifest(file->manifest()));

  Model model;
  for (const v1::Port& port : manifest.signature().inputs()) model.inputs.push_back(port.name());
  for (const v1::Port& port : manifest.signature().outputs()) model.outputs.push_back(port.name());
  model.manifest = std::make_shared<v1::Manifest>(std::move(manifest));
  for (const BlobId& id : file->blobs()) {
    model.blobs.push_back({id, [file, id](LocalBlob::Borrower borrow) -> absl::Status {
                             TENON_ASSIGN_OR_RETURN(const std::string bytes, file->Read(id));
                             return borrow(bytes);
                           }});
  }
  return model;
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::string& path) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".onnx") return LoadOnnxModel(path);
  if (extension == ".tenon") return LoadArtifact(path);

  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  if (extension == ".rly") {
    return Unsupported(path, ": graph text is not supported yet; use a .txtpb module");
  }
  if (extension != ".pb" && extension != ".txtpb") {
    return InputError(path, ": a model's name must end in .onnx, .pb, .txtpb or .tenon");
  }
  TENON_ASSIGN_OR_RETURN(const v1::Module module, extension == ".pb"
                                                      ? ParseModuleBytes(file.bytes(), path)
                                                      : ParseModuleText(file.bytes(), path));
  return ModelOf(module);
}

Model ModelOf(const v1::Module& module) {
  const auto source = std::make_shared<v1::Source>();
  Model model{.source = source};
  ReadNames(module, model);
  if (module.ByteSizeLong() <= kMaxInlineModuleBytes) {
    *source->mutable_module() = module;
  } else {
    const auto bytes = std::make_shared<const std::string>(SerializeModule(module));
    model.blobs.push_back(LocalBlob::Of(*bytes, bytes));
    *source->mutable_module_blob() = ToProto(model.blobs.back().id);
  }
  return model;
}

}  // namespace tenon
