// Identifies a message by its content, whatever the order of its maps. The results may differ
// between builds.

#ifndef TENON_BASE_BLOBS_FINGERPRINT_H_
#define TENON_BASE_BLOBS_FINGERPRINT_H_

#include <string>

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace tenon {

// Equal messages give equal bytes, and so one blob.
std::string StableBytes(const google::protobuf::MessageLite& message);

// The digest of its StableBytes.
std::string Fingerprint(const google::protobuf::MessageLite& message);

}  // namespace tenon

#endif  // TENON_BASE_BLOBS_FINGERPRINT_H_
