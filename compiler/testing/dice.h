#ifndef TENON_COMPILER_TESTING_DICE_H_
#define TENON_COMPILER_TESTING_DICE_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>
#include <vector>

namespace tenon::test {

// Random choices that depend on the seed alone, on any machine.
class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  uint32_t NewSeed() { return random_(); }
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % std::max(limit, 1L)); }
  bool Flip() { return Below(2) == 0; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }
  std::vector<int64_t> Several(int64_t count, int64_t least, int64_t most) {
    std::vector<int64_t> values(count);
    for (int64_t& value : values) value = least + Below(most - least + 1);
    return values;
  }
  std::vector<int64_t> Shuffled(std::vector<int64_t> values) {
    for (int64_t i = std::ssize(values); i > 1; --i) std::swap(values[i - 1], values[Below(i)]);
    return values;
  }

 private:
  std::mt19937 random_;
};

}  // namespace tenon::test

#endif  // TENON_COMPILER_TESTING_DICE_H_
