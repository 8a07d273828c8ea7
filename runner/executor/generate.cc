#include "runner/executor/generate.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace tenon::runner {
namespace {

// The standard fixes the results of this engine and of seed_seq, but not those of distributions.
using Engine = std::mt19937_64;

// Each input has a stream of its own, so giving one input does not change the others.
Engine MakeEngine(std::string_view name, uint64_t seed) {
  std::vector<uint32_t> words = {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
  for (const unsigned char letter : name) words.push_back(letter);
  std::seed_seq sequence(words.begin(), words.end());
  return Engine(sequence);
}

void FillReals(Tensor& tensor, Engine& engine) {
  const int64_t count = tensor.element_count();
  for (int64_t i = 0; i < count; ++i) {
    tensor.SetDouble(i, static_cast<double>(engine() >> 11) * 0x1p-52 - 1);
  }
  if (count < 2) return;
  tensor.SetDouble(count - 1, std::copysign(tensor.GetDouble(count - 1), -tensor.GetDouble(0)));
}

void FillIndices(Tensor& tensor, Engine& engine, uint64_t limit) {
  const int value_bits = tensor.dtype().bits - (tensor.dtype().is_signed() ? 1 : 0);
  if (value_bits < 64) limit = std::min(limit, uint64_t{1} << value_bits);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    tensor.SetInt(i, static_cast<int64_t>(engine() % limit));
  }
}

void FillMask(Tensor& tensor, Engine& engine) {
  FillIndices(tensor, engine, 2);
  if (tensor.element_count() == 0) return;
  tensor.SetInt(tensor.element_count() - 1, 0);
  tensor.SetInt(0, 1);
}

}  // namespace

Tensor GenerateInput(const Port& input, uint64_t seed) {
  Tensor tensor(input.type);
  Engine engine = MakeEngine(input.name, seed);
  if (tensor.dtype().is_float()) {
    FillReals(tensor, engine);
  } else if (input.index_limit > 0) {
    FillIndices(tensor, engine, input.index_limit);
  } else {
    FillMask(tensor, engine);
  }
  return tensor;
}

}  // namespace tenon::runner
