#include "compiler/target/target.h"

#include <string>
#include <string_view>
#include <vector>

#include "base/testing/testing.h"
#include "compiler/target/tags.h"
#include "compiler/target/target_map.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tenon/v1/target.pb.h"

namespace tenon {
namespace {

using ::testing::ElementsAre;

v1::TargetMap MapOf(std::string_view target) {
  v1::TargetMap map;
  map.add_targets(target);
  return map;
}

v1::Device DeviceWith(std::string_view architecture, const std::vector<std::string>& features) {
  v1::Device device;
  device.set_architecture(architecture);
  device.mutable_features()->Assign(features.begin(), features.end());
  return device;
}

// Also checks that resolving again changes nothing.
std::string Resolved(std::string_view target, const v1::Device* device = nullptr) {
  const v1::TargetMap map = ResolveTargetMap(MapOf(target), device).value();
  EXPECT_FALSE(NeedsResolving(map).value());
  EXPECT_EQ(ResolveTargetMap(map, nullptr).value().SerializeAsString(), map.SerializeAsString());
  return map.targets(0);
}

TEST(Target, HasOneCanonicalSpelling) {
  EXPECT_EQ(Target::Parse(" llvm\t--mcpu znver3  -mattr=+avx2,-fma").value().ToString(),
            "llvm -mattr=+avx2,-fma -mcpu=znver3");
}

TEST(Target, ReadsItsHostBack) {
  const Target target = Target::Parse(R"(cuda --host "llvm -mcpu znver3" -arch=sm_90a)").value();
  EXPECT_EQ(target.ToString(), "cuda -arch=sm_90a -host='llvm -mcpu=znver3'");
  EXPECT_EQ(Target::Parse(target.ToString()).value(), target);
  EXPECT_NE(target.WithoutHost(), target);
  EXPECT_EQ(target.device_kind(), "cuda");
  EXPECT_EQ(target.host->device_kind(), "cpu");
}

TEST(Target, ExpandsTags) {
  EXPECT_EQ(Target::Parse("nvidia/tesla-p40").value().ToString(), "cuda -arch=sm_61");
  EXPECT_EQ(Target::Parse("nvidia/h100").value().ToString(), "cuda -arch=sm_90");
  EXPECT_EQ(Target::Parse("nvidia/nvidia-a100").value().ToString(), "cuda -arch=sm_80");
  EXPECT_EQ(Target::Parse("nvidia/h100 -arch=sm_90a").value().ToString(), "cuda -arch=sm_90a");
  for (const std::string_view tag : TagNames()) EXPECT_THAT(Target::Parse(tag), IsOk());
}

TEST(Target, SaysWhatIsWrong) {
  EXPECT_THAT(Target::Parse("nvidia/h1"), IsInputFaultWith("no such tag; the tags are nvidia/"));
  EXPECT_THAT(Target::Parse("cuda -arch=90"), IsInputFaultWith("such as sm_90"));
  EXPECT_THAT(Target::Parse("cuda -host='llvm"), IsInputFaultWith("quote is not closed"));
  EXPECT_THAT(Target::Parse("cuda -host='llvm -host=llvm'"), IsInputFaultWith("no host of its"));
  EXPECT_THAT(Target::Parse(""), IsInputFaultWith("must start with one of llvm"));
  EXPECT_THAT(Target::Parse("llvm znver3"), IsInputFaultWith("expected an option, found znver3"));
  EXPECT_THAT(Target::Parse("llvm --"), IsInputFaultWith("expected an option"));
  EXPECT_THAT(Target::Parse("llvm -arch=sm_90"), IsInputFaultWith("no option -arch; it has -mcpu"));
  EXPECT_THAT(Target::Parse("llvm -mcpu"), IsInputFaultWith("a processor's name"));
  EXPECT_THAT(Target::Parse("llvm -mcpu=a -mcpu=b"), IsInputFaultWith("set twice"));
  EXPECT_THAT(Target::Parse("llvm -mattr=avx2"), IsInputFaultWith("such as +avx2"));
  EXPECT_THAT(Target::Parse("llvm -l1-cache=0"), IsInputFaultWith("from 1024"));
  EXPECT_THAT(Target::Parse("llvm -mtriple=riscv64-linux-gnu"), IsInputFaultWith("aarch64"));
}

TEST(TargetMap, ResolvesABareTargetFromItsDevice) {
  EXPECT_TRUE(NeedsResolving(MapOf("llvm")).value());
  EXPECT_EQ(Resolved("llvm"), "llvm -mcpu=x86-64-v3 -mtriple=x86_64-linux-gnu");

  v1::Device old = DeviceWith("x86_64", {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx"});
  old.set_l1_cache_bytes(16384);
  old.set_l2_cache_bytes(262144);
  EXPECT_EQ(Resolved("llvm -mcpu=native -l2-cache=4096", &old),
            "llvm -l1-cache=16384 -l2-cache=4096 -mcpu=x86-64-v2 -mtriple=x86_64-linux-gnu");
  const v1::Device arm = DeviceWith("aarch64", {"neon"});
  EXPECT_EQ(Resolved("llvm", &arm), "llvm -mcpu=generic -mtriple=aarch64-linux-gnu");
}

TEST(TargetMap, TakesTheDotProductsThatItsDeviceGainsBy) {
  const v1::Device intel = DeviceWith("x86_64", {"avx512bf16", "avx512vnni"});
  EXPECT_THAT(Resolved("llvm", &intel), testing::HasSubstr(" -dot-products=avx512vnni "));
  const v1::Device amd = DeviceWith("x86_64", {"avx512bf16", "avx512vnni", "sse4a"});
  EXPECT_THAT(Resolved("llvm", &amd), testing::HasSubstr(" -dot-products=avx512vnni,avx512bf16 "));
  const v1::Device arm = DeviceWith("aarch64", {"neon", "dotprod"});
  EXPECT_THAT(Resolved("llvm", &arm), testing::HasSubstr(" -dot-products=dotprod "));
  EXPECT_THAT(Target::Parse("llvm -dot-products=avx2"), IsInputFaultWith("some of avx512vnni"));
}

TEST(TargetMap, KeepsAStatedProcessor) {
  const v1::Device arm = DeviceWith("aarch64", {"neon"});
  EXPECT_EQ(Resolved("llvm -mcpu=znver3", &arm), "llvm -mcpu=znver3 -mtriple=x86_64-linux-gnu");
  EXPECT_EQ(RequirementOf(MapOf("llvm -mcpu=cortex-a72")).value().architecture(), "aarch64");
  EXPECT_EQ(RequirementOf(MapOf("llvm")).value().architecture(), "");
}

TEST(TargetMap, StatesItsHostAndItsDefaultDevice) {
  v1::TargetMap map = MapOf("cuda");
  v1::TargetMap resolved = ResolveTargetMap(map, nullptr).value();
  EXPECT_THAT(resolved.targets(), ElementsAre("cuda -arch=sm_80"));
  EXPECT_EQ(resolved.host(), "llvm -mcpu=x86-64-v3 -mtriple=x86_64-linux-gnu");
  EXPECT_EQ(resolved.default_device(), "cuda:0");
  EXPECT_EQ(Resolved("nvidia/jetson-orin-nano"), "cuda -arch=sm_87");

  map.add_targets("llvm");
  EXPECT_EQ(ResolveTargetMap(map, nullptr).value().default_device(), "cpu:0");
  map.set_default_device("cpu:1");
  EXPECT_EQ(ResolveTargetMap(map, nullptr).value().default_device(), "cpu:1");
}

TEST(TargetMap, TakesTheHostAndTheCpuForOneProcessor) {
  const auto processor = [](std::string_view target, std::string_view host) {
    v1::TargetMap map = MapOf(target);
    map.set_host(host);
    return ConfigOf(ResolveTargetMap(map, nullptr).value()).value().ProcessorTarget();
  };
  const Target zen = Target::Parse("llvm -mcpu=znver3 -mtriple=x86_64-linux-gnu").value();
  EXPECT_EQ(processor("llvm", "llvm -mcpu=znver3").value(), zen);
  EXPECT_EQ(processor("llvm -mcpu=znver3", "llvm").value(), zen);
  EXPECT_EQ(processor("cuda -host='llvm -mcpu=znver3'", "").value(), zen);
  EXPECT_THAT(processor("llvm -mcpu=znver3", "llvm -mcpu=haswell"),
              IsInputFaultWith("one processor"));
}

TEST(TargetMap, SaysWhatIsWrong) {
  v1::TargetMap map = MapOf("llvm -mcpu=znver3");
  map.set_default_device("cuda:0");
  EXPECT_THAT(NeedsResolving(map), IsInputFaultWith("there is no target for cuda:0"));
  map.set_default_device("cuda:x");
  EXPECT_THAT(NeedsResolving(map), IsInputFaultWith("the default device: \"cuda:x\" is no device"));
  map.clear_default_device();
  map.set_host("cuda");
  EXPECT_THAT(NeedsResolving(map), IsInputFaultWith("the host must be a CPU"));
  map.add_targets("llvm");
  EXPECT_THAT(NeedsResolving(map), IsInputFaultWith("has 2 for cpu"));
}

}  // namespace
}  // namespace tenon
