// The instruction-set extensions that artifacts may require and runners state.

#ifndef TENON_BASE_DEVICES_CPU_FEATURES_H_
#define TENON_BASE_DEVICES_CPU_FEATURES_H_

#include <string_view>

namespace tenon {

struct CpuFeature {
  std::string_view architecture;
  std::string_view name;        // LLVM's spelling, which the protocol uses.
  std::string_view linux_name;  // The spelling in /proc/cpuinfo.
};

// The extensions that LLVM may select for generated code. Those that only an intrinsic can reach
// (AES, XSAVE) are left out, so that a virtual machine which hides one still matches.
inline constexpr CpuFeature kCpuFeatures[] = {
    {"x86_64", "sse3", "pni"},
    {"x86_64", "ssse3", "ssse3"},
    {"x86_64", "sse4.1", "sse4_1"},
    {"x86_64", "sse4.2", "sse4_2"},
    {"x86_64", "sse4a", "sse4a"},
    {"x86_64", "popcnt", "popcnt"},
    {"x86_64", "avx", "avx"},
    {"x86_64", "avx2", "avx2"},
    {"x86_64", "fma", "fma"},
    {"x86_64", "fma4", "fma4"},
    {"x86_64", "xop", "xop"},
    {"x86_64", "tbm", "tbm"},
    {"x86_64", "f16c", "f16c"},
    {"x86_64", "bmi", "bmi1"},
    {"x86_64", "bmi2", "bmi2"},
    {"x86_64", "lzcnt", "abm"},
    {"x86_64", "movbe", "movbe"},
    {"x86_64", "gfni", "gfni"},
    {"x86_64", "avxvnni", "avx_vnni"},
    {"x86_64", "avx512f", "avx512f"},
    {"x86_64", "avx512bw", "avx512bw"},
    {"x86_64", "avx512cd", "avx512cd"},
    {"x86_64", "avx512dq", "avx512dq"},
    {"x86_64", "avx512vl", "avx512vl"},
    {"x86_64", "avx512ifma", "avx512ifma"},
    {"x86_64", "avx512vbmi", "avx512vbmi"},
    {"x86_64", "avx512vbmi2", "avx512_vbmi2"},
    {"x86_64", "avx512vnni", "avx512_vnni"},
    {"x86_64", "avx512bf16", "avx512_bf16"},
    {"x86_64", "avx512fp16", "avx512_fp16"},
    {"aarch64", "neon", "asimd"},
    {"aarch64", "fullfp16", "asimdhp"},
    {"aarch64", "dotprod", "asimddp"},
    {"aarch64", "sha3", "sha3"},
    {"aarch64", "bf16", "bf16"},
    {"aarch64", "i8mm", "i8mm"},
    {"aarch64", "sve", "sve"},
    {"aarch64", "sve2", "sve2"},
};

}  // namespace tenon

#endif  // TENON_BASE_DEVICES_CPU_FEATURES_H_
