// Messages by their content, whatever the order of their maps. Both may differ between builds.

#ifndef TENON_BASE_BLOBS_FINGERPRINT_H_
#define TENON_BASE_BLOBS_FINGERPRINT_H_

#include <string>

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace tenon {

// Equal messages give equal bytes, and so one blob.
std::string StableBytes(const google::protobuf::MessageLite& message);

// The digest of those.
std::string Fingerprint(const google::protobuf::MessageLite& message);

}  // namespace tenon

#endif  // TENON_BASE_BLOBS_FINGERPRINT_H_
