#include "base/formats/tensor_file.h"

#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/strip.h"
#include "base/formats/npy.h"
#include "base/formats/onnx_tensor.h"
#include "base/formats/safetensors.h"
#include "base/formats/user_file.h"
#include "base/formats/zip_archive.h"
#include "base/status.h"
#include "onnx/onnx_pb.h"

namespace tenon {
namespace {

using Tensors = std::vector<NamedTensor>;

absl::StatusOr<Tensors> Single(const std::string& name, absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) return tensor.status();
  Tensors tensors;
  tensors.push_back({name, *std::move(tensor)});
  return tensors;
}

absl::StatusOr<Tensors> ParseNpz(std::string_view bytes) {
  TENON_ASSIGN_OR_RETURN(const ZipReader archive, ZipReader::Open(bytes));
  Tensors tensors;
  for (const std::string& entry : archive.Names()) {
    const std::string name(absl::StripSuffix(entry, ".npy"));
    TENON_ASSIGN_OR_RETURN(const std::string npy, archive.ReadWhole(entry));
    absl::StatusOr<Tensor> tensor = ParseNpy(npy);
    if (!tensor.ok()) return Annotate(tensor.status(), absl::StrCat("array \"", name, "\""));
    tensors.push_back({name, *std::move(tensor)});
  }
  return tensors;
}

absl::StatusOr<Tensors> ParseOnnxTensor(std::string_view bytes) {
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || !proto.has_data_type()) {
    return InputError("the file is cut off, or is not an ONNX TensorProto");
  }
  return Single(proto.name(), FromOnnxTensor(proto));
}

absl::StatusOr<Tensors> Parse(std::string_view extension, std::string_view bytes) {
  if (extension == ".npy") return Single("", ParseNpy(bytes));
  if (extension == ".npz") return ParseNpz(bytes);
  if (extension == ".safetensors") return ParseSafetensors(bytes);
  if (extension == ".pb") return ParseOnnxTensor(bytes);
  return InputError("a tensor file's name must end in .npy, .npz, .safetensors or .pb");
}

absl::Status WriteNpz(const std::string& path, const std::vector<const NamedTensor*>& tensors) {
  std::vector<std::string> headers(tensors.size());
  std::vector<ZipEntry> entries;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, tensor] = *tensors[i];
    absl::StatusOr<std::string> header = NpyHeader(tensor.type());
    if (!header.ok()) return Annotate(header.status(), absl::StrCat(path, ": \"", name, "\""));
    headers[i] = *std::move(header);
    entries.push_back({name + ".npy", {headers[i], tensor.bytes()}});
  }
  return WriteZip(path, entries);
}

absl::Status WriteSafetensors(const std::string& path,
                              const std::vector<const NamedTensor*>& tensors) {
  TENON_ASSIGN_OR_RETURN(const std::string header, SafetensorsHeader(tensors));
  const std::string target = FollowLinks(path);
  TENON_ASSIGN_OR_RETURN(const auto file, PendingFile::ToReplace(target));
  TENON_RETURN_IF_ERROR(file->Append(header));
  for (const NamedTensor* named : tensors)
    TENON_RETURN_IF_ERROR(file->Append(named->tensor.bytes()));
  return file->Commit(target);
}

}  // namespace

absl::StatusOr<Tensors> ReadTensorFile(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  absl::StatusOr<Tensors> tensors = Parse(ExtensionOf(path), file.bytes());
  if (!tensors.ok()) return Annotate(tensors.status(), path);
  return tensors;
}

absl::Status CheckTensorFileWritable(const std::string& path) {
  const std::string extension = ExtensionOf(path);
  if (extension != ".npz" && extension != ".safetensors") {
    return InputError("cannot write ", path, ": its name must end in .npz or .safetensors");
  }
  return CheckWritable(path);
}

absl::Status WriteTensorFile(const std::string& path, const Tensors& tensors) {
  TENON_RETURN_IF_ERROR(CheckTensorFileWritable(path));
  std::map<std::string_view, const Tensor*> by_name;
  std::vector<const NamedTensor*> distinct;
  for (const NamedTensor& named : tensors) {
    const auto [first, is_new] = by_name.emplace(named.name, &named.tensor);
    if (is_new) {
      distinct.push_back(&named);
    } else if (*first->second != named.tensor) {
      return InputError("cannot write ", path, ": two tensors are named \"", named.name, "\"");
    }
  }
  if (ExtensionOf(path) == ".npz") return WriteNpz(path, distinct);
  const absl::Status status = WriteSafetensors(path, distinct);
  return status.ok() ? status : InputError(status.message());
}

}  // namespace tenon
