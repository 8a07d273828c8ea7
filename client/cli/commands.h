// What each command does.

#ifndef TENON_CLIENT_CLI_COMMANDS_H_
#define TENON_CLIENT_CLI_COMMANDS_H_

#include "client/cli/arguments.h"
#include "client/cli/exit_status.h"
#include "client/cli/farm.h"

namespace tenon::cli {

// Does the command, and prints its report on standard output or its error on standard error.
ExitStatus Execute(const Arguments& arguments, Farm& farm);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_COMMANDS_H_
