#include "server/fingerprint.h"

#include "base/digest.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/message_lite.h"

namespace tenon {

std::string Fingerprint(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream coder(&sink);
    coder.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&coder);
  }
  return Digest(bytes);
}

}  // namespace tenon
