#ifndef TENON_SERVER_WORKFLOWS_SUSPECTS_H_
#define TENON_SERVER_WORKFLOWS_SUSPECTS_H_

#include <string>
#include <vector>

namespace tenon {

namespace v1 {
class Manifest;
}  // namespace v1

// Names of a model's nodes, as a launch gives them.
using Origins = std::vector<std::string>;

// A kernel, and the nodes to cut out of the model to get it again.
struct Suspect {
  std::string kernel;
  Origins origins;
};

// The launches of the main routine, in order.
std::vector<Suspect> LaunchesIn(const v1::Manifest& manifest);

// Likewise, but a launch that only prepares another's operand, such as its padding, is left out.
// One that took in another node's weights comes twice, the second time with that node, since it
// brings the rest of its work along and may change the kernel.
std::vector<Suspect> SuspectsIn(const v1::Manifest& manifest);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_SUSPECTS_H_
