#ifndef TENON_SERVER_COMPILE_ARTIFACT_CACHE_H_
#define TENON_SERVER_COMPILE_ARTIFACT_CACHE_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/blob_folder.h"

namespace tenon {

namespace v1 {
class CompileResult;
class CompileSpec;
}  // namespace v1

// Remembers the results of compiles, in a folder that any number of servers may share. An entry
// serves only the build that wrote it. Specs must have their targets resolved; those with no_cache
// are neither found nor kept.
class ArtifactCache {
 public:
  static absl::StatusOr<ArtifactCache> Open(std::string folder, BlobFolder blobs);

  // The earlier result, with no kernel counted as compiled, if all its blobs are still there.
  std::optional<v1::CompileResult> Find(const v1::CompileSpec& spec) const;

  // A failure is only logged: the compile has its result either way.
  void Keep(const v1::CompileSpec& spec, const v1::CompileResult& result) const;

 private:
  ArtifactCache(std::string folder, BlobFolder blobs)
      : folder_(std::move(folder)), blobs_(std::move(blobs)) {}

  std::string PathOf(const v1::CompileSpec& spec) const;

  std::string folder_;
  BlobFolder blobs_;
};

}  // namespace tenon

#endif  // TENON_SERVER_COMPILE_ARTIFACT_CACHE_H_
