// Conversions between absl::Status and tenon.v1.Error. Nothing here uses gRPC.

#ifndef TENON_BASE_RPC_ERROR_PROTO_H_
#define TENON_BASE_RPC_ERROR_PROTO_H_

#include "absl/status/status.h"

namespace tenon {

namespace v1 {
class Error;
}  // namespace v1

// `status` must not be OK. The message is made fit to send: valid UTF-8, of bounded length.
v1::Error ToProto(const absl::Status& status);

// Never OK: a code that names no error becomes kUnknown.
absl::Status FromProto(const v1::Error& proto);

}  // namespace tenon

#endif  // TENON_BASE_RPC_ERROR_PROTO_H_
