#ifndef TENON_CLIENT_CLI_SHELL_SCRIPTS_H_
#define TENON_CLIENT_CLI_SHELL_SCRIPTS_H_

#include <map>
#include <string>

namespace tenon::cli {

// By shell: the script with which it asks `tenon --complete` for its completions.
std::map<std::string, std::string> ShellScripts();

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_SHELL_SCRIPTS_H_
