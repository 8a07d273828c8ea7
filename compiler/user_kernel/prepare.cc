#include "compiler/user_kernel/prepare.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/status.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/text.h"
#include "compiler/loop/verify_memory.h"
#include "compiler/loop/walk.h"
#include "compiler/user_kernel/widen.h"

namespace tenon::user_kernel {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;
using loop::StmtKind;

// Bounds the code that a kernel becomes, and so the time that LLVM takes.
constexpr double kMaxWeight = 1 << 17;
constexpr double kWeightOfCall = 16;         // Some become a polynomial.
constexpr double kWeightOfAllocation = 256;  // Few enough of them fit on a thread's stack.

double WeightOf(const Stmt& statement) {
  double own = statement->kind == StmtKind::kAllocate ? kWeightOfAllocation : 1;
  for (const Expr& operand : statement->operands) {
    ForEach(operand, [&](const Expr& node) {
      own += node->kind == loop::ExprKind::kCall ? kWeightOfCall : 1;
    });
  }
  double inside = 0;
  for (const Stmt& child : statement->children) inside += WeightOf(child);
  if (IsLoop(statement, LoopKind::kUnrolled))
    inside *= static_cast<double>(statement->operands[0]->integer);
  // The narrowest vectors have four lanes.
  if (IsLoop(statement, LoopKind::kVectorized))
    inside *= 1 + static_cast<double>(statement->operands[0]->integer) / 4;
  return own + inside;
}

Stmt Serial(const Stmt& body) {
  return RewriteStmts(body, [](const Stmt& statement) {
    if (statement->kind != StmtKind::kFor) return statement;
    return WithKind(statement, LoopKind::kSerial);
  });
}

// `from_data`, and the variables of `body` whose values come from those or from a load.
Exprs VariablesFromData(const Stmt& body, Exprs from_data = {}) {
  if (body->variable && (Loads(body->operands[0]) || UsesAny(body->operands[0], from_data))) {
    from_data.push_back(body->variable);
  }
  for (const Stmt& child : body->children)
    from_data = VariablesFromData(child, std::move(from_data));
  return from_data;
}

// Has each index that comes from data checked as the kernel runs. With `all`, so is every other
// scalar one, which may not count from the end.
absl::Status CheckIndices(Prepared& kernel, bool all) {
  const Exprs from_data = VariablesFromData(kernel.function.body);
  const auto is_from_data = [&](const Expr& index) {
    return Loads(index) || UsesAny(index, from_data);
  };
  const auto is_checked = [&](const Expr& index) {
    return is_from_data(index) || (all && index->dtype.lanes == 1);
  };
  absl::Status status;
  const Stmt body = RewriteStmts(kernel.function.body, [&](const Stmt& statement) {
    // A prefetch may be out of range, and is only a hint.
    const bool drops = statement->kind == StmtKind::kPrefetch &&
                       std::ranges::any_of(statement->operands, is_checked);
    return drops ? loop::Seq({}) : statement;
  });
  kernel.function.body = RewriteAccesses(body, [&](loop::Access& access) {
    const Buffer& buffer = access.buffer;
    for (size_t axis = 0; axis < access.indices.size(); ++axis) {
      Expr& index = access.indices[axis];
      if (!is_checked(index)) continue;
      if (index->dtype.lanes != 1) {
        status.Update(loop::Blame(buffer->origin, Unsupported("a vector of indices into ",
                                                              buffer->name, " comes from data")));
        continue;
      }
      const std::string origin = absl::StrCat(buffer->origin, buffer->origin.empty() ? "" : ": ",
                                              "axis ", axis, " of ", buffer->name);
      std::vector<std::string>& origins = kernel.check_origins;
      if (std::ranges::count(origins, origin) == 0) origins.push_back(origin);
      const Expr& extent = buffer->shape[axis];
      index = CheckedIndex(index, is_from_data(index) ? extent : Select(Lt(index, 0), 0, extent),
                           std::ranges::find(origins, origin) - origins.begin());
    }
  });
  return status;
}

// Makes each allocation of open size a parameter, since only a runner can allocate it. Each
// iteration of the loops around it that may run at once, which are `concurrent`, gets a slice.
absl::StatusOr<Stmt> HoistOpenAllocations(const Stmt& statement, loop::Stmts concurrent,
                                          loop::Function& function) {
  const auto is_parallel = [](const Stmt& each) { return IsLoop(each, LoopKind::kParallel); };
  if (IsLoop(statement, LoopKind::kBound) ||
      (is_parallel(statement) && std::ranges::none_of(concurrent, is_parallel))) {
    concurrent.push_back(statement);
  }
  loop::Stmts children;
  for (const Stmt& child : statement->children) {
    TENON_ASSIGN_OR_RETURN(children.emplace_back(),
                           HoistOpenAllocations(child, concurrent, function));
  }
  const Buffer& local = statement->buffer;
  if (statement->kind != StmtKind::kAllocate || IsStatic(local->shape)) {
    return WithParts(statement, statement->operands, std::move(children));
  }
  Exprs shape;
  Exprs slice;
  for (const Stmt& each : concurrent) {
    shape.push_back(Max(each->operands[0], 0));
    slice.push_back(each->variable);
  }
  shape.insert(shape.end(), local->shape.begin(), local->shape.end());
  if (!IsSizeArithmetic(Product(shape), function.sizes)) {
    return loop::Blame(local->origin, Unsupported(local->name,
                                                  " has an open size within a parallel loop "
                                                  "whose extent the sizes do not decide"));
  }
  // A slice for each iteration is all that "local" asks for.
  const std::string scope = local->scope == "local" && !concurrent.empty() ? "" : local->scope;
  const Buffer hoisted = function.parameters.emplace_back(
      MakeBuffer(local->name, local->dtype, shape, scope, local->origin));
  return RewriteAccesses(children[0], [&](loop::Access& access) {
    if (access.buffer != local) return;
    access.buffer = hoisted;
    access.indices.insert(access.indices.begin(), slice.begin(), slice.end());
  });
}

// Defines the sizes within the function, from a last parameter that holds the open extents.
absl::Status DefineSizes(Prepared& kernel) {
  loop::Function& function = kernel.function;
  for (const Expr& size : function.sizes) {
    const auto defines = [&](const loop::Definition& definition) {
      return definition.variable.Is(size);
    };
    if (std::ranges::any_of(kernel.shapes.sizes, defines)) continue;
    return InputError("no input's shape decides the size ", size->name, " of ", function.name,
                      "; bind it, as with --dim ", size->name, "=N");
  }
  if (function.sizes.empty()) return absl::OkStatus();

  int64_t count = 0;
  for (const Buffer& buffer : function.parameters) {
    for (const Expr& extent : buffer->shape) {
      if (AsInt(extent)) continue;
      ++count;
      if (extent->kind == loop::ExprKind::kVariable) continue;
      kernel.shapes.requirements.push_back(
          {Le(0, extent), absl::StrCat("with inputs of these shapes, the extent ",
                                       ToBriefText(extent), " of ", buffer->name, " is negative")});
    }
  }
  const Buffer extents =
      function.parameters.emplace_back(loop::MakeBuffer("extents", loop::kIndex, {count}));
  std::vector<loop::Definition> definitions;
  for (const Exprs& shape : kernel.shapes.extents) {
    for (const Expr& extent : shape) {
      if (!AsInt(extent)) definitions.push_back({extent, Load(extents, {definitions.size()})});
    }
  }
  function.body = Define(definitions, Define(kernel.shapes.sizes, function.body));
  function.sizes.clear();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Prepared> Prepare(const graph::LoopFunction& kernel, Form form) {
  if (const Buffer output = form == Form::kScheduled ? nullptr : kernel.UndefinedOutput()) {
    return loop::Blame(output->origin,
                       InputError(output->name, " has no definition to compare ", kernel.code->name,
                                  " with; give its expected value"));
  }
  if (kernel.foreign && !kernel.code->sizes.empty()) {
    return InputError("the launch of ", kernel.code->name, " is fixed, so its size ",
                      kernel.code->sizes[0]->name, " cannot be open");
  }
  const loop::Function scheduled = Normalize(*kernel.code);
  loop::Function plain = *kernel.code;
  plain.body = Serial(kernel.plain != nullptr ? kernel.plain : plain.body);
  plain = Normalize(std::move(plain));

  // The plain loops come first: their indices are the ones that the user wrote.
  TENON_ASSIGN_OR_RETURN(const std::vector<loop::Requirement> requirements, VerifyBounds(plain));
  TENON_RETURN_IF_ERROR(VerifyMemory(scheduled));

  const auto input_count = static_cast<size_t>(kernel.input_count);
  Prepared prepared{.function = form == Form::kScheduled ? scheduled : plain,
                    .input_count = input_count,
                    .output_count = plain.parameters.size() - input_count};
  if (form == Form::kScheduled) prepared.foreign = kernel.foreign;
  loop::Function& function = prepared.function;
  if (form == Form::kPlainWide) function = WidenFloats(std::move(function));
  if (WeightOf(function.body) > kMaxWeight) {
    return InputError(function.name,
                      " would be too much code; unroll less, or store fewer tensors");
  }
  prepared.shapes =
      InputShapes::Of(std::span(function.parameters).first(input_count), function.sizes);
  std::ranges::copy_if(requirements, std::back_inserter(prepared.shapes.requirements),
                       [&](const loop::Requirement& each) {
                         return IsSizeArithmetic(each.condition, function.sizes);
                       });

  TENON_RETURN_IF_ERROR(CheckIndices(prepared, form != Form::kScheduled));
  TENON_ASSIGN_OR_RETURN(const Stmt body, HoistOpenAllocations(function.body, {}, function));
  function.body = SpecializeVectors(body);
  prepared.buffer_count = function.parameters.size();
  TENON_RETURN_IF_ERROR(DefineSizes(prepared));
  return prepared;
}

}  // namespace tenon::user_kernel
