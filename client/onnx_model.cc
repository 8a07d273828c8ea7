#include "client/onnx_model.h"

#include <filesystem>
#include <map>
#include <set>
#include <system_error>
#include <vector>

#include "base/coded/types.h"
#include "base/formats/onnx_file.h"
#include "base/formats/onnx_tensor.h"
#include "base/formats/tensor_proto.h"
#include "base/formats/user_file.h"
#include "base/status.h"
#include "onnx/onnx_pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

// By the location that the model gives for each.
using ExternalFiles = std::map<std::string, MappedFile>;

// Tensors also sit in attributes, subgraphs and functions, so this looks in every field.
std::vector<const onnx::TensorProto*> ExternalTensors(const onnx::ModelProto& model) {
  std::vector<const onnx::TensorProto*> tensors;
  std::vector<const google::protobuf::Message*> messages = {&model};
  for (size_t next = 0; next < messages.size(); ++next) {
    const google::protobuf::Message& message = *messages[next];
    if (const auto* tensor = google::protobuf::DynamicCastMessage<onnx::TensorProto>(&message)) {
      if (tensor->data_location() == onnx::TensorProto::EXTERNAL) tensors.push_back(tensor);
      continue;
    }
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const google::protobuf::FieldDescriptor* field : fields) {
      if (field->message_type() == nullptr) continue;
      if (!field->is_repeated()) {
        messages.push_back(&reflection.GetMessage(message, field));
        continue;
      }
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        messages.push_back(&reflection.GetRepeatedMessage(message, field, i));
      }
    }
  }
  return tensors;
}

fs::path RealPath(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// A stranger's model must not make us upload some other file through a link. Download caches link
// the model and its data into one folder elsewhere, so the model's real folder counts as its own.
absl::StatusOr<MappedFile> OpenExternalFile(const fs::path& model, const std::string& location) {
  const fs::path path = model.parent_path() / location;
  TENON_ASSIGN_OR_RETURN(MappedFile file, OpenUserFile(path));
  if (!IsWithin(RealPath(path), RealPath(model.parent_path() / ".")) &&
      !IsWithin(RealPath(path), RealPath(model).parent_path())) {
    return InputError(path.string(), " links to a file outside the model's folder");
  }
  return file;
}

absl::Status AddExternalFile(const fs::path& model, const onnx::TensorProto& tensor,
                             ExternalFiles& files) {
  TENON_ASSIGN_OR_RETURN(const ExternalData data, ExternalDataOf(tensor));
  TENON_ASSIGN_OR_RETURN(const TensorType type, TypeOfOnnxTensor(tensor));
  const std::string context = absl::StrCat("the external data of tensor \"", tensor.name(), "\"");
  if (!files.contains(data.location)) {
    const absl::StatusOr<MappedFile> file = OpenExternalFile(model, data.location);
    if (!file.ok()) return Annotate(file.status(), context);
    files[data.location] = *file;
  }
  const int64_t size = std::ssize(files[data.location].bytes());
  if (PackedSize(type) > size - data.offset) {
    return InputError(context, " is cut off: ", type, " needs ", PackedSize(type),
                      " bytes at offset ", data.offset, ", and ", data.location, " has ", size,
                      " in all");
  }
  return absl::OkStatus();
}

PortForms FormsOf(const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& ports) {
  PortForms forms;
  for (const onnx::ValueInfoProto& port : ports) {
    if (const PortForm form = PortForm::Of(port.type()); !form.is_plain())
      forms[port.name()] = form;
  }
  return forms;
}

void ReadNames(const onnx::GraphProto& graph, Model& model) {
  std::set<std::string_view> initialized;
  for (const onnx::TensorProto& tensor : graph.initializer()) initialized.insert(tensor.name());
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer())
    initialized.insert(tensor.values().name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    (initialized.contains(input.name()) ? model.optional_inputs : model.inputs)
        .push_back(input.name());
  }
  for (const onnx::ValueInfoProto& output : graph.output()) model.outputs.push_back(output.name());
  model.input_forms = FormsOf(graph.input());
  model.output_forms = FormsOf(graph.output());
}

}  // namespace

absl::StatusOr<Model> LoadOnnxModel(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  onnx::ModelProto proto;
  TENON_RETURN_IF_ERROR(Annotate(ParseOnnxModel(file.bytes(), proto).status(), path));
  ExternalFiles external_files;
  for (const onnx::TensorProto* tensor : ExternalTensors(proto)) {
    TENON_RETURN_IF_ERROR(Annotate(AddExternalFile(path, *tensor, external_files), path));
  }

  const auto source = std::make_shared<v1::Source>();
  Model model{.source = source};
  ReadNames(proto.graph(), model);
  const auto add_blob = [&model](const MappedFile& mapped) {
    model.blobs.push_back(LocalBlob::Of(mapped.bytes(), std::make_shared<MappedFile>(mapped)));
    return ToProto(model.blobs.back().id);
  };
  *source->mutable_onnx()->mutable_model() = add_blob(file);
  for (const auto& [location, external] : external_files) {
    (*source->mutable_onnx()->mutable_external_files())[location] = add_blob(external);
  }
  return model;
}

}  // namespace tenon
