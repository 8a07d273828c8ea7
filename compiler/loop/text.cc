#include "compiler/loop/text.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text/quoted.h"
#include "compiler/loop/block.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// A shared expression with longer text than this gets a name.
constexpr size_t kMaxRepeatedText = 32;

// Indexed by the enumerations. An operator that starts with a letter or "@" prints as a call.
constexpr std::string_view kBinaryNames[] = {
    " + ",  " - ",          "*",           " / ",          " % ",         "floordiv",    "floormod",
    "min",  "max",          " == ",        " != ",         " < ",         " <= ",        " > ",
    " >= ", "@bitwise_and", "@bitwise_or", "@bitwise_xor", "@shift_left", "@shift_right"};
constexpr std::string_view kIntrinsicNames[] = {
    "fabs", "ceil",  "floor",       "nearbyint",   "trunc",        "sqrt",         "sin",
    "cos",  "exp",   "log",         "erf",         "tanh",         "pow",          "copysign",
    "fma",  "isnan", "bitwise_not", "reinterpret", "if_then_else", "checked_index"};
constexpr std::string_view kLoopNames[] = {"for", "parallel", "vectorized", "unrolled", "bound"};

static_assert(std::size(kBinaryNames) == static_cast<size_t>(BinaryOp::kShiftRight) + 1);
static_assert(std::size(kIntrinsicNames) == static_cast<size_t>(Intrinsic::kCheckedIndex) + 1);

// As "f32", "u8" or "bf16".
std::string Suffix(DType dtype) {
  const std::string name = dtype.name();
  return absl::StrCat(name.substr(0, name[0] == 'b' ? 2 : 1), int{dtype.bits});
}

// An int64 has no suffix either, since what it is combined with shows its type.
std::string IntText(const Expr& constant) {
  const DType dtype = constant->dtype;
  if (dtype.is_bool()) return constant->integer != 0 ? "True" : "False";
  if (dtype == kInt32 || dtype == kInt64) return absl::StrCat(constant->integer);
  return dtype.is_signed() ? absl::StrCat(constant->integer, Suffix(dtype))
                           : absl::StrCat(static_cast<uint64_t>(constant->integer), Suffix(dtype));
}

std::string FloatText(const Expr& constant) {
  const double real = constant->real;
  const std::string suffix = Suffix(constant->dtype);
  if (std::isnan(real)) {
    return absl::StrCat("nan(0x", absl::Hex(std::bit_cast<uint64_t>(real)), ")", suffix);
  }
  char digits[32];
  char* const end = constant->dtype == kFloat64
                        ? std::to_chars(digits, std::end(digits), real).ptr
                        : std::to_chars(digits, std::end(digits), static_cast<float>(real)).ptr;
  return std::string(digits, end) + suffix;
}

// In quotes, unless it cannot be taken for anything but a name.
std::string NameText(std::string_view name) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; };
  const bool is_constant =
      name == "True" || name == "False" || name.starts_with("inff") || name.starts_with("infbf");
  if (!name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, is_plain) &&
      !is_constant) {
    return std::string(name);
  }
  return Quoted(name);
}

std::string TypeText(const Expr& variable) {
  const PointerType* pointer = variable->pointer.get();
  if (pointer == nullptr) return variable->dtype.name();
  return absl::StrCat("Pointer(", pointer->scope.empty() ? "" : NameText(pointer->scope) + " ",
                      pointer->element, ")");
}

class Printer {
 public:
  std::string Take() { return std::move(text_); }

  void PrintFunction(const Function& function) {
    for (const Expr& size : function.sizes) NameOf(size);
    std::vector<std::string> parameters;
    parameters.reserve(function.parameters.size());
    for (const Buffer& buffer : function.parameters) parameters.push_back(Declaration(buffer));
    Braces(absl::StrCat("fn ", NameText(function.name), "(", absl::StrJoin(parameters, ", "), ")",
                        function.attributes.empty() ? "" : " attrs = ",
                        AnnotationsText(function.attributes)),
           function.body);
  }

  void PrintStmt(const Stmt& statement) {
    std::vector<std::string> operands;
    for (const Expr& operand : statement->operands) operands.push_back(ExprText(operand));
    const Buffer& buffer = statement->buffer;
    switch (statement->kind) {
      case StmtKind::kFor:
        Braces(absl::StrCat(kLoopNames[static_cast<int>(statement->loop_kind)], " ",
                            NameOf(statement->variable), " in 0..", operands[0],
                            statement->name.empty() ? "" : " as ", statement->name),
               statement->children[0]);
        return;
      case StmtKind::kLet:
        Line(absl::StrCat("let ", ExprText(statement->variable), " = ", operands[0]));
        break;
      case StmtKind::kAllocate:
        Line(AllocationText(statement, operands[0]));
        break;
      case StmtKind::kIf:
        Braces(absl::StrCat("if ", operands[0]), statement->children[0]);
        if (!IsEmpty(statement->children[1])) Braces("else", statement->children[1]);
        return;
      case StmtKind::kStore: {
        const std::string value = operands.back();
        operands.pop_back();
        Line(absl::StrCat(Element(buffer, operands), " = ", value));
        break;
      }
      case StmtKind::kPrefetch:
        Line(absl::StrCat("prefetch ", Element(buffer, operands)));
        break;
      case StmtKind::kSeq:
        break;
      case StmtKind::kBlock:
        PrintBlock(statement, operands);
        return;
      case StmtKind::kRealize: {
        const std::string declaration = Declaration(buffer);
        Braces(absl::StrCat("realize(", declaration, ", ", RegionText(RegionOf(statement)), ", ",
                            operands[0], ")"),
               statement->children[0]);
        return;
      }
      case StmtKind::kAttribute:
        Line(
            absl::StrCat("attr [", operands[0], "] ", Quoted(statement->name), " = ", operands[1]));
        break;
      case StmtKind::kEvaluate:
        Line(operands[0]);
        break;
    }
    for (const Stmt& child : statement->children) PrintStmt(child);
  }

  // With `name_shared`, lines for the large parts that it uses twice come first.
  std::string ExprText(const Expr& root, bool name_shared = true) {
    Sharing sharing;
    if (name_shared && !root->operands.empty()) {
      ForEach(root, [&](const Expr& expr) {
        for (const Expr& operand : expr->operands) ++sharing.uses[operand.get()];
      });
    }
    return PartText(root, sharing);
  }

 private:
  struct Sharing {
    std::map<const ExprNode*, int> uses;
    std::map<const ExprNode*, std::string> names;
  };

  std::string PartText(const Expr& expr, Sharing& sharing) {
    if (sharing.names.contains(expr.get())) return sharing.names.at(expr.get());
    std::vector<std::string> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(PartText(operand, sharing));
    std::string text = NodeText(expr, operands);
    if (operands.empty() || sharing.uses[expr.get()] < 2 || text.size() <= kMaxRepeatedText) {
      return text;
    }
    const std::string name = absl::StrCat("$", shared_count_++);
    Line(absl::StrCat(name, " = ", text));
    return sharing.names[expr.get()] = name;
  }

  std::string AllocationText(const Stmt& allocation, const std::string& condition) {
    const Buffer& buffer = allocation->buffer;
    const std::string handle = absl::StrCat(NameOf(buffer->data), ": ", TypeText(buffer->data));
    std::string text =
        absl::StrCat("allocate(", handle, ", ", buffer->dtype, ", ", ShapeText(buffer), ")");
    if (!buffer->scope.empty())
      absl::StrAppend(&text, ", storage_scope = ", NameText(buffer->scope));
    if (!allocation->annotations.empty()) {
      absl::StrAppend(&text, ", annotations = ", AnnotationsText(allocation->annotations), ")");
    }
    return condition == "True" ? text : absl::StrCat(text, " if ", condition);
  }

  std::string AnnotationsText(const Annotations& annotations) {
    std::vector<std::string> entries;
    for (const auto& [key, value] : annotations)
      entries.push_back(Quoted(key) + ": " + ExprText(value));
    return entries.empty() ? "" : absl::StrCat("{", absl::StrJoin(entries, ", "), "}");
  }

  void PrintBlock(const Stmt& block, const std::vector<std::string>& values) {
    const BlockHead& head = *block->head;
    const auto remark = [&](std::string_view word, const std::string& text) {
      if (!text.empty()) Line(absl::StrCat(word, "(", text, ")"));
    };
    Open(absl::StrCat("block ", NameText(head.name)));
    for (size_t i = 0; i < head.axes.size(); ++i) {
      const BlockAxis& axis = head.axes[i];
      const std::string start = ExprText(axis.start);
      const std::string end = ExprText(axis.start + axis.extent);
      remark("bind",
             absl::StrCat(axis.kind == AxisKind::kSpatial ? "spatial " : "reduction ",
                          NameOf(axis.variable), " in ", start, "..", end, ", ", values[i]));
    }
    if (values.back() != "True") remark("where", values.back());
    for (const Region& region : head.reads) remark("reads", RegionText(region));
    for (const Region& region : head.writes) remark("writes", RegionText(region));
    for (const Buffer& buffer : head.allocations) remark("alloc_buffer", Declaration(buffer));
    for (const MatchedBuffer& match : head.matches) {
      const std::string source = RegionText(match.source);
      remark("match_buffer", absl::StrCat(Declaration(match.buffer), " = ", source));
    }
    remark("attrs", AnnotationsText(head.annotations));
    if (!IsEmpty(block->children[0])) Braces("with init()", block->children[0]);
    PrintStmt(block->children[1]);
    Close();
  }

  // A range of one element prints as its index, and any other as "start +: extent".
  std::string RegionText(const Region& region) {
    std::vector<std::string> ranges;
    for (const auto& [start, extent] : region.ranges) {
      ranges.push_back(ExprText(start));
      if (AsInt(extent) != 1) absl::StrAppend(&ranges.back(), " +: ", ExprText(extent));
    }
    return Element(region.buffer, ranges);
  }

  std::string NodeText(const Expr& expr, const std::vector<std::string>& operands) {
    const std::string list = absl::StrJoin(operands, ", ");
    const auto intrinsic = [&](std::string_view name) {
      return absl::StrCat("@tir.", name, "(", list, ", dtype=", expr->dtype, ")");
    };
    // Constant operands do not show whether they are 32 or 64 bits wide.
    const bool hides_type =
        expr->dtype.element() == kInt32 && !operands.empty() && AsInt(expr->operands.back());
    const std::string type = hides_type ? absl::StrCat(", dtype=", expr->dtype) : "";
    switch (expr->kind) {
      case ExprKind::kInt:
        return IntText(expr);
      case ExprKind::kFloat:
        return FloatText(expr);
      case ExprKind::kString:
        return Quoted(expr->name);
      case ExprKind::kVariable:
        // Its type is given where it first appears.
        return names_.contains(expr.get()) ? NameOf(expr) : NameOf(expr) + ": " + TypeText(expr);
      case ExprKind::kCast:
        return absl::StrCat("cast(", expr->dtype, ", ", list, ")");
      case ExprKind::kBinary: {
        std::string_view name = kBinaryNames[static_cast<int>(expr->op)];
        if (expr->dtype.is_bool() && expr->op == BinaryOp::kAnd) name = " && ";
        if (expr->dtype.is_bool() && expr->op == BinaryOp::kOr) name = " || ";
        if (name == " + " && operands[1].starts_with('-')) {
          return absl::StrCat("(", operands[0], " - ", operands[1].substr(1), ")");
        }
        if (name[0] == '@') return intrinsic(name.substr(1));
        if (absl::ascii_isalpha(name[0])) return absl::StrCat(name, "(", list, ")");
        return absl::StrCat("(", operands[0], name, operands[1], ")");
      }
      case ExprKind::kSelect:
        return absl::StrCat("select(", list, type, ")");
      case ExprKind::kLoad:
        return Element(expr->buffer, operands);
      case ExprKind::kRamp:
        return absl::StrCat("ramp(", list, ", ", expr->dtype.lanes, type, ")");
      case ExprKind::kBroadcast:
        return absl::StrCat("broadcast(", list, ", ", expr->dtype.lanes, type, ")");
      case ExprKind::kCall:
        if (expr->intrinsic == Intrinsic::kPrimitive) return intrinsic(expr->name);
        return intrinsic(kIntrinsicNames[static_cast<int>(expr->intrinsic)]);
    }
  }

  std::string Element(const Buffer& buffer, const std::vector<std::string>& indices) {
    return absl::StrCat(NameOf(buffer->data), "[", absl::StrJoin(indices, ", "), "]");
  }

  std::string ShapeText(const Buffer& buffer) {
    std::vector<std::string> extents;
    extents.reserve(buffer->shape.size());
    for (const Expr& extent : buffer->shape) extents.push_back(ExprText(extent, false));
    return absl::StrCat("[", absl::StrJoin(extents, ", "), "]");
  }

  std::string Declaration(const Buffer& buffer) {
    const std::string name = NameOf(buffer->data);
    return absl::StrCat(name, ": ", buffer->dtype, buffer->is_scalar() ? "" : ShapeText(buffer),
                        buffer->scope.empty() ? "" : " in " + NameText(buffer->scope));
  }

  // Different variables of one name print as name, name_1, name_2, ...
  std::string NameOf(const Expr& variable) {
    const std::string& name = variable->name;
    const auto [entry, is_new] = names_.try_emplace(variable.get());
    if (is_new) {
      std::string unique = name;
      while (!taken_.insert(unique).second) unique = absl::StrCat(name, "_", ++suffixes_[name]);
      entry->second = NameText(unique);
    }
    return entry->second;
  }

  void Line(std::string_view line) { absl::StrAppend(&text_, indent_, line, "\n"); }

  void Open(std::string_view head) {
    Line(absl::StrCat(head, " {"));
    indent_ += "  ";
  }

  void Close() {
    indent_.resize(indent_.size() - 2);
    Line("}");
  }

  void Braces(std::string_view head, const Stmt& body) {
    Open(head);
    PrintStmt(body);
    Close();
  }

  std::string text_;
  std::string indent_;
  std::map<const ExprNode*, std::string> names_;
  std::set<std::string> taken_;
  std::map<std::string, int> suffixes_;  // The last one tried for each name.
  int shared_count_ = 0;
};

}  // namespace

std::string ToText(const Expr& expr) { return Printer().ExprText(expr, false); }

std::string ToBriefText(const Expr& expr) {
  Printer printer;
  printer.ExprText(expr);  // Only the first appearance of a variable has its type.
  return printer.ExprText(expr, false);
}

std::string ToText(const Stmt& statement) {
  Printer printer;
  printer.PrintStmt(statement);
  return printer.Take();
}

std::string ToText(const Function& function) {
  Printer printer;
  printer.PrintFunction(function);
  return printer.Take();
}

}  // namespace tenon::loop
