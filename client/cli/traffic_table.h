#ifndef TENON_CLIENT_CLI_TRAFFIC_TABLE_H_
#define TENON_CLIENT_CLI_TRAFFIC_TABLE_H_

#include <string>

#include "tenon/v1/job.pb.h"

namespace tenon::cli {

// What each kernel asked of an emulated GPU's memories, for people.
std::string FormatTraffic(const v1::Execution& execution);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_TRAFFIC_TABLE_H_
