// Times an artifact on one thread, in turns with a loop of nothing but fused multiply-adds. A
// core's speed drifts, so only neighbouring measurements can be compared.
//
//   beside_fma_peak MODEL.tenon PAIRS
//
// Each pair prints a line: the core's peak in FLOP/s, then the seconds of one call of the model.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/blobs/blob_folder.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/status.h"
#include "base/tensor.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/devices/cpu/fma_chains.h"
#include "runner/vm/model.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

double MeasurePeakFlops() {
  // About 20 ms, so that both halves of a pair meet as many interruptions.
  constexpr int64_t kSteps = 10'000'000;
  const auto start = std::chrono::steady_clock::now();
  const double operations = runner::RunFmaChains(kSteps);
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  return operations / spent.count();
}

absl::StatusOr<runner::Model> Load(const std::string& path, runner::CpuDevice& cpu) {
  TENON_ASSIGN_OR_RETURN(const ArtifactFile file, ArtifactFile::Open(path));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(file.manifest()));
  return runner::Model::Load(manifest, file, cpu);
}

// Zeros would draw less power, and so flatter the model.
std::vector<Tensor> RandomInputs(const runner::Model& model) {
  std::mt19937 engine(0);
  std::normal_distribution<double> normal;
  std::vector<Tensor> inputs;
  for (const auto& port : model.signature().inputs) {
    Tensor& input = inputs.emplace_back(port.type);
    for (int64_t i = 0; i < input.element_count(); ++i) input.SetDouble(i, normal(engine));
  }
  return inputs;
}

absl::Status Run(const std::vector<std::string>& arguments) {
  int pairs = 0;
  if (arguments.size() != 2 || !absl::SimpleAtoi(arguments[1], &pairs)) {
    return InputError("usage: beside_fma_peak MODEL.tenon PAIRS");
  }
  const auto cpu = runner::CpuDevice::Create();
  TENON_ASSIGN_OR_RETURN(runner::Model model, Load(arguments[0], *cpu));
  TENON_RETURN_IF_ERROR(model.Bind(RandomInputs(model)));
  TENON_RETURN_IF_ERROR(model.Time(/*calls=*/2).status());  // Warms it up.
  TENON_ASSIGN_OR_RETURN(const double once, model.Time(/*calls=*/1));
  const auto calls = static_cast<int64_t>(0.02 / once) + 1;
  for (int pair = 0; pair < pairs; ++pair) {
    const double peak = MeasurePeakFlops();
    TENON_ASSIGN_OR_RETURN(const double seconds, model.Time(calls));
    absl::PrintF("%.6e %.6e\n", peak, seconds / static_cast<double>(calls));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  const absl::Status status = tenon::Run({argv + 1, argv + argc});
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
