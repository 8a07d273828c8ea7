#include "base/formats/onnx_file.h"

#include <climits>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/coded/types.h"
#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "onnx/onnx_pb.h"

namespace tenon {
namespace {

using google::protobuf::io::CodedInputStream;

constexpr uint32_t kVarint = 0, kLengthDelimited = 2;
constexpr int64_t kLargeTensorBytes = 4096;

CodedInputStream StreamOf(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

bool IsHtml(std::string_view bytes) {
  bytes = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(bytes, "\xEF\xBB\xBF"));
  return absl::StartsWithIgnoreCase(bytes, "<!doctype html") ||
         absl::StartsWithIgnoreCase(bytes, "<html");
}

// Whether the bytes are well-formed fields of a model, up to one that runs past their end.
bool IsCutOffModel(std::string_view bytes) {
  CodedInputStream stream = StreamOf(bytes);
  if (!stream.ExpectTag(onnx::ModelProto::kIrVersionFieldNumber << 3 | kVarint)) return false;
  for (uint32_t wire_type = kVarint;;) {
    uint64_t value = 0;
    if (!stream.ReadVarint64(&value)) return true;
    if (wire_type == kLengthDelimited) {
      if (value > bytes.size() - stream.CurrentPosition()) return true;
      stream.Skip(static_cast<int>(value));
    }
    const uint32_t tag = stream.ReadTag();
    wire_type = tag & 7;
    if (onnx::ModelProto::descriptor()->FindFieldByNumber(static_cast<int>(tag >> 3)) == nullptr ||
        (wire_type != kVarint && wire_type != kLengthDelimited)) {
      return false;
    }
  }
}

// Merges `bytes` into `message`, except for each occurrence of one field, which `take` is given.
bool MergeAllBut(uint32_t field, std::string_view bytes, google::protobuf::Message& message,
                 absl::FunctionRef<bool(std::string_view)> take) {
  CodedInputStream stream = StreamOf(bytes);
  size_t merged = 0;
  for (size_t start = 0; start < bytes.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    if (tag != (field << 3 | kLengthDelimited)) {
      if (!google::protobuf::internal::WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size) ||
        !message.MergeFromString(bytes.substr(merged, start - merged)))
      return false;
    merged = stream.CurrentPosition();
    if (!take(bytes.substr(merged - size, size))) return false;
  }
  return message.MergeFromString(bytes.substr(merged));
}

// Whether FromOnnxTensor would only copy so many bytes of raw data.
bool IsLargeAndPlain(const onnx::TensorProto& tensor, int64_t size) {
  if (size < kLargeTensorBytes || tensor.has_segment() ||
      tensor.data_location() == onnx::TensorProto::EXTERNAL)
    return false;
  const absl::StatusOr<TensorType> type = TypeOfOnnxTensor(tensor);
  return type.ok() && !type->dtype.is_bool() && PackedSize(*type) == size;
}

bool MergeGraph(std::string_view bytes, onnx::GraphProto& graph, RawWeights& weights) {
  const auto add_initializer = [&](std::string_view fields) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    std::optional<std::string_view> data;
    const auto keep = [&](std::string_view raw) {
      data = raw;
      return true;
    };
    if (!MergeAllBut(onnx::TensorProto::kRawDataFieldNumber, fields, tensor, keep)) return false;
    if (data && IsLargeAndPlain(tensor, std::ssize(*data))) {
      weights[&tensor] = *data;
    } else if (data) {
      tensor.set_raw_data(*data);
    }
    return true;
  };
  return MergeAllBut(onnx::GraphProto::kInitializerFieldNumber, bytes, graph, add_initializer);
}

}  // namespace

absl::StatusOr<RawWeights> ParseOnnxModel(std::string_view bytes, onnx::ModelProto& model) {
  if (bytes.empty()) return InputError("the file is empty, so it is not an ONNX model");
  if (bytes.size() > INT_MAX) {
    return InputError("the file is over 2 GiB, the limit of an ONNX model; save its weights as ",
                      "external data");
  }
  if (bytes.starts_with("version https://git-lfs")) {
    return InputError("the file is a Git LFS pointer, not an ONNX model; run git lfs pull");
  }
  if (IsHtml(bytes)) {
    return InputError("the file is an HTML page, not an ONNX model; download the raw file");
  }
  model.Clear();
  RawWeights weights;
  const bool parsed = MergeAllBut(
      onnx::ModelProto::kGraphFieldNumber, bytes, model,
      [&](std::string_view graph) { return MergeGraph(graph, *model.mutable_graph(), weights); });
  if (parsed && model.has_graph()) return weights;
  if (IsCutOffModel(bytes)) {
    return InputError("the file starts as an ONNX model and is cut off after ", bytes.size(),
                      " bytes; download or export it again");
  }
  return InputError("the file is not an ONNX model: ",
                    parsed ? "it has no graph" : "it is corrupt, or of another format");
}

}  // namespace tenon
