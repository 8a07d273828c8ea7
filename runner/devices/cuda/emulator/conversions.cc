// cvt.

#include <algorithm>
#include <cmath>
#include <limits>

#include "runner/devices/cuda/emulator/halves.h"
#include "runner/devices/cuda/emulator/operation_table.h"

namespace tenon::runner::ptx {
namespace {

// NaN gives 0, but for the 64-bit types on either side, where it gives the top bit alone.
template <typename To, typename From>
To Saturate(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value))
    return sizeof(To) == 8 || sizeof(From) == 8 ? static_cast<To>(Word{1} << (kBits<To> - 1)) : 0;
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
}

// The conversions that round to a whole number, from a float to its own type and to the integers.
template <typename From, typename Round>
void AddRounding(const Family& add, const std::string& mode, Round /*round*/) {
  add(absl::StrCat("cvt.", mode, ".", add.type), [](From a) { return Round()(a); });
  ForEachInteger([&]<typename To>(To, const char* to) {
    add(absl::StrCat("cvt.", mode, ".", to), [](From a) { return Saturate<To>(Round()(a)); });
  });
}

template <typename From>
void AddRoundings(const Family& add) {
  AddRounding<From>(add, "rni", [](From a) { return std::nearbyint(a); });
  AddRounding<From>(add, "rzi", [](From a) { return std::trunc(a); });
  AddRounding<From>(add, "rmi", [](From a) { return std::floor(a); });
  AddRounding<From>(add, "rpi", [](From a) { return std::ceil(a); });
}

template <typename Format>
void AddHalves(Table& table, const std::string& type) {
  const Family from_single{table, "f32"};
  from_single("cvt.rn." + type, [](float a) { return Format::Of(a); });
  from_single("cvt.rn." + type + "x2",
              [](float high, float low) { return Word{Format::Of(high)} << 16 | Format::Of(low); });
  Family{table, "f64"}("cvt.rn." + type, [](double a) { return Format::Of(a); });
  Family{table, type}("cvt.f32", [](uint16_t a) { return Format::ToFloat(a); });
  ForEachInteger([&]<typename T>(T, const char* name) {
    Family{table, name}("cvt.rn." + type, [](T a) { return Format::Of(static_cast<double>(a)); });
  });
}

}  // namespace

void AddConversions(Table& table) {
  const Family from_single{table, "f32"};
  const Family from_double{table, "f64"};
  from_single("cvt.f32", [](float a) { return a; });  // For the sake of its modifiers.
  from_single("cvt.f64", [](float a) { return double{a}; });
  from_double("cvt.rn.f32", [](double a) { return static_cast<float>(a); });
  // Ties go away from zero.
  from_single("cvt.rna.tf32", [](float a) {
    return std::isnan(a) ? 0x7fffffff : (ToBits(a) + 0x1000) & 0xffffe000;
  });
  AddRoundings<float>(from_single);
  AddRoundings<double>(from_double);
  AddHalves<Float16>(table, "f16");
  AddHalves<BFloat16>(table, "bf16");
  ForEachInteger([&]<typename T>(T, const std::string& name) {
    const Family add{table, name};
    add("cvt.rn.f32", [](T a) { return static_cast<float>(a); });
    add("cvt.rn.f64", [](T a) { return static_cast<double>(a); });
    ForEachInteger([&]<typename To>(To, const std::string& to) {
      add("cvt." + to, [](T a) { return static_cast<To>(a); });
    });
  });
}

}  // namespace tenon::runner::ptx
