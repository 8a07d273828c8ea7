#include "client/module_file.h"

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "tenon/v1/module.pb.h"

namespace tenon {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  explicit FirstError(std::string_view path) : path_(path) {}

  void RecordError(int line, int column, std::string_view message) override {
    status_.Update(InputError(path_, ":", line + 1, ":", column + 1, ": ", message));
  }

  const absl::Status& status() const { return status_; }

 private:
  std::string_view path_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<v1::Module> ParseModuleBytes(std::string_view bytes, std::string_view path) {
  if (bytes.empty()) return InputError(path, ": the file is empty");
  v1::Module module;
  // Most messages parse as any other, with their fields unknown.
  if (!module.ParseFromString(bytes) ||
      (module.nodes().empty() && module.globals().empty() && module.loop_globals().empty())) {
    return InputError(path, ": the file is cut off, or is not a binary tenon.v1.Module; the name ",
                      "of an ONNX model must end in .onnx, and that of text protobuf in .txtpb");
  }
  return module;
}

absl::StatusOr<v1::Module> ParseModuleText(std::string_view text, std::string_view path) {
  if (text.empty()) return InputError(path, ": the file is empty");
  if (absl::StrContains(text, '\0')) {
    return InputError(path, ": the file is binary or UTF-16; save it as UTF-8 text");
  }
  FirstError error(path);
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  v1::Module module;
  // Only a line feed ends a comment, which would otherwise swallow the lines after it.
  const std::string lines =
      absl::StrReplaceAll(absl::StripPrefix(text, kByteOrderMark), {{"\r\n", "\n"}, {"\r", "\n"}});
  const bool parsed = parser.ParseFromString(lines, &module);
  TENON_RETURN_IF_ERROR(error.status());
  // The text parser lets through strings that no server could decode.
  if (!parsed || !v1::Module().ParseFromString(module.SerializeAsString())) {
    return InputError(path, ": the file is not UTF-8 text");
  }
  return module;
}

}  // namespace tenon
