// A kernel that a user wrote, as a graph module holds it for call_lowered.

#ifndef TENON_COMPILER_GRAPH_LOOP_FUNCTION_H_
#define TENON_COMPILER_GRAPH_LOOP_FUNCTION_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/graph/expr.h"

namespace tenon::loop {
struct BufferNode;
struct Function;
struct StmtNode;
}  // namespace tenon::loop

namespace tenon::graph {

struct LoopFunction {
  // An input error unless both bodies pass loop::Verify, and write every output and no input. The
  // other methods need that to hold.
  absl::Status Validate() const;

  // The first output that the body never writes, or null. Only a foreign kernel may have one.
  std::shared_ptr<const loop::BufferNode> UndefinedOutput() const;

  // A function of the inputs. It returns its output or, if it has several, a tuple of them.
  Type type() const;

  // A function that only calls this one, which has the name `global`. Its inputs and outputs have
  // their buffers' names.
  Expr Caller(const std::string& global) const;

  // The memory scope of each buffer, inputs first. An open one is empty.
  std::vector<std::string> scopes() const;
  LoopFunction WithScopes(const std::vector<std::string>& scopes) const;

  // Equal structure and scopes, whatever the names of variables and buffers.
  bool operator==(const LoopFunction& other) const;

  // Its parameters are the inputs, then one output or more.
  std::shared_ptr<const loop::Function> code;
  int input_count = 0;
  // Another body for the same parameters, with no schedule. Null if there is only the one.
  std::shared_ptr<const loop::StmtNode> plain;
  // A serialised v1::ForeignKernel, which runs in place of the body. That is then its definition.
  std::optional<std::string> foreign;
};

// An extent that is not a constant is open.
TensorType TypeOf(const std::shared_ptr<const loop::BufferNode>& buffer);

// The buffers' names, with a number after each that would repeat.
std::vector<std::string> PortNames(
    const std::vector<std::shared_ptr<const loop::BufferNode>>& buffers);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_LOOP_FUNCTION_H_
