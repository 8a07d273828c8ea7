#ifndef TENON_COMPILER_BACKENDS_CPU_DOT_PRODUCT_H_
#define TENON_COMPILER_BACKENDS_CPU_DOT_PRODUCT_H_

#include <cstdint>
#include <string_view>

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace tenon::backends {

// An instruction that adds a group of products to each lane of 32 bits. Those of bytes are exact.
struct DotProduct {
  enum class Form : uint8_t {
    kPairs,          // Both sides are widened to 16 bits, so the left may have either sign.
    kUnsignedQuads,  // Of uint8 by int8.
    kSignedQuads,    // Of int8 by int8.
    kBFloat16Pairs,  // It takes denormals as zeros.
  };

  int64_t depth() const { return form == Form::kPairs || form == Form::kBFloat16Pairs ? 2 : 4; }

  // Whether EmitCodeProduct is exact for codes of this many bits.
  bool TakesCodesOf(int64_t bits) const { return form == Form::kUnsignedQuads || bits < 8; }

  // The one with this name, which must be in the table.
  static const DotProduct& Named(std::string_view name);

  std::string_view feature;  // That a processor must have.
  int64_t vector_bits;
  Form form;
  std::string_view name;  // LLVM's.
  // For kPairs: the instruction that adds pairs of products of bytes, and saturates at 16 bits.
  std::string_view on_bytes;
};

// The best first.
inline constexpr DotProduct kDotProducts[] = {
    {"avx512vnni", 512, DotProduct::Form::kUnsignedQuads, "llvm.x86.avx512.vpdpbusd.512"},
    {"avxvnni", 256, DotProduct::Form::kUnsignedQuads, "llvm.x86.avx512.vpdpbusd.256"},
    {"avx512bw", 512, DotProduct::Form::kPairs, "llvm.x86.avx512.pmaddw.d.512",
     "llvm.x86.avx512.pmaddubs.w.512"},
    {"avx2", 256, DotProduct::Form::kPairs, "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.pmadd.ub.sw"},
    {"ssse3", 128, DotProduct::Form::kPairs, "llvm.x86.sse2.pmadd.wd",
     "llvm.x86.ssse3.pmadd.ub.sw.128"},
    {"dotprod", 128, DotProduct::Form::kSignedQuads, "llvm.aarch64.neon.sdot"},
    {"avx512bf16", 512, DotProduct::Form::kBFloat16Pairs, "llvm.x86.avx512bf16.dpbf16ps.512"},
};

// `sums` plus the products of the one group in `left`, which has 32 bits in all, and each lane's
// group in `right`. With no name, plain multiplies and adds do the work of vpdpbusd.
llvm::Value* EmitDotProduct(llvm::IRBuilderBase& builder, std::string_view name, llvm::Value* sums,
                            llvm::Value* left, llvm::Value* right);

// `sums` plus the products of the four int8 in `word` and each lane's four unsigned `codes`.
llvm::Value* EmitCodeProduct(llvm::IRBuilderBase& builder, const DotProduct& dot, llvm::Value* sums,
                             llvm::Value* word, llvm::Value* codes);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_DOT_PRODUCT_H_
