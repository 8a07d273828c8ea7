// The protocol's constants, which a .proto file cannot hold.

#ifndef TENON_BASE_RPC_PROTOCOL_H_
#define TENON_BASE_RPC_PROTOCOL_H_

#include <cstddef>
#include <cstdint>

namespace tenon {

// Hello.protocol_version and Welcome.protocol_version.
inline constexpr uint32_t kRunnerProtocolVersion = 2;

// The size of the chunks in which blobs travel.
inline constexpr size_t kBlobChunkBytes = size_t{1} << 20;

}  // namespace tenon

#endif  // TENON_BASE_RPC_PROTOCOL_H_
