// Completes a command line from its own grammar, so that no shell's script lists a flag.

#ifndef TENON_BASE_FLAGS_COMPLETION_H_
#define TENON_BASE_FLAGS_COMPLETION_H_

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;
}  // namespace CLI

namespace tenon {

// The first argument with which a shell's script calls a program. The rest are the words to
// complete.
inline constexpr std::string_view kCompleteFlag = "--complete";

// The values of some flags and positional arguments, by their names.
using Choices = std::map<std::string, std::vector<std::string>>;

// What the last of `words` may become, a line each. With none, a shell offers files.
std::string Complete(const CLI::App& app, std::span<const std::string> words,
                     const Choices& choices = {});

}  // namespace tenon

#endif  // TENON_BASE_FLAGS_COMPLETION_H_
