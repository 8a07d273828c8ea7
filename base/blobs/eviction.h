#ifndef TENON_BASE_BLOBS_EVICTION_H_
#define TENON_BASE_BLOBS_EVICTION_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"

namespace tenon {

// The size that folders of cached files may have. A file's last use is its time of access, so
// processes that share the folders keep what they need by using it now and then.
struct StoreLimit {
  // How often to evict, and to touch the files that must stay.
  absl::Duration interval() const { return std::min(grace / 3, absl::Minutes(1)); }

  int64_t bytes = int64_t{50} << 30;
  absl::Duration grace = absl::Minutes(10);  // A file that was used this recently is kept.
};

// Whether this could name a file that Tenon caches: it is a digest, or a PendingFile's name.
bool IsEvictable(std::string_view name);

// Removes the least recently used files until `room` more bytes would fit, and any old PendingFile
// that a crashed writer left. Returns the bytes that remain. Hard links count once, and go
// together. It neither counts nor removes a file that fails IsEvictable, a path in `foreign`, or a
// file that everyone can read. A file whose name is in `kept` stays, as long as such files take at
// most half of the limit.
int64_t Evict(const std::vector<std::string>& folders,
              const absl::flat_hash_set<std::string>& foreign, const StoreLimit& limit,
              int64_t room = 0, const absl::flat_hash_set<std::string>& kept = {});

}  // namespace tenon

#endif  // TENON_BASE_BLOBS_EVICTION_H_
