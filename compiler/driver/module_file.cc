#include "compiler/driver/module_file.h"

#include <limits>

#include "base/status.h"
#include "compiler/syntax/module_proto.h"
#include "compiler/syntax/print.h"
#include "google/protobuf/text_format.h"

namespace tenon {
namespace {

constexpr int64_t kEveryConstant = std::numeric_limits<int64_t>::max();
// Text that is meant to be read shows constants up to this size in all.
constexpr int64_t kReadableConstantBytes = 64 << 10;

std::string TextOf(const v1::Module& module) {
  std::string text;
  google::protobuf::TextFormat::PrintToString(module, &text);
  return text;
}

}  // namespace

absl::StatusOr<std::string> Serialize(const graph::Module& module, v1::PlanSettings::Form form,
                                      const BlobFolder& blobs) {
  if (form == v1::PlanSettings::FORM_UNSPECIFIED) {
    return module.loop_functions.empty() ? ToWholeText(module, blobs, kReadableConstantBytes)
                                         : ToTextProto(module, blobs);
  }
  if (form == v1::PlanSettings::FORM_GRAPH_TEXT) return ToWholeText(module, blobs, kEveryConstant);
  TENON_ASSIGN_OR_RETURN(const v1::Module proto, EncodeModule(module, blobs, kEveryConstant));
  if (proto.ByteSizeLong() > std::numeric_limits<int>::max()) {
    return InputError("the module passes protobuf's limit of 2 GiB; write it as graph text");
  }
  if (form == v1::PlanSettings::FORM_TEXT_PROTO) return TextOf(proto);
  if (form == v1::PlanSettings::FORM_BINARY_PROTO) return proto.SerializeAsString();
  return Unsupported("this Tenon knows no form ", form, " of a module");
}

absl::StatusOr<std::string> ToTextProto(const graph::Module& module, const BlobFolder& blobs) {
  TENON_ASSIGN_OR_RETURN(const v1::Module proto, EncodeModule(module, blobs));
  return TextOf(proto);
}

}  // namespace tenon
