// Each node of the loop IR: its parts, its type, its folds, its errors and its text.

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/testing/testing.h"
#include "compiler/loop/block.h"
#include "compiler/loop/operations.h"
#include "compiler/loop/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::loop {
namespace {

using testing::HasSubstr;

DType Type(std::string_view name) { return ParseValueType(name).value(); }

Expr Make(std::string_view name, const std::vector<Operand>& operands) {
  return Apply(name, operands).value();
}

std::string Text(std::string_view name, const std::vector<Operand>& operands) {
  return ToText(Make(name, operands));
}

class NodeTest : public testing::Test {
 protected:
  const Expr x_ = Variable("x", kInt32);
  const Expr y_ = Variable("y", kInt32);
  const Expr z_ = Variable("z", kInt32);
  const Expr one_ = IntConstant(kInt32, 1);
  const Stmt successor_ = Evaluate(Make("add", {x_, 1}));
};

TEST_F(NodeTest, Const) {
  EXPECT_EQ(one_->dtype, kInt32);
  EXPECT_EQ(one_->kind, ExprKind::kInt);
}

TEST_F(NodeTest, ScalarDtypeInference) {
  EXPECT_EQ(Operand(1).Alone()->dtype, kInt32);
  EXPECT_EQ(Operand(int64_t{1} << 40).Alone()->dtype, kInt64);
  EXPECT_EQ(Operand(1.0).Alone()->dtype, kFloat32);
}

TEST_F(NodeTest, OperandsBecomeOneType) {
  const auto sum_type = [](const Operand& a, const Operand& b) {
    return Make("add", {a, b})->dtype;
  };
  const Expr byte = Variable("byte", kInt8);
  EXPECT_EQ(sum_type(byte, 1), kInt8);
  EXPECT_EQ(sum_type(byte, 1000), kInt32);
  EXPECT_EQ(sum_type(byte, x_), kInt32);
  EXPECT_EQ(sum_type(x_, 0.5), kFloat32);
  EXPECT_EQ(sum_type(Variable("d", kFloat64), 0.1), kFloat64);
  EXPECT_EQ(sum_type(Variable("v", Type("int8x4")), x_), Type("int32x4"));
  EXPECT_THAT(Apply("add", {Variable("v", Type("int8x4")), Variable("w", Type("int8x2"))}),
              IsInputFaultWith("vectors of 4 and 2 lanes"));
}

TEST_F(NodeTest, Make) {
  EXPECT_TRUE(IsBinary(Make("add", {one_, y_}), BinaryOp::kAdd));
  EXPECT_TRUE(IsBinary(Make("maximum", {one_, y_}), BinaryOp::kMax));
  EXPECT_TRUE(IsBinary(Make("minimum", {one_, y_}), BinaryOp::kMin));
}

TEST_F(NodeTest, Evaluate) {
  const Stmt statement = Evaluate(Make("add", {one_, one_}));
  EXPECT_EQ(statement->kind, StmtKind::kEvaluate);
  EXPECT_EQ(AsInt(statement->operands[0]), 2);
}

TEST_F(NodeTest, StoreThroughAHandle) {
  const Expr array = Variable("array", kHandle);
  const Stmt store = Store(BufferOver(array, kInt32, {2}), {1}, Make("add", {x_, 1}));
  EXPECT_EQ(store->kind, StmtKind::kStore);
  EXPECT_TRUE(store->buffer->data.Is(array));
}

TEST_F(NodeTest, Let) {
  EXPECT_EQ(ToText(Let(x_, IntConstant(kInt32, 10), successor_)), "let x: int32 = 10\n(x + 1)\n");
}

TEST_F(NodeTest, Cast) {
  const Expr real = Variable("x", kFloat32);
  EXPECT_EQ(Apply("cast", {real}, kInt32).value()->kind, ExprKind::kCast);
  const Expr vector = Apply("cast", {real}, Type("float32x4")).value();
  EXPECT_EQ(vector->kind, ExprKind::kBroadcast);
  EXPECT_EQ(vector->dtype.lanes, 4);
  EXPECT_THAT(Apply("cast", {String("s")}, Type("int")), IsInputFaultWith("cannot take a handle"));
}

TEST_F(NodeTest, Attribute) {
  const Stmt statement = Attribute(y_, "stride", 10, successor_);
  EXPECT_TRUE(statement->operands[0].Is(y_));
  EXPECT_THAT(ToText(statement), HasSubstr("attr [y: int32] \"stride\" = 10\n"));
}

TEST_F(NodeTest, Basic) { EXPECT_EQ(Text("add", {x_, y_}), "(x: int32 + y: int32)"); }

TEST_F(NodeTest, For) {
  const Stmt loop = For(Variable("i"), Range{0, 1}, LoopKind::kSerial, Evaluate(0));
  EXPECT_EQ(ToText(loop), "for i in 0..1 {\n  0\n}\n");
}

TEST_F(NodeTest, Dtype) { EXPECT_EQ(Make("greater", {x_, y_})->dtype.name(), "bool"); }

TEST_F(NodeTest, AnyAndAll) {
  const Expr less = Make("less", {x_, y_});
  const std::vector<Operand> three = {less, Make("greater", {y_, Make("add", {z_, 1})}),
                                      Make("less", {x_, Make("multiply", {z_, 2})})};
  EXPECT_THAT(Apply("any", {}), IsInputFaultWith("any takes 1 or more operands"));
  EXPECT_EQ(Text("any", {less}), "(x: int32 < y: int32)");
  EXPECT_EQ(Text("any", {less, Make("greater", {x_, z_})}),
            "((x: int32 < y: int32) || (x > z: int32))");
  EXPECT_EQ(Text("any", three), "(((x: int32 < y: int32) || (y > (z: int32 + 1))) || (x < (z*2)))");

  EXPECT_THAT(Apply("all", {}), IsInputFaultWith("all takes 1 or more operands"));
  EXPECT_EQ(Text("all", {less}), "(x: int32 < y: int32)");
  EXPECT_EQ(Text("all", {less, Make("greater", {x_, z_})}),
            "((x: int32 < y: int32) && (x > z: int32))");
  EXPECT_EQ(Text("all", three), "(((x: int32 < y: int32) && (y > (z: int32 + 1))) && (x < (z*2)))");
}

TEST_F(NodeTest, Bitwise) {
  for (const auto& [name, call] :
       {std::pair<std::string, std::string>{"shift_left", "@tir.shift_left"},
        {"shift_right", "@tir.shift_right"},
        {"and", "@tir.bitwise_and"},
        {"or", "@tir.bitwise_or"},
        {"xor", "@tir.bitwise_xor"}}) {
    EXPECT_EQ(Text(name, {x_, y_}), call + "(x: int32, y: int32, dtype=int32)");
    EXPECT_EQ(Text(name, {10, x_}), call + "(10, x: int32, dtype=int32)");
  }
  EXPECT_EQ(Text("floor_mod", {10, x_}), "floormod(10, x: int32)");
  EXPECT_EQ(Text("not", {x_}), "@tir.bitwise_not(x: int32, dtype=int32)");

  const Expr bytes = IntConstant(Type("int8x2"), 1);
  EXPECT_EQ(Make("shift_right", {bytes, 1})->dtype.name(), "int8x2");
  EXPECT_EQ(Make("shift_right", {x_, IntConstant(Type("int32x2"), 1)})->dtype.name(), "int32x2");
  EXPECT_EQ(Make("shift_left", {Variable("z", Type("int8x2")), bytes})->dtype.name(), "int8x2");
}

TEST_F(NodeTest, FloatBitwise) {
  const Expr real = Constant(kFloat32, 1.5);
  for (const char* name : {"shift_left", "shift_right", "or", "xor", "and"}) {
    EXPECT_THAT(Apply(name, {real, 10.0}), IsInputFaultWith("not float32"));
  }
  EXPECT_THAT(Apply("not", {real}), IsInputFaultWith("not float32"));
}

TEST_F(NodeTest, ShiftBounds) {
  for (const char* name : {"shift_left", "shift_right"}) {
    EXPECT_THAT(Apply(name, {x_, -1}), IsInputFaultWith("int32 cannot be shifted by -1 bits"));
    EXPECT_THAT(Apply(name, {x_, 32}), IsInputFaultWith("int32 cannot be shifted by 32 bits"));
    for (const int distance : {0, 16, 31}) EXPECT_THAT(Apply(name, {x_, distance}), IsOk());
  }
}

TEST_F(NodeTest, DivideByZero) {
  for (const char* name : {"floor_mod", "floor_divide", "mod", "divide"}) {
    EXPECT_THAT(Apply(name, {IntConstant(kInt32, 5), IntConstant(kInt32, 0)}),
                IsInputFaultWith("divides by zero"));
  }
}

TEST_F(NodeTest, IsNan) {
  const Expr single = Make("isnan", {Variable("x", kFloat32)});
  EXPECT_EQ(ToText(single), "@tir.isnan(x: float32, dtype=bool)");
  EXPECT_EQ(single->dtype.name(), "bool");
  EXPECT_EQ(Text("isnan", {Variable("y", kFloat16)}),
            "@tir.isnan(cast(float32, y: float16), dtype=bool)");
  EXPECT_EQ(Text("isnan", {z_}), "False");
  EXPECT_EQ(Make("isnan", {Variable("k", Type("int8x2"))})->dtype.name(), "uint1x2");
}

TEST_F(NodeTest, VariablesAreEqualByIdentityAndConstantsByValue) {
  EXPECT_TRUE(Equal(x_, x_));
  EXPECT_FALSE(Equal(x_, Variable("x", kInt32)));
  EXPECT_TRUE(Equal(one_, IntConstant(kInt32, 1)));
  EXPECT_TRUE(Equal(String("a"), String("a")));
  EXPECT_FALSE(Equal(String("a"), String("b")));
}

TEST_F(NodeTest, ConstantConditionsFold) {
  EXPECT_EQ(Text("less", {one_, 20}), "True");
  EXPECT_EQ(Text("greater_equal", {one_, 20}), "False");
  EXPECT_EQ(Text("not_equal", {one_, 1}), "False");
}

TEST_F(NodeTest, Function) {
  const Buffer buffer = MakeBuffer("b", kFloat32, {Cast(kIndex, x_)});
  const Function function = {.name = "f",
                             .parameters = {ScalarParameter(x_), ScalarParameter(y_), buffer},
                             .body = Let(x_, IntConstant(kInt32, 10), successor_)};
  EXPECT_THAT(ToText(function),
              HasSubstr("fn f(x: int32, y: int32, b: float32[cast(int64, x)]) {"));
  EXPECT_EQ(function.parameters[2], buffer);
  EXPECT_EQ(std::ranges::count(function.parameters, false, &BufferNode::is_scalar), 1);

  Function marked = function;
  marked.attributes = {{"calling_conv", 1}, {"tir.noalias", Bool(true)}};
  EXPECT_EQ(AsInt(marked.attributes.at("calling_conv")), 1);
  EXPECT_THAT(ToText(marked), HasSubstr(R"(attrs = {"calling_conv": 1, "tir.noalias": True})"));
  EXPECT_TRUE(function.attributes.empty());
}

TEST_F(NodeTest, Variables) {
  EXPECT_EQ(Variable("xyz", Type("int8"))->dtype, kInt8);
  const PointerType type = {.element = Type("float")};
  const Expr pointer = Variable("xyz", type);
  EXPECT_EQ(pointer->dtype.name(), "handle");
  EXPECT_EQ(*pointer->pointer, type);
  EXPECT_EQ(pointer->pointer->element, kFloat32);
}

TEST_F(NodeTest, ScopedStorageVariables) {
  const Expr pointer = Variable("xyz", PointerType{kFloat32, "global.texture"});
  EXPECT_EQ(pointer->dtype, kHandle);
  EXPECT_EQ(pointer->pointer->scope, "global.texture");
  EXPECT_EQ(ToText(pointer), "xyz: Pointer(global.texture float32)");
}

TEST_F(NodeTest, BufferLoadStoreAndRealize) {
  const Buffer buffer = MakeBuffer("b", kFloat32, {10});
  const Expr load = Load(buffer, {0});
  EXPECT_EQ(load->kind, ExprKind::kLoad);
  EXPECT_EQ(load->dtype, kFloat32);
  EXPECT_EQ(load->buffer, buffer);
  EXPECT_EQ(ToText(Store(buffer, {0}, Constant(kFloat32, 0.1))), "b[0] = 0.1f32\n");
  EXPECT_EQ(ToText(Realize(buffer, {{0, 1}}, Bool(true), Evaluate(0))),
            "realize(b: float32[10], b[0], True) {\n  0\n}\n");
}

TEST_F(NodeTest, Block) {
  const Expr vx = Variable("vx");
  const Expr vy = Variable("vy");
  const Buffer a = MakeBuffer("A", kFloat32, {16});
  const Buffer b = MakeBuffer("B", kFloat32, {16, 16});
  const Buffer own = MakeBuffer("own", kFloat32, {16, 16});
  const Buffer view = MakeBuffer("view", kFloat32, {16, 16});
  const Stmt init = Store(a, {vx}, Constant(kFloat32, 0));
  const Stmt body = Store(a, {vx}, Load(a, {vx}) + Load(b, {vx, vy}));
  const Exprs values = {Variable("x"), Variable("y")};
  const Stmt block = Block({.name = "block",
                            .axes = {{vx, 16}, {vy, 16, AxisKind::kReduction}},
                            .reads = {{b, {{vx}, {vy}}}},
                            .writes = {{a, {{vx}}}},
                            .allocations = {own},
                            .matches = {{view, {b, {{0, 16}, {0, 16}}}}},
                            .annotations = {{"attr_key", String("attr_value")}}},
                           values, init, body);

  EXPECT_EQ(block->kind, StmtKind::kBlock);
  EXPECT_EQ(block->children, (Stmts{init, body}));
  EXPECT_TRUE(block->operands[0].Is(values[0]) && block->operands[1].Is(values[1]));
  EXPECT_EQ(AsInt(block->operands[2]), 1);
  const BlockHead& head = *block->head;
  EXPECT_EQ(head.name, "block");
  EXPECT_TRUE(head.axes[0].variable.Is(vx) && head.axes[1].variable.Is(vy));
  EXPECT_EQ(head.reads[0].buffer, b);
  EXPECT_TRUE(head.reads[0].ranges[0].start.Is(vx) && head.reads[0].ranges[1].start.Is(vy));
  EXPECT_EQ(head.writes[0].buffer, a);
  EXPECT_EQ(AsInt(head.writes[0].ranges[0].extent), 1);
  EXPECT_EQ(head.allocations[0], own);
  EXPECT_EQ(head.matches[0].buffer, view);
  EXPECT_EQ(head.matches[0].source.buffer, b);
  EXPECT_EQ(AsInt(head.matches[0].source.ranges[0].extent), 16);

  EXPECT_EQ(ToText(Function{.name = "f", .body = block}), R"(fn f() {
  block block {
    bind(spatial vx in 0..16, x: int64)
    bind(reduction vy in 0..16, y: int64)
    reads(B[vx, vy])
    writes(A[vx])
    alloc_buffer(own: float32[16, 16])
    match_buffer(view: float32[16, 16] = B[0 +: 16, 0 +: 16])
    attrs({"attr_key": "attr_value"})
    with init() {
      A[vx] = 0f32
    }
    A[vx] = (A[vx] + B[vx, vy])
  }
}
)");
}

TEST_F(NodeTest, Allocate) {
  const Expr handle = Variable("buffer", PointerType{kInt8, "global"});
  const Stmt allocation = Allocate(BufferOver(handle, kInt8, {2, 2}), Evaluate(3), Bool(true),
                                   {{"attr2", String("bar")}, {"attr1", String("foo")}});
  EXPECT_TRUE(allocation->buffer->data.Is(handle));
  EXPECT_EQ(allocation->buffer->dtype, kInt8);
  EXPECT_EQ(allocation->annotations.at("attr1")->name, "foo");
  EXPECT_THAT(
      ToText(Function{.name = "f", .body = allocation}),
      HasSubstr("allocate(buffer: Pointer(global int8), int8, [2, 2]), storage_scope = global, "
                R"(annotations = {"attr1": "foo", "attr2": "bar"}))"));
}

}  // namespace
}  // namespace tenon::loop
