#ifndef TENON_CLIENT_CLI_ADMIN_DOCTOR_H_
#define TENON_CLIENT_CLI_ADMIN_DOCTOR_H_

#include "client/cli/arguments.h"
#include "client/cli/farm.h"
#include "client/cli/reports.h"

namespace tenon::cli {

// Looks at this machine, and at the server. With none given, it starts a private farm, and checks a
// small model on each kind of device.
Report Doctor(const Arguments& arguments, Farm& farm);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_ADMIN_DOCTOR_H_
