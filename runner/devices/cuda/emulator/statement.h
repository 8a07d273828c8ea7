// One instruction of PTX, as it is being decoded into those of the interpreter.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_STATEMENT_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_STATEMENT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runner/devices/cuda/emulator/program.h"
#include "runner/devices/cuda/emulator/symbols.h"
#include "runner/devices/cuda/emulator/tokens.h"

namespace tenon::runner::ptx {

// A decoder takes the words of the opcode that it knows, reads the operands, and appends. A word
// that it leaves makes the instruction unknown. After an error the readers do nothing, and Finish
// gives the first.
class Statement {
 public:
  // `start` has the guard and the line.
  Statement(std::string_view opcode, Instruction start, Tokens& tokens, Symbols& symbols,
            Entry& entry);

  absl::Status Finish();
  // Takes all its words and operands.
  void Skip();
  // The instruction is unknown.
  void Refuse();
  void Fail(const absl::Status& status) { status_.Update(status); }

  std::string_view opcode() const { return opcode_; }
  std::string_view name() const { return opcode_.substr(0, opcode_.find('.')); }

  // These take words after the name, in any order.
  bool Take(std::string_view word);
  void Require(std::initializer_list<std::string_view> words);
  // The index of the one that is there.
  std::optional<int> TakeOneOf(std::initializer_list<std::string_view> words);
  // Empty if there is none.
  std::string_view TakeWithPrefix(std::string_view prefix);
  std::string_view TakeLast();
  // With a dot before each.
  std::string TakeRest();
  Space TakeSpace();
  // With its scope, which the emulator does not check.
  Order TakeOrder(Order otherwise);

  // These read the next operand, and the comma before it.
  bool HasOperand() const { return tokens.next() == ","; }
  Register Operand();
  // In braces, unless there is just one.
  std::vector<Register> Vector();
  std::vector<Register> Vector(size_t size);
  uint64_t Number();
  // With `coordinates`, as in [map, {x, y}].
  Address AddressIn(Space space, std::vector<Register>* coordinates = nullptr);
  void Comma();
  // The second result in "a|b", or else kSink.
  Register SecondResult();

  // These add to `instruction`.
  void AddResults(const std::vector<Register>& results);
  void AddSources(const std::vector<Register>& sources);
  // It waits for these lanes, or else for the whole warp.
  void MakeCollective(std::optional<Register> members = std::nullopt);

  // Adds `instruction` to the entry, and starts another with its guard.
  void Append(Instruction::Kind kind);
  // Adds a computation that comes before `instruction`, with its guard.
  void Compute(std::string_view opcode, Register result, const std::vector<Register>& sources);

  Instruction instruction;
  Tokens& tokens;
  Symbols& symbols;

 private:
  Register Scalar();
  template <typename T>
  T ValueOr(absl::StatusOr<T> value);

  const std::string_view opcode_;
  const Instruction start_;
  Entry& entry_;
  std::vector<std::string_view> words_;
  bool is_first_operand_ = true;
  bool is_unknown_ = false;
  absl::Status status_;
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_STATEMENT_H_
