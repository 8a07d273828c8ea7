// Models that also give the tensors within them.

#ifndef TENON_COMPILER_DRIVER_PROBES_PROBES_H_
#define TENON_COMPILER_DRIVER_PROBES_PROBES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/imported.h"

namespace tenon::v1 {
class CompileResult;
class Probing;
}  // namespace tenon::v1

namespace tenon::probes {

// See CompileSpec.dump.
absl::StatusOr<graph::Imported> WithDumps(graph::Imported model,
                                          const std::vector<std::string>& patterns);

// With the outputs of base/formats/probe_ports.h. It describes the layers in `result`.
absl::StatusOr<graph::Imported> WithProbes(graph::Imported model, const v1::Probing& probing,
                                           v1::CompileResult& result);

// `reference`, with the ports for each layer of `subject` whose tensor it has too.
absl::StatusOr<graph::Imported> WithProbesOf(graph::Imported subject, graph::Imported reference,
                                             const v1::Probing& probing);

}  // namespace tenon::probes

#endif  // TENON_COMPILER_DRIVER_PROBES_PROBES_H_
