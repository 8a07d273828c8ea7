#include "base/formats/safetensors.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "base/status.h"
#include "nlohmann/json.hpp"

namespace tenon {
namespace {

using Json = nlohmann::ordered_json;
using DTypeName = std::pair<std::string_view, DType>;

constexpr std::string_view kMetadataKey = "__metadata__";

constexpr DTypeName kDTypes[] = {
    {"BOOL", kBool},
    {"I8", kInt8},
    {"I16", kInt16},
    {"I32", kInt32},
    {"I64", kInt64},
    {"U8", kUInt8},
    {"U16", kUInt16},
    {"U32", kUInt32},
    {"U64", kUInt64},
    {"F16", kFloat16},
    {"BF16", kBFloat16},
    {"F32", kFloat32},
    {"F64", kFloat64},
    {"F8_E4M3", kFloat8E4M3Fn},
    {"F8_E4M3FNUZ", kFloat8E4M3Fnuz},
    {"F8_E5M2", kFloat8E5M2},
    {"F8_E5M2FNUZ", kFloat8E5M2Fnuz},
    {"F8_E8M0", kFloat8E8M0Fnu},
};

// A tensor whose elements are under a byte is written as U8. The metadata has its dtype, under this
// and the tensor's name.
constexpr char kDTypeKey[] = "tenon.dtype.";

absl::StatusOr<Tensor> WithStatedDType(Tensor tensor, const std::string& name, const Json& header) {
  const auto metadata = header.find(kMetadataKey);
  if (metadata == header.end() || tensor.dtype() != kUInt8) return tensor;
  const auto stated = metadata->find(kDTypeKey + name);
  if (stated == metadata->end() || !stated->is_string()) return tensor;
  TENON_ASSIGN_OR_RETURN(const DType dtype, ParseAnyDType(stated->get_ref<const std::string&>()));
  if (dtype.bits >= 8) return InputError("it is U8, and the metadata calls it ", dtype);
  return Tensor({dtype, tensor.shape()}, std::string(tensor.bytes()));
}

std::optional<std::vector<int64_t>> IntegersAt(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::ranges::all_of(*list, &Json::is_number_integer)) {
    return std::nullopt;
  }
  return list->get<std::vector<int64_t>>();
}

absl::StatusOr<Tensor> ParseTensor(const Json& entry, std::string_view data) {
  const std::optional<Shape> shape = IntegersAt(entry, "shape");
  const std::optional<std::vector<int64_t>> offsets = IntegersAt(entry, "data_offsets");
  if (!shape || !offsets || offsets->size() != 2 || !entry.contains("dtype") ||
      !entry["dtype"].is_string()) {
    return InputError("it needs a dtype, a shape and two data_offsets");
  }
  const std::string_view name = entry["dtype"].get_ref<const std::string&>();
  const DTypeName* dtype = std::ranges::find(kDTypes, name, &DTypeName::first);
  if (dtype == std::end(kDTypes)) return Unsupported("the dtype ", name, " is not supported");
  const TensorType type{dtype->second, *shape};
  TENON_RETURN_IF_ERROR(Validate(type));

  const int64_t begin = offsets->front(), end = offsets->back();
  if (begin < 0 || end < begin || end - begin != type.bytes()) {
    return InputError(type, " needs ", type.bytes(), " bytes, and its data_offsets are ", begin,
                      " and ", end);
  }
  if (end > std::ssize(data)) return InputError("the file is cut off before the tensor's end");
  return Tensor(type, std::string(data.substr(begin, end - begin)));
}

}  // namespace

absl::StatusOr<std::vector<NamedTensor>> ParseSafetensors(std::string_view bytes) {
  uint64_t header_size = 0;
  if (bytes.size() <= sizeof(header_size) || bytes[sizeof(header_size)] != '{') {
    return InputError("the file is not in the safetensors format");
  }
  std::memcpy(&header_size, bytes.data(), sizeof(header_size));
  bytes.remove_prefix(sizeof(header_size));
  if (header_size > bytes.size()) return InputError("the file is cut off in its header");
  // Nothing of use lies deeper than a shape's extents, and copying a deep value would recurse.
  const auto is_shallow = [](int depth, Json::parse_event_t, const Json&) { return depth <= 3; };
  const Json header = Json::parse(bytes.substr(0, header_size), is_shallow, false);
  if (!header.is_object()) return InputError("the safetensors header is not a JSON object");

  std::vector<NamedTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) continue;
    absl::StatusOr<Tensor> tensor = ParseTensor(entry, bytes.substr(header_size));
    if (tensor.ok()) tensor = WithStatedDType(*std::move(tensor), name, header);
    if (!tensor.ok()) return Annotate(tensor.status(), absl::StrCat("tensor \"", name, "\""));
    tensors.push_back({name, *std::move(tensor)});
  }
  return tensors;
}

absl::StatusOr<std::string> SafetensorsHeader(const std::vector<const NamedTensor*>& tensors) {
  Json header = Json::object();
  int64_t offset = 0;
  for (const NamedTensor* named : tensors) {
    if (named->name == kMetadataKey) {
      return InputError("safetensors reserves the name ", kMetadataKey, "; write an .npz file");
    }
    const TensorType& type = named->tensor.type();
    const DType written = type.dtype.bits < 8 ? kUInt8 : type.dtype;
    if (written != type.dtype) header[kMetadataKey][kDTypeKey + named->name] = type.dtype.name();
    header[named->name] = {
        {"dtype", std::ranges::find(kDTypes, written, &DTypeName::second)->first},
        {"shape", type.shape},
        {"data_offsets", {offset, offset + type.bytes()}}};
    offset += type.bytes();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.append(-text.size() % sizeof(uint64_t), ' ');
  const uint64_t size = text.size();
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&size), sizeof(size)), text);
}

}  // namespace tenon
