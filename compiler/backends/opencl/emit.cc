// Each lane of each node gets a constant of its own, so that shared nodes stay shared and no
// operator needs parentheses.

#include "compiler/backends/opencl/emit.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/backends/gpu/signature.h"
#include "compiler/backends/opencl/arithmetic.h"

namespace tenon::backends {
namespace {

using absl::StrCat;
using loop::Buffer;
using loop::Expr;
using loop::ExprKind;
using loop::Stmt;
using loop::StmtKind;

class EntryWriter {
 public:
  explicit EntryWriter(const loop::Launch& launch) : launch_(launch) {}

  std::string Write(const std::string& name, const std::vector<GpuParameter>& parameters) && {
    Line("kernel __attribute__((reqd_work_group_size(",
         absl::StrJoin(launch_.sizes.begin() + loop::kFirstThreadAxis, launch_.sizes.end(), ", "),
         ")))");
    Line("void ", name, "(");
    for (size_t i = 0; i < parameters.size(); ++i)
      Line("    global char* memory", i, ", long offset", i, ",");
    Within("    global char* faults, long faults_offset, long launch)", [&] {
      for (size_t i = 0; i < parameters.size(); ++i) {
        for (const auto& [buffer, offset] : parameters[i].parts) {
          const std::string type = StrCat("global ", OpenClType(buffer->dtype), "*");
          Line(type, " ", Name(buffer), " = (", type, ")(memory", i, " + offset", i, " + ", offset,
               ");");
        }
      }
      for (const Buffer& buffer : launch_.shared) Declare("local ", buffer);
      Emit(launch_.body);
    });
    return std::move(text_);
  }

 private:
  using Lane = std::pair<const loop::ExprNode*, int>;

  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, std::string(2 * depth_, ' '), parts..., "\n");
  }

  void Within(std::string_view head, absl::FunctionRef<void()> body) {
    const auto computed_before = computed_;
    Line(head, head.empty() ? "{" : " {");
    ++depth_;
    body();
    --depth_;
    Line("}");
    computed_ = computed_before;
  }

  std::string Fresh(std::string hint) {
    std::erase_if(hint, [](char c) { return !absl::ascii_islower(c); });
    return StrCat(hint.empty() ? "t" : hint, "_", ++names_);
  }

  const std::string& Name(const Buffer& buffer) {
    return buffers_[buffer.get()] = Fresh(buffer->name);
  }

  void Declare(std::string_view space, const Buffer& buffer) {
    Line(space, OpenClType(buffer->dtype), " ", Name(buffer), "[",
         PaddedBytes(buffer) / buffer->dtype.element().bytes(), "];");
  }

  std::string Define(DType dtype, std::string_view value) {
    std::string name = Fresh("");
    Line("const ", OpenClType(dtype), " ", name, " = ", value, ";");
    return name;
  }

  void Emit(const Stmt& statement) {
    computed_.clear();
    switch (statement->kind) {
      case StmtKind::kFor:
        return EmitLoop(statement);
      case StmtKind::kIf:
        Within(StrCat("if (", ValueOf(statement->operands[0]), ")"),
               [&] { Emit(statement->children[0]); });
        if (!IsEmpty(statement->children[1])) Within("else", [&] { Emit(statement->children[1]); });
        return;
      case StmtKind::kStore:
        return EmitStore(statement);
      case StmtKind::kEvaluate:
        if (Performs(statement, loop::kBarrier))
          Line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);");
        return;
      case StmtKind::kLet:
        for (int lane = 0; lane < statement->variable->dtype.lanes; ++lane)
          variables_[{statement->variable.get(), lane}] = ValueOf(statement->operands[0], lane);
        break;
      case StmtKind::kAllocate:
        Declare("", statement->buffer);
        break;
      case StmtKind::kPrefetch:
      case StmtKind::kSeq:
        break;
      case StmtKind::kBlock:
      case StmtKind::kRealize:
      case StmtKind::kAttribute:
        LOG(FATAL) << "loop::Normalize removes these";
    }
    for (const Stmt& child : statement->children) Emit(child);
  }

  void EmitLoop(const Stmt& loop) {
    const std::string extent = ValueOf(loop->operands[0]);
    const std::string index = variables_[{loop->variable.get(), 0}] = Fresh(loop->variable->name);
    const auto body = [&] { Emit(loop->children[0]); };
    const auto count = [&](std::string_view first, int64_t stride) {
      Within(
          absl::Substitute("for (long $0 = $1; $0 < $2; $0 += $3)", index, first, extent, stride),
          body);
    };
    const std::optional<int> axis = GpuAxisOf(loop);
    if (!axis) {
      if (loop->loop_kind == loop::LoopKind::kUnrolled) Line("#pragma unroll");
      return count("0", 1);
    }
    const std::string own =
        StrCat(*axis < loop::kFirstThreadAxis ? "get_group_id(" : "get_local_id(",
               *axis % loop::kFirstThreadAxis, ")");
    if (Strides(loop, *axis, launch_)) return count(own, launch_.sizes[*axis]);
    Line("const long ", index, " = ", own, ";");
    if (loop::AsInt(loop->operands[0]) == launch_.sizes[*axis]) return body();
    Within(StrCat("if (", index, " < ", extent, ")"), body);
  }

  std::string Element(const Buffer& buffer, const Expr& index, int lane) {
    return StrCat(buffers_.at(buffer.get()), "[", ValueOf(index, lane), "]");
  }

  // A vector is read whole before any of it is written.
  void EmitStore(const Stmt& store) {
    std::vector<std::string> lines(store->operands[1]->dtype.lanes);
    for (int lane = 0; std::cmp_less(lane, lines.size()); ++lane) {
      lines[lane] = Element(store->buffer, store->operands[0], lane);
      absl::StrAppend(&lines[lane], " = ", ValueOf(store->operands[1], lane), ";");
    }
    for (const std::string& line : lines) Line(line);
  }

  // A name or a constant.
  std::string ValueOf(const Expr& expr, int lane = 0) {
    if (expr->dtype.lanes == 1) lane = 0;
    if (expr->kind == ExprKind::kVariable) return variables_.at({expr.get(), lane});
    if (expr->kind == ExprKind::kBroadcast) return ValueOf(expr->operands[0]);
    if (expr->kind == ExprKind::kInt || expr->kind == ExprKind::kFloat)
      return OpenClArithmetic(expr, {});
    if (!computed_.contains({expr.get(), lane}))
      computed_[{expr.get(), lane}] = Compute(expr, lane);
    return computed_.at({expr.get(), lane});
  }

  std::string Compute(const Expr& expr, int lane) {
    if (IsCall(expr, loop::Intrinsic::kIfThenElse)) return ComputeIfThenElse(expr, lane);
    if (expr->kind == ExprKind::kLoad) {
      return Define(expr->dtype, Element(expr->buffer, expr->operands[0], lane) +
                                     (expr->dtype.is_bool() ? " != 0" : ""));
    }
    const bool is_fused = expr->dtype.is_float() && IsBinary(expr, loop::BinaryOp::kAdd) &&
                          IsBinary(expr->operands[1], loop::BinaryOp::kMul);
    std::vector<std::string> operands;
    for (const Expr& operand : is_fused
                                   ? loop::Exprs{expr->operands[0], expr->operands[1]->operands[0],
                                                 expr->operands[1]->operands[1]}
                                   : expr->operands) {
      operands.push_back(ValueOf(operand, lane));
    }
    // A compiler may round only once within one expression.
    if (is_fused)
      return Define(expr->dtype, StrCat(operands[0], " + ", operands[1], " * ", operands[2]));
    if (expr->kind == ExprKind::kRamp)
      return Define(expr->dtype, StrCat(operands[0], " + ", operands[1], " * ", lane));
    if (IsCall(expr, loop::Intrinsic::kCheckedIndex))
      return ComputeCheckedIndex(operands[0], operands[1], operands[2]);
    return Define(expr->dtype, OpenClArithmetic(expr, operands));
  }

  std::string ComputeIfThenElse(const Expr& call, int lane) {
    std::string result = Fresh("");
    Line(OpenClType(call->dtype), " ", result, ";");
    Within(StrCat("if (", ValueOf(call->operands[0], lane), ")"),
           [&] { Line(result, " = ", ValueOf(call->operands[1], lane), ";"); });
    Within("else", [&] { Line(result, " = ", ValueOf(call->operands[2], lane), ";"); });
    return result;
  }

  std::string ComputeCheckedIndex(const std::string& given, const std::string& extent,
                                  const std::string& check) {
    std::string index = Fresh("index");
    Line(absl::Substitute("long $0 = $1 < 0 ? $1 + $2 : $1;", index, given, extent));
    Within(absl::Substitute("if ((ulong)$0 >= (ulong)$1)", index, extent), [&] {
      Line("global long* record = (global long*)(faults + faults_offset);");
      Within("if (atomic_cmpxchg((volatile global int*)record, 0, 1) == 0)", [&] {
        Line("record[1] = launch, record[2] = ", check, ", record[3] = ", given,
             ", record[4] = ", extent, ";");
      });
      Line(index, " = 0;");
    });
    return index;
  }

  const loop::Launch& launch_;
  std::string text_;
  size_t depth_ = 0;
  int names_ = 0;
  std::map<const loop::BufferNode*, std::string> buffers_;
  std::map<Lane, std::string> variables_;
  // The nodes of the current statement whose constants are in scope.
  std::map<Lane, std::string> computed_;
};

}  // namespace

std::string GenerateOpenCl(const loop::GpuFunction& function) {
  std::string text;
  for (size_t i = 0; i < function.launches.size(); ++i) {
    absl::StrAppend(
        &text,
        EntryWriter(function.launches[i]).Write(EntryName(function, i), ParametersOf(function)),
        "\n");
  }
  return text;
}

}  // namespace tenon::backends
