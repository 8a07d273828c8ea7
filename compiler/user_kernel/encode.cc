#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "compiler/loop/block.h"
#include "compiler/loop/operations.h"
#include "compiler/user_kernel/kernel_proto.h"
#include "tenon/v1/loop.pb.h"

namespace tenon::user_kernel {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::ExprKind;
using loop::Exprs;
using loop::Stmt;
using loop::StmtKind;
using Node = v1::LoopNode;

class Encoder {
 public:
  v1::LoopFunction Run(const graph::LoopFunction& function) && {
    const loop::Function& code = *function.code;
    message_.set_name(code.name);
    for (const Expr& size : code.sizes) {
      Node node;
      node.set_size(size->name);
      indices_[size.get()] = Add(std::move(node));
    }
    for (const Buffer& parameter : code.parameters) {
      const uint32_t index = parameter->is_scalar() ? IndexOf(parameter->data) : IndexOf(parameter);
      (message_.inputs_size() < function.input_count ? message_.mutable_inputs()
                                                     : message_.mutable_outputs())
          ->Add(index);
    }
    Encode(code.attributes, *message_.mutable_attributes());
    message_.set_body(Add(code.body));
    if (function.plain != nullptr) message_.set_plain_body(Add(function.plain));
    if (function.foreign) CHECK(message_.mutable_foreign()->ParseFromString(*function.foreign));
    return std::move(message_);
  }

 private:
  uint32_t Add(Node node) {
    *message_.add_nodes() = std::move(node);
    return message_.nodes_size() - 1;
  }

  // The first buffer with a handle owns it, and stands for it as a value.
  uint32_t IndexOf(const Buffer& buffer) {
    if (const auto found = indices_.find(buffer.get()); found != indices_.end())
      return found->second;
    Node node;
    node.set_dtype(buffer->dtype.name());
    node.set_origin(buffer->origin);
    v1::LoopBuffer& message = *node.mutable_buffer();
    message.set_name(buffer->name);
    message.set_scope(buffer->scope);
    for (const Expr& extent : buffer->shape) message.add_shape(IndexOf(extent));
    const auto [owner, is_owner] = indices_.try_emplace(buffer->data.get(), message_.nodes_size());
    if (!is_owner) message.set_within(owner->second);
    return indices_[buffer.get()] = Add(std::move(node));
  }

  uint32_t CounterFor(const Expr& variable) {
    if (const auto found = indices_.find(variable.get()); found != indices_.end())
      return found->second;
    Node node;
    node.set_counter(variable->name);
    return indices_[variable.get()] = Add(std::move(node));
  }

  uint32_t IndexOf(const Expr& expr) {
    if (const auto found = indices_.find(expr.get()); found != indices_.end()) return found->second;
    Node node;
    if (expr->kind == ExprKind::kInt) {
      node.set_integer(expr->integer);
    } else if (expr->kind == ExprKind::kFloat) {
      node.set_real(expr->real);
    } else if (expr->kind == ExprKind::kString) {
      node.set_text(expr->name);
    } else if (expr->kind == ExprKind::kVariable) {
      node.set_variable(expr->name);
    } else if (expr->kind == ExprKind::kLoad) {
      Encode(expr->buffer, expr->operands, *node.mutable_load());
    } else {
      node.mutable_operation()->set_op(OperationName(expr));
      for (const Expr& operand : expr->operands)
        node.mutable_operation()->add_operands(IndexOf(operand));
    }
    const bool follows_operands = expr->kind == ExprKind::kLoad || expr->kind == ExprKind::kBinary;
    if (!follows_operands) node.set_dtype(expr->dtype.name());
    return indices_[expr.get()] = Add(std::move(node));
  }

  void Encode(const Buffer& buffer, const Exprs& indices, v1::LoopElement& message) {
    message.set_buffer(IndexOf(buffer));
    for (const Expr& index : indices) message.add_indices(IndexOf(index));
  }

  void Encode(const loop::Range& range, v1::LoopRange& message) {
    if (AsInt(range.start) != 0) message.set_start(IndexOf(range.start));
    message.set_extent(IndexOf(range.extent));
  }

  void Encode(const loop::Region& region, v1::LoopRegion& message) {
    message.set_buffer(IndexOf(region.buffer));
    for (const loop::Range& range : region.ranges) Encode(range, *message.add_ranges());
  }

  void Encode(const loop::Annotations& annotations,
              google::protobuf::Map<std::string, uint32_t>& message) {
    for (const auto& [key, value] : annotations) message[key] = IndexOf(value);
  }

  void Encode(const Stmt& block, v1::LoopBlock& message) {
    const loop::BlockHead& head = *block->head;
    message.set_name(head.name);
    for (size_t i = 0; i < head.axes.size(); ++i) {
      v1::LoopBlock::Axis& axis = *message.add_axes();
      axis.set_counter(CounterFor(head.axes[i].variable));
      Encode(loop::Range{head.axes[i].start, head.axes[i].extent}, *axis.mutable_range());
      axis.set_value(IndexOf(block->operands[i]));
      axis.set_reduction(head.axes[i].kind == loop::AxisKind::kReduction);
    }
    if (AsInt(block->operands.back()) != 1) message.set_predicate(IndexOf(block->operands.back()));
    for (const loop::Region& region : head.reads) Encode(region, *message.add_reads());
    for (const loop::Region& region : head.writes) Encode(region, *message.add_writes());
    for (const Buffer& buffer : head.allocations) message.add_allocations(IndexOf(buffer));
    for (const auto& [buffer, source] : head.matches) {
      v1::LoopBlock::Match& match = *message.add_matches();
      match.set_buffer(IndexOf(buffer));
      Encode(source, *match.mutable_source());
    }
    Encode(head.annotations, *message.mutable_annotations());
    if (!IsEmpty(block->children[0])) message.set_init(Add(block->children[0]));
    message.set_body(Add(block->children[1]));
  }

  // A statement that the function shares is written at each use.
  uint32_t Add(const Stmt& statement) {
    const Exprs& operands = statement->operands;
    const loop::Stmts& children = statement->children;
    Node node;
    switch (statement->kind) {
      case StmtKind::kFor: {
        v1::LoopFor& loop = *node.mutable_loop();
        loop.set_counter(CounterFor(statement->variable));
        loop.mutable_range()->set_extent(IndexOf(operands[0]));
        loop.set_kind(static_cast<v1::LoopFor::Kind>(statement->loop_kind));
        loop.set_thread(statement->name);
        loop.set_body(Add(children[0]));
        break;
      }
      case StmtKind::kLet:
        node.mutable_let()->set_variable(IndexOf(statement->variable));
        node.mutable_let()->set_value(IndexOf(operands[0]));
        node.mutable_let()->set_body(Add(children[0]));
        break;
      case StmtKind::kAllocate: {
        v1::LoopAllocate& allocate = *node.mutable_allocate();
        allocate.set_buffer(IndexOf(statement->buffer));
        if (AsInt(operands[0]) != 1) allocate.set_condition(IndexOf(operands[0]));
        Encode(statement->annotations, *allocate.mutable_annotations());
        allocate.set_body(Add(children[0]));
        break;
      }
      case StmtKind::kRealize: {
        v1::LoopRealize& realize = *node.mutable_realize();
        Encode(loop::RegionOf(statement), *realize.mutable_region());
        if (AsInt(operands[0]) != 1) realize.set_condition(IndexOf(operands[0]));
        realize.set_body(Add(children[0]));
        break;
      }
      case StmtKind::kIf:
        node.mutable_branch()->set_condition(IndexOf(operands[0]));
        node.mutable_branch()->set_if_true(Add(children[0]));
        if (!IsEmpty(children[1])) node.mutable_branch()->set_if_false(Add(children[1]));
        break;
      case StmtKind::kStore:
        Encode(statement->buffer, statement->indices(), *node.mutable_store()->mutable_element());
        node.mutable_store()->set_value(IndexOf(operands.back()));
        break;
      case StmtKind::kPrefetch:
        Encode(statement->buffer, operands, *node.mutable_prefetch());
        break;
      case StmtKind::kSeq: {
        v1::LoopSequence& sequence = *node.mutable_sequence();
        for (const Stmt& child : children) sequence.add_statements(Add(child));
        break;
      }
      case StmtKind::kBlock:
        Encode(statement, *node.mutable_block());
        break;
      case StmtKind::kAttribute:
        node.mutable_attribute()->set_subject(IndexOf(operands[0]));
        node.mutable_attribute()->set_key(statement->name);
        node.mutable_attribute()->set_value(IndexOf(operands[1]));
        node.mutable_attribute()->set_body(Add(children[0]));
        break;
      case StmtKind::kEvaluate:
        node.set_evaluate(IndexOf(operands[0]));
        break;
    }
    return Add(std::move(node));
  }

  v1::LoopFunction message_;
  absl::flat_hash_map<const void*, uint32_t> indices_;  // Of buffers and of expressions.
};

}  // namespace

v1::LoopFunction Encode(const graph::LoopFunction& function) { return Encoder().Run(function); }

}  // namespace tenon::user_kernel
