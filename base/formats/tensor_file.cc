#include "base/formats/tensor_file.h"

#include <algorithm>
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

struct NpzArray {
  std::string entry;
  NamedType header;
};

absl::Status InArray(const absl::Status& error, std::string_view name) {
  return Annotate(error, absl::StrCat("array \"", name, "\""));
}

// Each header agrees with the size that the archive states.
absl::StatusOr<std::vector<NpzArray>> ArraysOf(const ZipReader& archive) {
  std::vector<NpzArray> arrays;
  for (const std::string& entry : archive.Names()) {
    const std::string name(absl::StripSuffix(entry, ".npy"));
    TENON_ASSIGN_OR_RETURN(const uint64_t size, archive.SizeOf(entry));
    TENON_ASSIGN_OR_RETURN(const std::string start, archive.ReadStart(entry, kMaxNpyHeaderBytes));
    const absl::StatusOr<TensorType> type = TypeOfNpy(start, size);
    if (!type.ok()) return InArray(type.status(), name);
    arrays.push_back({entry, {name, *type}});
  }
  return arrays;
}

absl::StatusOr<Tensor> Inflate(const ZipReader& archive, const NpzArray& array) {
  TENON_ASSIGN_OR_RETURN(const std::string npy, archive.ReadWhole(array.entry));
  absl::StatusOr<Tensor> tensor = ParseNpy(npy);
  return tensor.ok() ? std::move(tensor) : InArray(tensor.status(), array.header.name);
}

absl::StatusOr<Tensors> ParseNpz(std::string_view bytes) {
  TENON_ASSIGN_OR_RETURN(const ZipReader archive, ZipReader::Open(bytes));
  TENON_ASSIGN_OR_RETURN(const std::vector<NpzArray> arrays, ArraysOf(archive));
  Tensors tensors;
  for (const NpzArray& array : arrays) {
    TENON_ASSIGN_OR_RETURN(Tensor tensor, Inflate(archive, array));
    tensors.push_back({array.header.name, std::move(tensor)});
  }
  return tensors;
}

absl::StatusOr<std::vector<NamedType>> ParseNpzHeaders(std::string_view bytes) {
  TENON_ASSIGN_OR_RETURN(const ZipReader archive, ZipReader::Open(bytes));
  TENON_ASSIGN_OR_RETURN(const std::vector<NpzArray> arrays, ArraysOf(archive));
  std::vector<NamedType> headers(arrays.size());
  std::ranges::transform(arrays, headers.begin(), &NpzArray::header);
  return headers;
}

absl::StatusOr<Tensor> ParseNpzArray(std::string_view bytes, const std::string& name) {
  TENON_ASSIGN_OR_RETURN(const ZipReader archive, ZipReader::Open(bytes));
  TENON_ASSIGN_OR_RETURN(const std::vector<NpzArray> arrays, ArraysOf(archive));
  for (const NpzArray& array : arrays) {
    if (array.header.name == name) return Inflate(archive, array);
  }
  return InputError("the file has no array \"", name, "\"");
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

absl::StatusOr<std::vector<NamedType>> ListNpz(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  absl::StatusOr<std::vector<NamedType>> headers = ParseNpzHeaders(file.bytes());
  return headers.ok() ? std::move(headers) : Annotate(headers.status(), path);
}

absl::StatusOr<Tensor> ReadNpzArray(const std::string& path, const std::string& name) {
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  absl::StatusOr<Tensor> tensor = ParseNpzArray(file.bytes(), name);
  return tensor.ok() ? std::move(tensor) : Annotate(tensor.status(), path);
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
