// The passes that take a function from what a schedule gives to what a code generator takes.

#ifndef TENON_COMPILER_LOOP_PASSES_H_
#define TENON_COMPILER_LOOP_PASSES_H_

#include "absl/status/statusor.h"
#include "compiler/loop/stmt.h"

namespace tenon::loop {

// The function with only the statements and operations that the other passes take: no block,
// realize, attribute or evaluate, no two buffers with one handle, and no scalar parameter. It must
// pass Verify.
Function Normalize(Function function);

// Replaces each block with plain statements, and each access to a matched buffer with one to its
// source.
Stmt LowerBlocks(const Stmt& body);

// Gives every load, store and prefetch a single, row-major index.
Stmt FlattenAccesses(const Stmt& body);

// Replaces each vectorized loop with explicit vectors. A loop whose lanes would have to branch
// apart becomes serial. Accesses must be flat.
Stmt Vectorize(const Stmt& body);

// Whether `condition` holds for every value of `lane` between two for which it does.
bool IsConvex(const Expr& condition, const Expr& lane);

// Lets vectorized loops stay so where they are guarded, or where an open extent may be broadcast.
// Each becomes whole vectors where every lane does alike, masked ones at the end of a row, and a
// serial loop otherwise.
Stmt SpecializeVectors(const Stmt& body);

// Leaves no operation on float16 or bfloat16 but to load, store and choose them, and to cast them
// to and from float32. A code generator can then hold them as 16 bits.
Stmt WidenHalves(const Stmt& body);

// Those of the casts that a code generator does itself.
struct NativeCasts {
  bool to_bfloat16 = false;
  bool from_float16 = false;
};

// Turns the others into integer arithmetic.
Stmt ExpandHalfCasts(const Stmt& body, NativeCasts native = {});

// An error that names the first variable or buffer that is used where it is not defined, or is
// defined where it already is, or the first block that breaks a rule of block.h.
absl::Status Verify(const Function& function);

// An internal error if an allocation's size is not a constant, which every code generator needs.
absl::Status VerifyAllocations(const Stmt& body);

// Takes a normalised function through the passes in order, and verifies it after each.
absl::StatusOr<Function> Optimize(Function function, NativeCasts native = {});

// The name of a vectorised loop whose body is an if that holds in the first lane. Vectorize gives
// that if a vector as its condition, and the lanes in which it is false touch no memory.
inline constexpr char kMaskedLanes[] = "masked";

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_PASSES_H_
