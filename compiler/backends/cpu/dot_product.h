#ifndef TENON_COMPILER_BACKENDS_CPU_DOT_PRODUCT_H_
#define TENON_COMPILER_BACKENDS_CPU_DOT_PRODUCT_H_

#include <cstdint>
#include <string_view>

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace tenon::backends {

// An instruction that adds a group of products of bytes to each int32 lane, exactly.
struct DotProduct {
  enum class Form : uint8_t {
    kPairs,          // Both sides are widened to 16 bits, so the left may have either sign.
    kUnsignedQuads,  // Of uint8 by int8.
    kSignedQuads,    // Of int8 by int8.
  };

  int64_t depth() const { return form == Form::kPairs ? 2 : 4; }

  std::string_view feature;  // That a processor must have, if any.
  int64_t vector_bits;
  Form form;
  std::string_view name;  // LLVM's.
};

// The best first. vpmaddubsw is not among them, since it saturates.
inline constexpr DotProduct kDotProducts[] = {
    {"avx512vnni", 512, DotProduct::Form::kUnsignedQuads, "llvm.x86.avx512.vpdpbusd.512"},
    {"avxvnni", 256, DotProduct::Form::kUnsignedQuads, "llvm.x86.avx512.vpdpbusd.256"},
    {"avx512bw", 512, DotProduct::Form::kPairs, "llvm.x86.avx512.pmaddw.d.512"},
    {"avx2", 256, DotProduct::Form::kPairs, "llvm.x86.avx2.pmadd.wd"},
    {"ssse3", 128, DotProduct::Form::kPairs, "llvm.x86.sse2.pmadd.wd"},
    {"dotprod", 128, DotProduct::Form::kSignedQuads, "llvm.aarch64.neon.sdot"},
};

// Plain multiplies and adds, in the layout of vpdpbusd, for any processor and vector.
inline constexpr DotProduct kPortableDotProduct = {"", 0, DotProduct::Form::kUnsignedQuads,
                                                   "dot_product"};

// `sums` plus the products of the one group in `left` and each lane's group of int8 in `right`.
// The group on the left has 32 bits in all.
llvm::Value* EmitDotProduct(llvm::IRBuilderBase& builder, std::string_view name, llvm::Value* sums,
                            llvm::Value* left, llvm::Value* right);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_DOT_PRODUCT_H_
