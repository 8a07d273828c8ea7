// Calls a model whose state stays on the runner, and then takes that state to another session.
//
//   ./dev bazel run //examples:running_sum -- HOST:PORT

#include <cstdio>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "client/client.h"
#include "client/session.h"

namespace tenon {
namespace {

constexpr char kProgram[] = R"(
def @main(%x: float32, %sum: float32, output_names=["y", "new_sum"]) {
  (%sum + %x, %sum + %x)
})";

absl::Status Add(Session& session, double x, std::vector<NamedTensor> inputs = {}) {
  inputs.push_back({"x", Tensor::FromDoubles({kFloat32, {}}, {x})});
  TENON_ASSIGN_OR_RETURN(const std::vector<NamedTensor> outputs, session.Run(inputs));
  absl::PrintF("%g\n", outputs[0].tensor.GetDouble(0));
  return absl::OkStatus();
}

absl::Status Sum(const char* server) {
  TENON_ASSIGN_OR_RETURN(const auto client, Client::Open({.server = server}));
  const Model model = ModelOfText(kProgram, "sum.rly");
  const JobRequest request = {.compile = {.state = {{"new_sum", "sum"}}}};
  TENON_ASSIGN_OR_RETURN(const auto first, client->OpenSession(model, request));
  for (const double x : {1, 2, 3}) TENON_RETURN_IF_ERROR(Add(*first, x));

  TENON_ASSIGN_OR_RETURN(const std::vector<NamedTensor> state, first->State());
  TENON_ASSIGN_OR_RETURN(const auto second, client->OpenSession(model, request));
  TENON_RETURN_IF_ERROR(Add(*second, 4, state));

  TENON_RETURN_IF_ERROR(first->Reset());
  return Add(*first, 5);
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? tenon::Sum(argv[1]) : tenon::InputError("usage: running_sum HOST:PORT");
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
