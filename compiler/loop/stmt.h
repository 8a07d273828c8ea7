// Statements and functions of the loop IR. Like expressions, they are immutable and shared.

#ifndef TENON_COMPILER_LOOP_STMT_H_
#define TENON_COMPILER_LOOP_STMT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "compiler/loop/expr.h"

namespace tenon::loop {

struct BlockHead;  // In block.h.
struct StmtNode;
using Stmt = std::shared_ptr<const StmtNode>;
using Stmts = std::vector<Stmt>;

// Remarks that change no result. The values are constants.
using Annotations = std::map<std::string, Expr>;

// Of an allocation, for a GPU. How many iterations of the loop around it have a copy each, so that
// the later ones are filled while the first is used.
inline constexpr char kPipelineStages[] = "pipeline_stages";
inline constexpr int64_t kMaxPipelineStages = 8;
// Likewise. That tensor cores accumulate into it: "mma", or for float32 operands "mma_tf32". The
// last name is "mma" there too, and on a processor, the first of its micro-kernels that has the
// types.
inline constexpr char kTensorCores[] = "tensor_cores";
inline constexpr char kBestMicroKernel[] = "micro_kernel";

enum class StmtKind : uint8_t {
  // The operands, then the children.
  kFor,       // (extent) {body}: `variable` counts from 0.
  kLet,       // (value) {body}: binds `variable`.
  kAllocate,  // (condition) {body}: `buffer` exists, uninitialised, while the body runs.
  kIf,        // (condition) {then, else}. On a vector, it masks: see kMaskedLanes in passes.h.
  kStore,     // (indices..., value) {}: writes to `buffer`.
  kPrefetch,  // (indices...) {}: starts an element, which may be out of range, toward the cache.
  kSeq,       // () {statements...}
  // Normalize removes the rest.
  kBlock,      // (values..., predicate) {init, body}: binds the axes of `head`. See block.h.
  kRealize,    // (condition, start, extent, ...) {body}: allocates this part of `buffer` alone.
  kAttribute,  // (subject, value) {body}: remarks on the subject, under the key `name`.
  kEvaluate,   // (value) {}: a user's does nothing. GPU passes add their own, such as barriers.
};

// loop.proto numbers them alike.
enum class LoopKind : uint8_t {
  kSerial,
  kParallel,    // Iterations are independent. One inside another runs serially.
  kVectorized,  // Iterations are independent, and the extent is constant.
  kUnrolled,    // The extent is constant.
  kBound,       // Iterations are independent, and are the GPU threads or blocks of the axis `name`.
};

struct StmtNode {
  StmtKind kind;
  Exprs operands;
  Stmts children;
  Expr variable;
  Buffer buffer;
  LoopKind loop_kind = LoopKind::kSerial;
  std::string name;
  Annotations annotations;  // Of an allocation.
  std::shared_ptr<const BlockHead> head;

  // Of a store or a prefetch.
  Exprs indices() const;
};

// `thread` is for a bound loop: "blockIdx.x", "threadIdx.y", "vthread" and so on.
Stmt For(Expr variable, Expr extent, LoopKind kind, Stmt body, std::string thread = "");
// The same, with `variable` counting from the range's start.
Stmt For(Expr variable, const Range& range, LoopKind kind, Stmt body, std::string thread = "");
Stmt Let(Expr variable, Expr value, Stmt body);
// Where `condition` is false, the body of these two does not touch the buffer.
Stmt Allocate(Buffer buffer, Stmt body, Expr condition = Bool(true), Annotations annotations = {});
Stmt Realize(Buffer buffer, const std::vector<Range>& ranges, Expr condition, Stmt body);
Stmt If(Expr condition, Stmt then, Stmt otherwise = nullptr);
Stmt Store(Buffer buffer, Exprs indices, Expr value);
Stmt Prefetch(Buffer buffer, Exprs indices);
Stmt Attribute(Expr subject, std::string key, Expr value, Stmt body);
Stmt Evaluate(Expr value);
// Null statements are left out, and nested sequences are merged.
Stmt Seq(const Stmts& statements);

// A loop or a let whose body is built from its new variable.
Stmt For(std::string name, Expr extent, LoopKind kind, absl::FunctionRef<Stmt(const Expr&)> body);
inline Stmt Unrolled(const char* name, int64_t count, absl::FunctionRef<Stmt(const Expr&)> body) {
  return For(name, count, LoopKind::kUnrolled, body);
}
Stmt Let(std::string name, Expr value, absl::FunctionRef<Stmt(const Expr&)> body);

// `body` within lets for `definitions`, each of which may use those before it.
Stmt Define(const std::vector<Definition>& definitions, Stmt body);

// `original` over other operands and children.
Stmt WithParts(const Stmt& original, Exprs operands, Stmts children);

// The same loop, of a kind other than kBound.
inline Stmt WithKind(const Stmt& loop, LoopKind kind) {
  return For(loop->variable, loop->operands[0], kind, loop->children[0]);
}

inline bool IsLoop(const Stmt& statement, LoopKind kind) {
  return statement->kind == StmtKind::kFor && statement->loop_kind == kind;
}

bool IsEmpty(const Stmt& statement);

// Whether a loop can be bound to a thread axis of this name.
bool IsThreadAxis(std::string_view name);

// The caller passes a handle for each parameter, which is matched to that buffer.
struct Function {
  std::string name;
  std::vector<Buffer> parameters;  // No parameter that is written overlaps another.
  Stmt body;
  Exprs sizes;  // The variables in the parameters' shapes, unless the body defines them.
  Annotations attributes;
};

// Whether a kernel with these parameters has open extents. Its last parameter then holds them, and
// a launch passes that one after the workspace.
bool TakesExtents(const std::vector<Buffer>& parameters);

// `status`, as an error at `origin` if that is not empty.
absl::Status Blame(std::string_view origin, const absl::Status& status);

// The origin that Blame gave `status`, or empty. Annotating the status forgets it.
std::string BlamedOrigin(const absl::Status& status);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_STMT_H_
