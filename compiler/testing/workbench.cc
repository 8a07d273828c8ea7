#include "compiler/testing/workbench.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "base/devices/kinds.h"
#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/syntax/module_proto.h"
#include "compiler/syntax/print.h"
#include "compiler/target/target_map.h"
#include "compiler/testing/graphs.h"
#include "compiler/user_kernel/module.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/devices/discovery.h"
#include "runner/vm/model.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::test {

testing::AssertionResult IsClose(const Tensor& found, const Tensor& expected) {
  if (!found.dtype().is_float()) {
    return testing::AssertionResult(found == expected) << "the integers differ";
  }
  if (found.shape() != expected.shape()) return testing::AssertionFailure() << "the shapes differ";
  const std::vector<double> wanted = expected.ToDoubles();
  double scale = 1;
  for (const double value : wanted) scale = std::max(scale, std::abs(value));
  double tolerance = scale * (found.dtype() == kFloat64 ? 1e-11 : 1e-4);
  // One rounding of the result.
  if (found.dtype().is_half()) tolerance += scale * (found.dtype() == kFloat16 ? 0x1p-11 : 0x1p-8);
  for (int64_t i = 0; i < found.element_count(); ++i) {
    if (!(std::abs(found.GetDouble(i) - wanted[i]) <= tolerance) || std::isinf(scale)) {
      return testing::AssertionFailure()
             << "element " << i << " is " << found.GetDouble(i) << ", not " << wanted[i];
    }
  }
  return testing::AssertionSuccess();
}

Workbench::Workbench(std::string target)
    : target_(std::move(target)),
      environment_{.blobs = BlobFolder::Open(folder_.PathOf("blobs")).value(),
                   .kernel_cache = folder_.PathOf("kernels")} {
  if (target_.starts_with("llvm")) return;
  const DeviceKind& kind = *FindDeviceKind(Target::Parse(target_).value().device_kind());
  auto gpu = runner::OpenGpu(kind.emulator.empty() ? absl::StrCat(kind.name, ":0") : kind.emulator);
  if (gpu.ok()) gpu_ = *std::move(gpu);
}

bool Workbench::HostRunsTarget() const {
  return !absl::IsFailedPrecondition(Run(Op("abs", {Input("x", {})}), {Floats({}, {1})}).status());
}

graph::Expr Workbench::RandomWeight(const Shape& shape, DType dtype) {
  const Tensor value = RandomTensor({dtype, shape}, weight_seed_++);
  return graph::ImportConstant(value.type(), value.bytes(), environment_.blobs).value();
}

v1::CompileSpec Workbench::EmptySpec() const {
  v1::TargetMap targets;
  targets.add_targets(target_);
  v1::CompileSpec spec;
  *spec.mutable_targets() =
      ResolveTargetMap(targets, &runner::CpuDevice::Create()->description()).value();
  return spec;
}

v1::CompileSpec Workbench::SpecOf(std::string_view text) const {
  v1::CompileSpec spec = EmptySpec();
  spec.mutable_source()->mutable_text()->set_file_name("test.rly");
  spec.mutable_source()->mutable_text()->set_text(text);
  return spec;
}

v1::CompileSpec Workbench::SpecOf(const graph::Expr& body) const {
  v1::CompileSpec spec = EmptySpec();
  *spec.mutable_source()->mutable_module() =
      graph::EncodeModule({{{"main", FunctionOf(body)}}}, environment_.blobs).value();
  return spec;
}

v1::CompileSpec Workbench::SpecOf(const v1::LoopFunction& kernel) const {
  v1::CompileSpec spec = EmptySpec();
  *spec.mutable_source()->mutable_module() = user_kernel::ModuleOf(kernel);
  return spec;
}

absl::StatusOr<std::string> Workbench::Emit(const graph::Expr& body, std::string_view stage) const {
  return Emit(SpecOf(body), stage);
}

absl::StatusOr<std::string> Workbench::Emit(v1::CompileSpec spec, std::string_view stage) const {
  spec.set_emit(stage);
  TENON_ASSIGN_OR_RETURN(const v1::CompileResult result, Compile(spec, environment_));
  TENON_ASSIGN_OR_RETURN(const MappedFile text,
                         environment_.blobs.Read(FromProto(result.emitted())));
  return std::string(text.bytes());
}

absl::StatusOr<std::vector<Tensor>> Workbench::Run(const graph::Expr& body,
                                                   const std::vector<Tensor>& inputs) const {
  return Run(SpecOf(body), inputs);
}

absl::StatusOr<std::vector<Tensor>> Workbench::Run(const v1::CompileSpec& spec,
                                                   const std::vector<Tensor>& inputs) const {
  TENON_ASSIGN_OR_RETURN(std::vector<std::vector<Tensor>> outputs, RunEach(spec, {inputs}));
  return std::move(outputs[0]);
}

absl::StatusOr<std::vector<std::vector<Tensor>>> Workbench::RunEach(
    const v1::CompileSpec& spec, const std::vector<std::vector<Tensor>>& calls) const {
  const BlobFolder& blobs = environment_.blobs;
  TENON_ASSIGN_OR_RETURN(const v1::CompileResult result, Compile(spec, environment_));
  TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs.Read(FromProto(result.artifact())));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(file.bytes()));
  const auto cpu = runner::CpuDevice::Create();
  TENON_RETURN_IF_ERROR(cpu->SetThreads(spec.reference() ? 1 : 2));
  std::vector<runner::Device*> devices = {cpu.get()};
  if (gpu_ != nullptr) devices.push_back(gpu_.get());
  TENON_ASSIGN_OR_RETURN(runner::Model model, runner::Model::Load(manifest, blobs, devices));
  std::vector<std::vector<Tensor>> outputs;
  for (const std::vector<Tensor>& inputs : calls) {
    TENON_ASSIGN_OR_RETURN(outputs.emplace_back(), model.Run(inputs));
  }
  return outputs;
}

testing::AssertionResult Workbench::MatchesReference(const graph::Expr& body) const {
  return MatchesReference(body, SpecOf(body));
}

testing::AssertionResult Workbench::MatchesReferenceHoweverTuned(const graph::Expr& body) const {
  constexpr int kTries = 4;
  v1::CompileSpec listing = SpecOf(body);
  listing.mutable_tuning()->set_lists_knobs(true);
  const v1::CompileResult listed = Compile(listing, environment_).value();
  if (listed.tunable().empty()) return testing::AssertionFailure() << "no kernel has a knob";
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  for (int i = 0; i < kTries; ++i) {
    v1::CompileSpec spec = SpecOf(body);
    for (const v1::TunableKernel& kernel : listed.tunable()) {
      v1::KernelSchedule& schedule = *spec.mutable_tuning()->add_schedules() = kernel.schedule();
      for (const v1::Knob& knob : kernel.knobs()) {
        (*schedule.mutable_settings())[knob.name()] =
            knob.options(static_cast<int>(random() % knob.options_size()));
      }
    }
    if (auto matches = MatchesReference(body, spec); !matches)
      return matches << "\nwith " << spec.tuning().DebugString();
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Workbench::MatchesReference(const graph::Expr& body,
                                                     v1::CompileSpec spec) const {
  const graph::Expr function = FunctionOf(body);
  const auto failure = [&] {
    return testing::AssertionFailure() << "for " << target_ << "\n"
                                       << ToText(graph::Module{{{"main", function}}});
  };
  std::vector<Tensor> inputs;
  for (const graph::Expr& parameter : function->parameters()) {
    inputs.push_back(RandomTensor(parameter->type.tensor, inputs.size()));
  }
  const auto found = Run(spec, inputs);
  if (!found.ok()) return failure() << found.status();
  spec.set_reference(true);
  const auto expected = Run(spec, inputs);
  if (!expected.ok()) return failure() << "the reference: " << expected.status();
  for (size_t i = 0; i < found->size(); ++i) {
    if (const auto close = IsClose((*found)[i], (*expected)[i]); !close) {
      return failure() << "output " << i << ": " << close.message();
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tenon::test
