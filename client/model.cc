#include "client/model.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/blobs/fingerprint.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/formats/sequence_ports.h"
#include "base/formats/tensor_proto.h"
#include "base/formats/user_file.h"
#include "base/status.h"
#include "client/module_file.h"
#include "client/onnx_model.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"
#include "utf8_validity.h"

namespace tenon {
namespace {

// A larger module travels as a blob, which leaves the request room for its tensors.
constexpr size_t kMaxInlineModuleBytes = 256 << 10;

// Adds a blob to the model, and returns its name.
v1::BlobRef AddBlob(std::string bytes, Model& model) {
  const auto owned = std::make_shared<const std::string>(std::move(bytes));
  model.blobs.push_back(LocalBlob::Of(*owned, owned));
  return ToProto(model.blobs.back().id);
}

v1::MetaTable EncodeMetaTable(const MetaTable& meta, Model& model) {
  v1::MetaTable table;
  for (const MetaTable::Device& device : meta.virtual_devices) {
    v1::VirtualDevice& proto = *table.add_virtual_devices();
    proto.set_kind(device.kind);
    if (device.id) proto.set_id(*device.id);
    proto.set_memory_scope(device.memory_scope);
  }
  size_t room = kMaxInlineModuleBytes;
  for (const Tensor& constant : meta.constants) {
    v1::Tensor& proto = *table.add_constants();
    *proto.mutable_type() = ToProto(constant.type());
    if (constant.bytes().size() <= room) {
      proto.set_data(constant.bytes());
      room -= constant.bytes().size();
    } else {
      const auto owner = std::make_shared<const Tensor>(constant);
      model.blobs.push_back(LocalBlob::Of(owner->bytes(), owner));
      *proto.mutable_blob() = ToProto(model.blobs.back().id);
    }
  }
  return table;
}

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

// The two tensors of a sequence count as one port.
void ListPorts(const google::protobuf::RepeatedPtrField<v1::Port>& ports,
               std::vector<std::string>& names, PortForms& forms) {
  for (int i = 0; i < ports.size(); ++i) {
    const v1::Port& port = ports[i];
    const std::string stem = port.name().substr(0, port.name().rfind(':'));
    const bool is_sequence = port.name() == ElementsPort(stem) && i + 1 < ports.size() &&
                             ports[i + 1].name() == ShapesPort(stem) &&
                             ports[i + 1].type().shape_size() == 2;
    names.push_back(is_sequence ? stem : port.name());
    if (!is_sequence) continue;
    forms[stem] = {.is_sequence = true,
                   .dtype = ParseDType(port.type().dtype()).value_or(kFloat32),
                   .rank = std::clamp<int64_t>(ports[++i].type().shape(1), 0, kMaxRank)};
  }
}

absl::StatusOr<Model> LoadArtifact(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(ArtifactFile opened, ArtifactFile::Open(path));
  const auto file = std::make_shared<const ArtifactFile>(std::move(opened));
  TENON_ASSIGN_OR_RETURN(v1::Manifest manifest, ParseManifest(file->manifest()));

  Model model;
  ListPorts(manifest.signature().inputs(), model.inputs, model.input_forms);
  ListPorts(manifest.signature().outputs(), model.outputs, model.output_forms);
  model.manifest = std::make_shared<v1::Manifest>(std::move(manifest));
  for (const BlobId& id : file->blobs()) {
    model.blobs.push_back({id, [file, id](ByteSink sink) -> absl::Status {
                             TENON_ASSIGN_OR_RETURN(const MappedFile blob, file->Read(id));
                             return sink(blob.bytes());
                           }});
  }
  return model;
}

absl::StatusOr<Model> LoadByExtension(const std::string& path, const MetaTable& meta) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".onnx") return LoadOnnxModel(path);
  if (extension == ".tenon") return LoadArtifact(path);

  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  if (extension == ".rly") return ModelOfText(std::string(file.bytes()), path, meta);
  if (extension != ".pb" && extension != ".txtpb") {
    return InputError(path, ": a model's name must end in .onnx, .rly, .pb, .txtpb or .tenon");
  }
  TENON_ASSIGN_OR_RETURN(const v1::Module module, extension == ".pb"
                                                      ? ParseModuleBytes(file.bytes(), path)
                                                      : ParseModuleText(file.bytes(), path));
  return ModelOf(module);
}

// A file's name may be any bytes, and a protobuf string may not.
std::string AsUtf8(std::string_view name) {
  return utf8_range::IsStructurallyValid(name) ? std::string(name) : absl::CHexEscape(name);
}

// Exporters and suites call every model "model", and tell them apart by their folders.
std::string NameOfFile(const std::string& path) {
  constexpr size_t kMaxBytes = 512;  // See JobSpec.name. Only an escaped one can be longer.
  std::error_code ignored;
  const std::filesystem::path whole = std::filesystem::absolute(path, ignored).lexically_normal();
  const std::filesystem::path name = whole.stem() == "model"
                                         ? whole.parent_path().filename() / whole.filename()
                                         : whole.filename();
  return AsUtf8(name.string()).substr(0, kMaxBytes);
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::string& path, const MetaTable& meta) {
  TENON_ASSIGN_OR_RETURN(Model model, LoadByExtension(path, meta));
  model.name = NameOfFile(path);
  return model;
}

Model ModelOf(const v1::Module& module) {
  const auto source = std::make_shared<v1::Source>();
  Model model{.source = source};
  ReadNames(module, model);
  if (module.ByteSizeLong() <= kMaxInlineModuleBytes) {
    *source->mutable_module() = module;
  } else {
    *source->mutable_module_blob() = AddBlob(StableBytes(module), model);
  }
  return model;
}

Model ModelOfText(std::string text, std::string_view file_name, const MetaTable& meta) {
  const auto source = std::make_shared<v1::Source>();
  Model model{.source = source};
  v1::TextSource& proto = *source->mutable_text();
  proto.set_file_name(AsUtf8(file_name));
  *proto.mutable_meta() = EncodeMetaTable(meta, model);
  if (text.size() <= kMaxInlineModuleBytes) {
    proto.set_text(std::move(text));
  } else {
    *proto.mutable_blob() = AddBlob(std::move(text), model);
  }
  return model;
}

}  // namespace tenon
