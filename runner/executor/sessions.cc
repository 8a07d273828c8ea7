#include "runner/executor/sessions.h"

#include <utility>
#include <vector>

#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "runner/executor/binding.h"
#include "runner/executor/task_tensors.h"

namespace tenon::runner {
namespace {

// See SessionReply.tensors.
constexpr int64_t kInlineBytes = int64_t{3} << 20;

}  // namespace

void Sessions::Close(const std::string& session) {
  if (states_.erase(session) > 0) model_.Trim();
}

absl::StatusOr<v1::SessionReply> Sessions::Answer(const std::string& session,
                                                  const v1::SessionRequest& request) {
  const auto state = states_.find(session);
  if (state == states_.end()) return absl::AbortedError("the executor does not have the session");
  v1::SessionReply reply;
  absl::Status status;
  if (request.has_call()) {
    status = Call(request.call(), state->second, reply);
  } else if (request.has_read_state()) {
    status = Read(state->second, reply);
  } else {
    state->second.Reset();
    model_.Trim();
  }
  if (status.ok()) return reply;
  if (!IsInputFault(status) && !absl::IsResourceExhausted(status)) return status;
  reply.Clear();
  *reply.mutable_error() = ToProto(status);
  return reply;
}

absl::Status Sessions::Call(const v1::SessionRequest::Call& call, State& state,
                            v1::SessionReply& reply) {
  const Signature& signature = model_.signature();
  TENON_ASSIGN_OR_RETURN(std::vector<NamedTensor> named, ReadTensors(call.inputs(), blobs_));
  TENON_ASSIGN_OR_RETURN(auto given, MatchToPorts(signature.inputs, std::move(named), "input"));
  std::vector<Argument> inputs(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i]) inputs[i] = *std::move(given[i]);
  }
  TENON_RETURN_IF_ERROR(model_.Step(inputs, state));
  int64_t room = kInlineBytes;
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    if (signature.outputs[i].is_state) continue;
    TENON_ASSIGN_OR_RETURN(const Tensor output, model_.ReadOutput(i));
    TENON_RETURN_IF_ERROR(
        WriteTensor(signature.outputs[i].name, output, outbox_, room, *reply.add_tensors()));
  }
  return absl::OkStatus();
}

absl::Status Sessions::Read(const State& state, v1::SessionReply& reply) {
  const Signature& signature = model_.signature();
  int64_t room = kInlineBytes;
  for (size_t i = 0; i < signature.states.size() && !state.empty(); ++i) {
    TENON_ASSIGN_OR_RETURN(const Tensor value, model_.ReadState(state, i));
    TENON_RETURN_IF_ERROR(WriteTensor(signature.inputs[signature.states[i].input].name, value,
                                      outbox_, room, *reply.add_tensors()));
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner
