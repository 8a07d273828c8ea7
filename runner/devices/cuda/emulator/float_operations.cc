// The operations on floats of each size.

#include <cmath>

#include "runner/devices/cuda/emulator/halves.h"
#include "runner/devices/cuda/emulator/operation_table.h"

namespace tenon::runner::ptx {
namespace {

template <typename T>
void AddFloatComparisons(const Family& add) {
  AddComparisons<T>(add);
  add("setp.equ", [](T a, T b) { return !(a < b || a > b); });
  add("setp.neu", [](T a, T b) { return a != b; });
  add("setp.ltu", [](T a, T b) { return !(a >= b); });
  add("setp.leu", [](T a, T b) { return !(a > b); });
  add("setp.gtu", [](T a, T b) { return !(a <= b); });
  add("setp.geu", [](T a, T b) { return !(a < b); });
  add("setp.num", [](T a, T b) { return !std::isunordered(a, b); });
  add("setp.nan", [](T a, T b) { return std::isunordered(a, b); });
}

template <typename T>
void AddFloats(const Family& add) {
  AddUntyped(add);
  AddFloatComparisons<T>(add);
  for (const std::string rounding : {"", ".rn"}) {
    add("add" + rounding, [](T a, T b) { return a + b; });
    add("sub" + rounding, [](T a, T b) { return a - b; });
    add("mul" + rounding, [](T a, T b) { return a * b; });
  }
  add("fma.rn", [](T a, T b, T c) { return std::fma(a, b, c); });
  add("div.rn", [](T a, T b) { return a / b; });
  add("rcp.rn", [](T a) { return 1 / a; });
  add("sqrt.rn", [](T a) { return std::sqrt(a); });
  add("neg", [](T a) { return -a; });
  add("abs", [](T a) { return std::abs(a); });
  add("copysign", [](T sign, T size) { return std::copysign(size, sign); });
  add("min", [](T a, T b) { return std::fmin(a, b); });
  add("max", [](T a, T b) { return std::fmax(a, b); });
  add("min.NaN", [](T a, T b) { return std::isunordered(a, b) ? a + b : std::fmin(a, b); });
  add("max.NaN", [](T a, T b) { return std::isunordered(a, b) ? a + b : std::fmax(a, b); });

  add("min.xorsign.abs", [](T a, T b) {
    return std::copysign(std::fmin(std::abs(a), std::abs(b)),
                         std::signbit(a) == std::signbit(b) ? T{1} : T{-1});
  });
  add("testp.finite", [](T a) { return std::isfinite(a); });
  add("testp.infinite", [](T a) { return std::isinf(a); });
}

// These are exact, and so within the error that the manual allows.
template <typename Function>
void AddApproximation(const Family& add, const std::string& name, Function /*function*/) {
  add(name + ".approx", [](float a) { return Function()(a); });
  add(name + ".approx.ftz", [](float a) { return Flush(Function()(Flush(a))); });
}

void AddApproximations(const Family& add) {
  AddApproximation(add, "ex2", [](float a) { return std::exp2(a); });
  AddApproximation(add, "lg2", [](float a) { return std::log2(a); });
  AddApproximation(add, "rcp", [](float a) { return 1 / a; });
  AddApproximation(add, "sqrt", [](float a) { return std::sqrt(a); });
  AddApproximation(add, "rsqrt", [](float a) { return 1 / std::sqrt(a); });
  AddApproximation(add, "sin", [](float a) { return std::sin(a); });
  AddApproximation(add, "cos", [](float a) { return std::cos(a); });
  AddApproximation(add, "tanh", [](float a) { return std::tanh(a); });
  for (const char* name : {"div.approx", "div.full"})
    add(name, [](float a, float b) { return a / b; });
}

// Most of a model's time goes here. The C library's fma is a call for each lane. The loader
// chooses a clone before ThreadSanitizer has started, which that does not survive.
#if defined(__x86_64__) && !__has_feature(thread_sanitizer)
[[gnu::target_clones("fma", "default")]]
#endif
void MultiplyAndAddLanes(const Lanes& a, const Lanes& b, const Lanes& c, Lanes& result) {
  Lanes sums;
  for (int lane = 0; lane < kWarpSize; ++lane)
    sums[lane] = ToBits(__builtin_fmaf(FromBits<float>(a[lane]), FromBits<float>(b[lane]),
                                       FromBits<float>(c[lane])));
  result = sums;
}

void MultiplyAndAdd(const Instruction& fma, Lanes* registers, Mask active) {
  const auto operand = [&](int i) -> Lanes& { return registers[fma.operands[i]]; };
  if (active == kAllLanes)
    return MultiplyAndAddLanes(operand(1), operand(2), operand(3), operand(0));
  Lanes sums;
  MultiplyAndAddLanes(operand(1), operand(2), operand(3), sums);
  ForEachLane(active, [&](int lane) { operand(0)[lane] = sums[lane]; });
}

// The 16-bit floats compute in float64, which holds their products exactly.
template <typename Format>
struct Halves {
  // For one element, and for a pair.
  template <typename Function>
  void operator()(std::string_view name, Function /*function*/) const {
    Define<Function>(name, &Function::operator());
  }

  template <typename Function, typename... Sources>
  void Define(std::string_view name, double (Function::* /*call*/)(Sources...) const) const {
    const auto both = [](std::conditional_t<true, uint32_t, Sources>... pairs) {
      const auto one = [&](int shift) -> uint32_t {
        return Format::Of(Function()(Format::ToFloat(pairs >> shift)...));
      };
      return one(0) | one(16) << 16;
    };
    Family{table, type}(name, both);
    Family{table, type + "x2"}(name, both);
  }

  Table& table;
  std::string type;
};

template <typename Format>
void AddHalves(const Halves<Format>& add) {
  for (const std::string rounding : {"", ".rn"}) {
    add("add" + rounding, [](double a, double b) { return a + b; });
    add("sub" + rounding, [](double a, double b) { return a - b; });
    add("mul" + rounding, [](double a, double b) { return a * b; });
  }
  add("fma.rn", [](double a, double b, double c) { return a * b + c; });
  add("neg", [](double a) { return -a; });
  add("abs", [](double a) { return std::abs(a); });
  add("min", [](double a, double b) { return std::fmin(a, b); });
  add("max", [](double a, double b) { return std::fmax(a, b); });
  add("min.NaN",
      [](double a, double b) { return std::isunordered(a, b) ? a + b : std::fmin(a, b); });
  add("max.NaN",
      [](double a, double b) { return std::isunordered(a, b) ? a + b : std::fmax(a, b); });
  for (const std::string& result : {add.type, add.type + "x2"}) {
    add("set.eq." + result, [](double a, double b) -> double { return a == b; });
    add("set.lt." + result, [](double a, double b) -> double { return a < b; });
    add("set.le." + result, [](double a, double b) -> double { return a <= b; });
    add("set.gt." + result, [](double a, double b) -> double { return a > b; });
    add("set.ge." + result, [](double a, double b) -> double { return a >= b; });
  }
  add("tanh.approx", [](double a) { return std::tanh(a); });
  add("ex2.approx", [](double a) { return std::exp2(a); });
}

}  // namespace

void AddFloatOperations(Table& table) {
  AddFloats<float>({table, "f32"});
  AddFloats<double>({table, "f64"});
  table["fma.rn.f32"].compute = MultiplyAndAdd;
  AddApproximations({table, "f32"});
  const Family doubles{table, "f64"};
  for (const std::string flush : {"", ".ftz"}) {
    doubles("rcp.approx" + flush, [](double a) { return 1 / a; });
    doubles("rsqrt.approx" + flush, [](double a) { return 1 / std::sqrt(a); });
  }
  AddHalves<Float16>({table, "f16"});
  AddHalves<BFloat16>({table, "bf16"});
  table["ex2.approx.ftz.bf16"] = table.at("ex2.approx.bf16");
}

}  // namespace tenon::runner::ptx
