// The status page: what a farm is doing, as HTML with no script. Every link is relative, so a proxy
// may put it under any path.
//
//   ./             FarmPage       jobs?q=&before=    JobsPage      job?id=    JobPage
//   model?name=    ModelPage      placement.svg?id=  PlacementOf   style.css  kStyle

#ifndef TENON_SERVER_STATUS_PAGE_PAGES_H_
#define TENON_SERVER_STATUS_PAGE_PAGES_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/blobs/blob_store.h"
#include "server/store/job_view.h"

namespace tenon::status_page {

// The runners, the queue, and the newest jobs.
absl::StatusOr<std::string> FarmPage(const JobView& store, const v1::ListRunnersResponse& fleet);

// The newest jobs before one (or before none) that have every word of `query` in their id, name,
// kind, state, runner, submitter or tags.
absl::StatusOr<std::string> JobsPage(const JobView& store, const std::string& query,
                                     const std::string& before);

absl::StatusOr<std::string> JobPage(const JobView& store, BlobStore& blobs, const std::string& id);

// The timings and the jobs of one Job.name.
absl::StatusOr<std::string> ModelPage(const JobView& store, const std::string& name);

// An SVG document. With none to give, kNotFound says why.
absl::StatusOr<std::string> PlacementOf(const JobView& store, BlobStore& blobs,
                                        const std::string& id);

extern const char kStyle[];

}  // namespace tenon::status_page

#endif  // TENON_SERVER_STATUS_PAGE_PAGES_H_
