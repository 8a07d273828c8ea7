// The ports that CompileSpec.probing adds to a model, after its own.

#ifndef TENON_BASE_FORMATS_PROBE_PORTS_H_
#define TENON_BASE_FORMATS_PROBE_PORTS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace tenon {

inline constexpr std::string_view kProbePrefix = "tenon:probe:";

// An output of both models, with a layer's tensor as floats. The reference also has it as an input.
inline std::string ProbePort(size_t layer) { return absl::StrCat(kProbePrefix, layer); }

// An output of the model, if that tensor is quantised: the least and the greatest number that it
// can hold, and its step.
inline std::string ProbeRangePort(size_t layer) { return ProbePort(layer) + ":range"; }

// An input of the reference, and a bool: whether each layer reads the given tensors in place of the
// reference's own.
inline std::string ProbeSwitchPort() { return absl::StrCat(kProbePrefix, "switch"); }

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_PROBE_PORTS_H_
