#include "compiler/target/target.h"

#include <string>
#include <string_view>
#include <vector>

#include "base/testing.h"
#include "compiler/target/cpu_model.h"
#include "compiler/target/target_map.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tenon/v1/target.pb.h"

namespace tenon {
namespace {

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

RegisterTile TileOf(std::string_view target, const std::vector<std::string>& features,
                    DType dtype = kFloat32) {
  return CpuModel::For(Target::Parse(target).value(), features).Tile(dtype);
}

TEST(Target, HasOneCanonicalSpelling) {
  EXPECT_EQ(Target::Parse(" llvm\t--mcpu znver3  -mattr=+avx2,-fma").value().ToString(),
            "llvm -mattr=+avx2,-fma -mcpu=znver3");
}

TEST(Target, SaysWhatIsWrong) {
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

TEST(TargetMap, KeepsAStatedProcessor) {
  const v1::Device arm = DeviceWith("aarch64", {"neon"});
  EXPECT_EQ(Resolved("llvm -mcpu=znver3", &arm), "llvm -mcpu=znver3 -mtriple=x86_64-linux-gnu");
  EXPECT_EQ(RequirementOf(MapOf("llvm -mcpu=cortex-a72")).value().architecture(), "aarch64");
  EXPECT_EQ(RequirementOf(MapOf("llvm")).value().architecture(), "");
}

TEST(TargetMap, RefusesAllButOneCpu) {
  EXPECT_THAT(NeedsResolving(MapOf("cuda")), IsInputFaultWith("no code generator for cuda"));
  v1::TargetMap map = MapOf("llvm -mcpu=znver3");
  map.set_default_device("cuda:0");
  EXPECT_THAT(NeedsResolving(map), IsInputFaultWith("only cpu:0"));
  map.set_host("llvm -mcpu=haswell");
  EXPECT_THAT(NeedsResolving(map), IsInputFaultWith("one processor"));
  map.add_targets("llvm");
  EXPECT_THAT(NeedsResolving(map), IsInputFaultWith("has 2 for the CPU"));
}

TEST(CpuModel, DerivesItsTileFromTheRegisters) {
  EXPECT_EQ(TileOf("llvm", {}), (RegisterTile{5, 8}));
  EXPECT_EQ(TileOf("llvm", {"avx", "fma"}), (RegisterTile{6, 16}));
  EXPECT_EQ(TileOf("llvm", {"avx", "fma"}, kFloat64), (RegisterTile{6, 8}));
  EXPECT_EQ(TileOf("llvm", {"avx", "fma", "avx512f", "avx512vl"}), (RegisterTile{6, 64}));
  EXPECT_EQ(TileOf("llvm -vector-width=512", {"avx", "fma"}), (RegisterTile{6, 64}));
  EXPECT_EQ(TileOf("llvm", {"neon"}), (RegisterTile{6, 16}));
}

}  // namespace
}  // namespace tenon
