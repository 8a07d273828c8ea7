#include "client/cli/shell_scripts.h"

namespace tenon::cli {
namespace {

constexpr char kBash[] = R"sh(_tenon() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _tenon tenon
)sh";

constexpr char kZsh[] = R"sh(#compdef tenon
_tenon() {
  local -a found
  found=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _tenon ]]; then _tenon "$@"; else compdef _tenon tenon; fi
)sh";

constexpr char kFish[] = R"sh(function __tenon_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    $words[1] --complete $words[2..] "$last" 2>/dev/null
end
complete -c tenon -f -n '__tenon_complete | string length -q' -a '(__tenon_complete)'
)sh";

}  // namespace

std::map<std::string, std::string> ShellScripts() {
  return {{"bash", kBash}, {"fish", kFish}, {"zsh", kZsh}};
}

}  // namespace tenon::cli
