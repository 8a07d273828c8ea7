// What one call of a model is given, and what it leaves for the next.

#ifndef TENON_RUNNER_VM_STEP_H_
#define TENON_RUNNER_VM_STEP_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "runner/devices/device.h"
#include "runner/vm/value.h"

namespace tenon::runner {

// A dense tensor in a processor's memory, which somebody else owns.
struct TensorView {
  TensorType type;
  std::byte* data;
  Device* processor;
};

// An input of one call, if it is given. A view is read in place wherever the program can.
using Argument = std::variant<std::monostate, Tensor, TensorView>;

// Takes a call's outputs. Either function may be null.
struct Recipient {
  // Gives memory in which the program may make an output: so many bytes of that processor's,
  // aligned to kBufferAlignment. Or else null. Once it has given some for an output, it is not
  // asked again.
  std::function<std::byte*(size_t output, int64_t bytes, Device& processor)> lend;
  // Is called once the outputs can be read. If it fails, so does the call.
  std::function<absl::Status()> receive;
};

// The state of one session, on the model's devices. It starts empty, belongs to the model that
// first steps it, and must not outlast that.
class State {
 public:
  bool empty() const { return values_.empty(); }
  void Reset() { values_.clear(); }

 private:
  friend class Interpreter;

  // For each of Signature::states, or none at first. One is empty if a call that failed took it.
  std::vector<Value> values_;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_STEP_H_
