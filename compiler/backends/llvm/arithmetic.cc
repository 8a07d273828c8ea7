#include "compiler/backends/llvm/arithmetic.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <utility>

namespace tenon::backends {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;
using loop::BinaryOp;
using loop::Intrinsic;

Value* EmitCast(Builder& builder, DType from, DType to, Value* value) {
  llvm::Type* type = RegisterType(builder.getContext(), to);
  Value* zero = llvm::Constant::getNullValue(value->getType());
  if (to.is_bool()) {
    return from.is_float() ? builder.CreateFCmpUNE(value, zero) : builder.CreateICmpNE(value, zero);
  }
  if (from.is_float() && to.is_float()) return builder.CreateFPCast(value, type);
  if (from.is_float()) {
    return builder.CreateIntrinsic(
        to.is_signed() ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat,
        {type, value->getType()}, {value});
  }
  if (!to.is_float()) return builder.CreateIntCast(value, type, from.is_signed());
  return from.is_signed() ? builder.CreateSIToFP(value, type) : builder.CreateUIToFP(value, type);
}

// A comparison that picks `a` when either side is NaN is one instruction on x86. Only a `b` that
// may be NaN needs a second look.
Value* EmitFloatExtreme(Builder& builder, bool greatest, Value* a, Value* b) {
  const auto is_number = [](Value* value) {
    return llvm::PatternMatch::match(value, llvm::PatternMatch::m_NonNaN());
  };
  if (is_number(a)) std::swap(a, b);
  Value* beats = greatest ? builder.CreateFCmpOGT(b, a) : builder.CreateFCmpOLT(b, a);
  Value* extreme = builder.CreateSelect(beats, b, a);
  if (is_number(b)) return extreme;

  // All ones is a NaN. LLVM would merge a second selection with the first, and lose that
  // instruction.
  llvm::Type* bits =
      b->getType()->getWithNewType(builder.getIntNTy(b->getType()->getScalarSizeInBits()));
  Value* ones = builder.CreateSExt(builder.CreateFCmpUNO(b, b), bits);
  return builder.CreateBitCast(builder.CreateOr(builder.CreateBitCast(extreme, bits), ones),
                               b->getType());
}

Value* EmitFloatBinary(Builder& builder, BinaryOp op, Value* a, Value* b) {
  switch (op) {
    case BinaryOp::kAdd:
      return builder.CreateFAdd(a, b);
    case BinaryOp::kSub:
      return builder.CreateFSub(a, b);
    case BinaryOp::kMul:
      return builder.CreateFMul(a, b);
    case BinaryOp::kDiv:
      return builder.CreateFDiv(a, b);
    case BinaryOp::kMin:
    case BinaryOp::kMax:
      return EmitFloatExtreme(builder, op == BinaryOp::kMax, a, b);
    case BinaryOp::kEq:
      return builder.CreateFCmpOEQ(a, b);
    case BinaryOp::kNe:
      return builder.CreateFCmpUNE(a, b);
    case BinaryOp::kLt:
      return builder.CreateFCmpOLT(a, b);
    case BinaryOp::kLe:
      return builder.CreateFCmpOLE(a, b);
    default:
      llvm_unreachable("an operation for integers alone");
  }
}

Value* EmitIntegerDivision(Builder& builder, BinaryOp op, bool is_signed, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  Value* zero = llvm::Constant::getNullValue(type);
  Value* one = llvm::ConstantInt::get(type, 1);
  const bool floors = op == BinaryOp::kFloorDiv || op == BinaryOp::kFloorMod;
  const bool wants_quotient = op == BinaryOp::kDiv || op == BinaryOp::kFloorDiv;

  const llvm::APInt* constant = nullptr;
  if (floors && is_signed && llvm::PatternMatch::match(b, llvm::PatternMatch::m_APInt(constant)) &&
      constant->isStrictlyPositive()) {
    // Below zero, floor(a / b) is ~(~a / b).
    Value* sign = builder.CreateAShr(a, type->getScalarSizeInBits() - 1);
    Value* quotient =
        constant->isPowerOf2()
            ? builder.CreateAShr(a, constant->logBase2())
            : builder.CreateXor(builder.CreateUDiv(builder.CreateXor(a, sign), b), sign);
    return wants_quotient ? quotient : builder.CreateSub(a, builder.CreateMul(quotient, b));
  }

  // The processor traps on a divisor of 0, and on the least integer over -1.
  Value* by_zero = builder.CreateICmpEQ(b, zero);
  Value* by_minus_one = is_signed ? builder.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(type))
                                  : llvm::Constant::getNullValue(by_zero->getType());
  Value* special = builder.CreateOr(by_zero, by_minus_one);
  Value* divisor = builder.CreateSelect(special, one, b);
  Value* quotient = is_signed ? builder.CreateSDiv(a, divisor) : builder.CreateUDiv(a, divisor);
  Value* remainder = builder.CreateSub(a, builder.CreateMul(quotient, divisor));
  quotient = builder.CreateSelect(special, builder.CreateMul(a, b), quotient);
  if (floors && is_signed) {
    Value* inexact = builder.CreateIsNotNull(remainder);
    Value* rounded_up =
        builder.CreateAnd(inexact, builder.CreateIsNeg(builder.CreateXor(remainder, b)));
    quotient = builder.CreateSub(quotient, builder.CreateZExt(rounded_up, type));
    remainder = builder.CreateAdd(remainder, builder.CreateSelect(rounded_up, b, zero));
  }
  return wants_quotient ? quotient : remainder;
}

Value* EmitIntegerBinary(Builder& builder, BinaryOp op, bool is_signed, Value* a, Value* b) {
  switch (op) {
    case BinaryOp::kAdd:
      return builder.CreateAdd(a, b);
    case BinaryOp::kSub:
      return builder.CreateSub(a, b);
    case BinaryOp::kMul:
      return builder.CreateMul(a, b);
    case BinaryOp::kDiv:
    case BinaryOp::kMod:
    case BinaryOp::kFloorDiv:
    case BinaryOp::kFloorMod:
      return EmitIntegerDivision(builder, op, is_signed, a, b);
    case BinaryOp::kMin:
      return builder.CreateBinaryIntrinsic(
          is_signed ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
    case BinaryOp::kMax:
      return builder.CreateBinaryIntrinsic(
          is_signed ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
    case BinaryOp::kEq:
      return builder.CreateICmpEQ(a, b);
    case BinaryOp::kNe:
      return builder.CreateICmpNE(a, b);
    case BinaryOp::kLt:
      return is_signed ? builder.CreateICmpSLT(a, b) : builder.CreateICmpULT(a, b);
    case BinaryOp::kLe:
      return is_signed ? builder.CreateICmpSLE(a, b) : builder.CreateICmpULE(a, b);
    case BinaryOp::kAnd:
      return builder.CreateAnd(a, b);
    case BinaryOp::kOr:
      return builder.CreateOr(a, b);
    case BinaryOp::kXor:
      return builder.CreateXor(a, b);
    case BinaryOp::kShiftLeft:
    case BinaryOp::kShiftRight:
      b = builder.CreateAnd(b, a->getType()->getScalarSizeInBits() - 1);
      if (op == BinaryOp::kShiftLeft) return builder.CreateShl(a, b);
      return is_signed ? builder.CreateAShr(a, b) : builder.CreateLShr(a, b);
    case BinaryOp::kGt:
    case BinaryOp::kGe:
      llvm_unreachable("loop::Normalize removes these");
  }
}

// LLVM has no intrinsic for erf.
Value* EmitLibmErf(Builder& builder, Value* argument) {
  llvm::Type* element = argument->getType()->getScalarType();
  const llvm::FunctionCallee erf =
      builder.GetInsertBlock()->getModule()->getOrInsertFunction("erf", element, element);
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(argument->getType());
  if (vector == nullptr) return builder.CreateCall(erf, {argument});
  Value* result = argument;
  for (unsigned lane = 0; lane < vector->getNumElements(); ++lane) {
    Value* part = builder.CreateCall(erf, {builder.CreateExtractElement(argument, lane)});
    result = builder.CreateInsertElement(result, part, lane);
  }
  return result;
}

Value* EmitCall(Builder& builder, Intrinsic intrinsic, llvm::Type* type,
                llvm::ArrayRef<Value*> arguments) {
  const auto call = [&](llvm::Intrinsic::ID id) {
    return builder.CreateIntrinsic(id, {type}, arguments);
  };
  switch (intrinsic) {
    case Intrinsic::kAbs:
      return call(llvm::Intrinsic::fabs);
    case Intrinsic::kCeil:
      return call(llvm::Intrinsic::ceil);
    case Intrinsic::kFloor:
      return call(llvm::Intrinsic::floor);
    case Intrinsic::kRound:
      return call(llvm::Intrinsic::nearbyint);
    case Intrinsic::kTrunc:
      return call(llvm::Intrinsic::trunc);
    case Intrinsic::kSin:
      return call(llvm::Intrinsic::sin);
    case Intrinsic::kCos:
      return call(llvm::Intrinsic::cos);
    case Intrinsic::kSqrt:
      return call(llvm::Intrinsic::sqrt);
    case Intrinsic::kExp:
      return call(llvm::Intrinsic::exp);
    case Intrinsic::kLog:
      return call(llvm::Intrinsic::log);
    case Intrinsic::kErf:
      return EmitLibmErf(builder, arguments[0]);
    case Intrinsic::kTanh:
      return call(llvm::Intrinsic::tanh);
    case Intrinsic::kPow:
      return call(llvm::Intrinsic::pow);
    case Intrinsic::kCopySign:
      return call(llvm::Intrinsic::copysign);
    case Intrinsic::kFma:
      return call(llvm::Intrinsic::fmuladd);
    case Intrinsic::kReinterpret:
      return builder.CreateBitCast(arguments[0], type);
    case Intrinsic::kIsNan:
    case Intrinsic::kBitwiseNot:
      llvm_unreachable("loop::Normalize removes these");
    case Intrinsic::kIfThenElse:
    case Intrinsic::kCheckedIndex:
    case Intrinsic::kPrimitive:
      llvm_unreachable("these are the emitter's");
  }
}

}  // namespace

llvm::Type* RegisterType(llvm::LLVMContext& context, DType dtype) {
  llvm::Type* element = llvm::Type::getIntNTy(context, dtype.is_bool() ? 1 : dtype.bits);
  if (dtype.element() == kFloat64) element = llvm::Type::getDoubleTy(context);
  if (dtype.element() == kFloat32) element = llvm::Type::getFloatTy(context);
  return dtype.lanes == 1 ? element : llvm::FixedVectorType::get(element, dtype.lanes);
}

llvm::Type* MemoryType(llvm::LLVMContext& context, DType dtype) {
  return RegisterType(context, dtype.is_bool() ? kUInt8.WithLanes(dtype.lanes) : dtype);
}

Value* EmitArithmetic(Builder& builder, const loop::Expr& expr, llvm::ArrayRef<Value*> operands) {
  llvm::Type* type = RegisterType(builder.getContext(), expr->dtype);
  switch (expr->kind) {
    case loop::ExprKind::kInt:
      return llvm::ConstantInt::get(type, expr->integer, expr->dtype.is_signed());
    case loop::ExprKind::kFloat:
      return llvm::ConstantFP::get(type, expr->real);
    case loop::ExprKind::kCast:
      return EmitCast(builder, expr->operands[0]->dtype, expr->dtype, operands[0]);
    case loop::ExprKind::kBinary: {
      const DType dtype = expr->operands[0]->dtype;
      return dtype.is_float() ? EmitFloatBinary(builder, expr->op, operands[0], operands[1])
                              : EmitIntegerBinary(builder, expr->op, dtype.is_signed(), operands[0],
                                                  operands[1]);
    }
    case loop::ExprKind::kSelect:
      return builder.CreateSelect(operands[0], operands[1], operands[2]);
    case loop::ExprKind::kBroadcast:
      return builder.CreateVectorSplat(expr->dtype.lanes, operands[0]);
    case loop::ExprKind::kCall:
      return EmitCall(builder, expr->intrinsic, type, operands);
    case loop::ExprKind::kString:
      llvm_unreachable("a string is never an operand");
    case loop::ExprKind::kVariable:
    case loop::ExprKind::kLoad:
    case loop::ExprKind::kRamp:
      llvm_unreachable("variables and memory are the emitter's");
  }
}

}  // namespace tenon::backends
