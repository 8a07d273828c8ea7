#include "base/rpc/error_proto.h"

#include <string>

#include "base/status.h"
#include "tenon/v1/job.pb.h"
#include "utf8_validity.h"

namespace tenon {
namespace {

constexpr size_t kMaxMessageBytes = size_t{64} << 10;

}  // namespace

v1::Error ToProto(const absl::Status& status) {
  // A message may quote a model's bytes, and a receiver drops a proto whose string is not UTF-8.
  std::string message(status.message().substr(0, kMaxMessageBytes));
  for (size_t valid = 0; valid < message.size();) {
    valid += utf8_range::SpanStructurallyValid(std::string_view(message).substr(valid));
    if (valid < message.size()) message[valid] = '?';
  }
  v1::Error proto;
  proto.set_code(status.raw_code());
  proto.set_message(message);
  proto.set_needs_inputs(NeedsInputs(status));
  return proto;
}

absl::Status FromProto(const v1::Error& proto) {
  const auto code = static_cast<absl::StatusCode>(proto.code());
  const bool known = code > absl::StatusCode::kOk && code <= absl::StatusCode::kUnauthenticated;
  const absl::Status status(known ? code : absl::StatusCode::kUnknown, proto.message());
  return proto.needs_inputs() ? ForWantOfInputs(status) : status;
}

}  // namespace tenon
