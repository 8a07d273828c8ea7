#include "compiler/target/config.h"

#include <optional>
#include <vector>

#include "base/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon {
namespace {

using ::testing::ElementsAre;

class ConfigTest : public testing::Test {
 protected:
  static absl::StatusOr<CompilationConfig> Create(const std::vector<Target>& targets,
                                                  const VirtualDevice& default_device = {}) {
    return CompilationConfig::Create(targets, std::nullopt, default_device);
  }

  CompilationConfig GpuAndArmWithAPlainHost() const {
    return CompilationConfig::Create({gpu_, arm_}, plain_, {}).value();
  }

  const Target plain_ = Target::Parse("llvm").value();
  const Target arm_ = Target::Parse("llvm -mcpu arm64").value();
  const Target gpu_ = Target::Parse("nvidia/tesla-p40").value();
};

TEST_F(ConfigTest, GivesALoneGpuAPlainHost) {
  const CompilationConfig config = Create({gpu_}).value();
  EXPECT_THAT(config.targets(), ElementsAre(gpu_.WithHost(plain_)));
  EXPECT_EQ(config.host(), (CanonicalDevice{{"cpu", 0}, plain_}));
  EXPECT_EQ(config.default_device(), (CanonicalDevice{{"cuda", 0}, gpu_.WithHost(plain_)}));
}

TEST_F(ConfigTest, TakesTheHostThatALoneGpuNames) {
  EXPECT_EQ(Create({gpu_.WithHost(arm_)}).value().host().target, arm_);
}

TEST_F(ConfigTest, LetsALoneCpuHostItself) {
  const CompilationConfig config = Create({arm_.WithHost(arm_)}).value();
  EXPECT_EQ(config.host().target, arm_);
  EXPECT_THAT(config.targets(), ElementsAre(arm_.WithHost(arm_)));
}

TEST_F(ConfigTest, PrefersTheHostThatTargetsNameToTheirCpu) {
  const CompilationConfig config =
      Create({arm_.WithHost(plain_), gpu_.WithHost(plain_)}, {"cuda"}).value();
  EXPECT_THAT(config.targets(), ElementsAre(arm_.WithHost(plain_), gpu_.WithHost(plain_)));
  EXPECT_EQ(config.host(), (CanonicalDevice{{"cpu", 0}, plain_}));
  EXPECT_EQ(config.default_device(), (CanonicalDevice{{"cuda", 0}, gpu_.WithHost(plain_)}));
}

TEST_F(ConfigTest, TakesAnExplicitHostForSeveralTargets) {
  const CompilationConfig config =
      CompilationConfig::Create({arm_.WithHost(arm_), gpu_.WithHost(arm_)}, arm_, {"cuda"}).value();
  EXPECT_THAT(config.targets(), ElementsAre(arm_.WithHost(arm_), gpu_.WithHost(arm_)));
  EXPECT_EQ(config.host(), (CanonicalDevice{{"cpu", 0}, arm_}));
  EXPECT_EQ(config.default_device(), (CanonicalDevice{{"cuda", 0}, gpu_.WithHost(arm_)}));
}

TEST_F(ConfigTest, RefusesADefaultDeviceOfNoValidKind) {
  EXPECT_THAT(Create({gpu_}, {"abacus"}), IsInputFaultWith("no kind of device \"abacus\""));
  EXPECT_THAT(Create({gpu_}, {.id = 1}), IsInputFaultWith("does not state its kind"));
}

TEST_F(ConfigTest, RefusesADefaultDeviceWithNoTarget) {
  EXPECT_THAT(Create({gpu_}, {"metal"}), IsInputFaultWith("no target for metal, only cuda"));
}

TEST_F(ConfigTest, HasNoDefaultAmongSeveralAccelerators) {
  EXPECT_THAT(Create({gpu_, Target::Parse("ext_dev").value()}),
              IsInputFaultWith("none is for the CPU"));
}

TEST_F(ConfigTest, GivesEachKindOfDeviceItsTarget) {
  const CompilationConfig config = GpuAndArmWithAPlainHost();
  for (const Target& target : {arm_, gpu_}) {
    const CanonicalDevice canonical = config.Canonical({target.device_kind()}).value();
    EXPECT_EQ(canonical, (CanonicalDevice{{target.device_kind(), 0}, target.WithHost(plain_)}));
    EXPECT_EQ(config.Canonical({target.device_kind()}).value(), canonical);
    EXPECT_EQ(config.Canonical(canonical.device).value(), canonical);
  }
}

TEST_F(ConfigTest, HasNoCanonicalDeviceForAnOpenKind) {
  const CompilationConfig config = GpuAndArmWithAPlainHost();
  EXPECT_THAT(config.Canonical({}), IsInputFaultWith("does not state its kind"));
  EXPECT_THAT(config.Canonical({"", 3, "local"}), IsInputFaultWith("does not state its kind"));
}

TEST_F(ConfigTest, HasNoCanonicalDeviceForAKindWithNoTarget) {
  EXPECT_THAT(GpuAndArmWithAPlainHost().Canonical({"metal"}),
              IsInputFaultWith("no target for metal, only cuda, llvm; add --target metal"));
}

TEST_F(ConfigTest, LendsTheHostsTargetToEveryCpu) {
  EXPECT_EQ(Create({gpu_}).value().Canonical({"cpu", 2, "sram"}).value(),
            (CanonicalDevice{{"cpu", 2, "sram"}, plain_}));
}

TEST_F(ConfigTest, RefusesTwoHostsUnlessOneIsChosen) {
  const std::vector<Target> targets = {arm_.WithHost(arm_), gpu_.WithHost(plain_)};
  EXPECT_THAT(Create(targets), IsInputFaultWith("name two hosts"));
  EXPECT_THAT(CompilationConfig::Create(targets, arm_, {}).value().targets(),
              ElementsAre(arm_.WithHost(arm_), gpu_.WithHost(arm_)));
}

}  // namespace
}  // namespace tenon
