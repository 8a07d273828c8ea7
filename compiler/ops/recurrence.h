#ifndef TENON_COMPILER_OPS_RECURRENCE_H_
#define TENON_COMPILER_OPS_RECURRENCE_H_

// The recurrence of an RNN, a GRU or an LSTM, for all its steps.
//
//   nn.recurrent(inputs, weights, initial, lengths, vectors)
//
//   inputs    [steps, batch, directions, gates, size]   What each step adds to its gates
//   weights   [directions, gates, size, size]           The hidden state is multiplied by these
//   initial   [states, directions, batch, size]         The hidden state, and then an LSTM's cell
//   lengths   [batch], int64                            Later steps give 0, and change no state
//   vectors   [directions, count, size]                 See Recurrence::vectors
//   result    [steps + states, directions, batch, size] Each hidden state, and then the last states
//
// Gates are in ONNX's order. A second direction goes backward. "packed.recurrent" is the same with
// its weights in panels (see product.cc), for a CPU's tile of "rows" rows and vectors of "lanes".

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/op.h"
#include "compiler/ops/activation.h"

namespace tenon::ops {

// What the attributes say.
struct Recurrence {
  enum class Kind : uint8_t { kRnn, kGru, kLstm };

  static absl::StatusOr<Recurrence> Of(const graph::Attributes& attributes);

  Kind kind;
  int64_t gates;
  int64_t states;
  int64_t functions;  // How many activations a direction has.
  // An LSTM has three if it has peepholes. A GRU that resets after the product has one: the bias of
  // its candidate's product.
  int64_t vectors;
  std::vector<Activation> activations;  // For both directions, or else for each.
};

// For a call that has passed its type rule.
loop::Stmt RecurrenceLoops(const graph::ComputeQuery& query, const loop::Buffer& result);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_RECURRENCE_H_
