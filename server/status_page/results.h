// The sections of a job's page that show what it gave.

#ifndef TENON_SERVER_STATUS_PAGE_RESULTS_H_
#define TENON_SERVER_STATUS_PAGE_RESULTS_H_

#include "server/status_page/html.h"
#include "tenon/v1/job.pb.h"

namespace tenon::status_page {

Html Results(const v1::JobResult& result);

}  // namespace tenon::status_page

#endif  // TENON_SERVER_STATUS_PAGE_RESULTS_H_
