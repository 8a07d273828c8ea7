#ifndef TENON_SERVER_FINGERPRINT_H_
#define TENON_SERVER_FINGERPRINT_H_

#include <string>

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace tenon {

// A digest of the message's content, whatever the order of its maps. It may differ between builds.
std::string Fingerprint(const google::protobuf::MessageLite& message);

}  // namespace tenon

#endif  // TENON_SERVER_FINGERPRINT_H_
