#ifndef TENON_SERVER_STATUS_PAGE_LAYERS_H_
#define TENON_SERVER_STATUS_PAGE_LAYERS_H_

#include "server/status_page/html.h"
#include "tenon/v1/job.pb.h"

namespace tenon::status_page {

// The error along a model, as a plot and a table. Empty if the job did not ask for it.
Html Layers(const v1::JobResult& result);

}  // namespace tenon::status_page

#endif  // TENON_SERVER_STATUS_PAGE_LAYERS_H_
