#include "compiler/source.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/status.h"
#include "base/tensor_proto.h"
#include "compiler/graph/module_proto.h"
#include "compiler/graph/walk.h"
#include "compiler/onnx/import.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

absl::StatusOr<graph::GivenInputs> GivenInputsOf(const v1::CompileSpec& spec) {
  graph::GivenInputs given{.dimensions = {spec.dimensions().begin(), spec.dimensions().end()}};
  for (const v1::InputBinding& binding : spec.inputs()) {
    graph::GivenInput& input = given.inputs.emplace_back();
    input.name = binding.name();
    input.shape.assign(binding.type().shape().begin(), binding.type().shape().end());
    if (binding.type().dtype().empty()) continue;
    TENON_ASSIGN_OR_RETURN(const TensorType type, FromProto(binding.type()));
    input.dtype = type.dtype;
    if (!binding.has_data()) continue;
    if (std::ssize(binding.data()) != type.bytes()) {
      return InputError("input \"", input.name, "\" has ", binding.data().size(), " bytes for ",
                        type);
    }
    input.value = Tensor(type, binding.data());
  }
  return given;
}

// For each tensor whose elements become indices, the least extent that they index.
std::unordered_map<const graph::Node*, int64_t> IndexLimits(const graph::Function& function) {
  std::unordered_map<const graph::Node*, int64_t> limits;
  const auto restrict_to = [&](const graph::Expr& indices, int64_t limit) {
    int64_t& known = limits.emplace(indices.get(), limit).first->second;
    known = std::min(known, limit);
  };
  const graph::Exprs calls = CallsOf(function);
  for (const graph::Expr& call : std::views::reverse(calls)) {
    const graph::Op& op = call->op();
    if (op.index_limit) restrict_to(call->operands[1], op.index_limit(TypeQueryOf(call)));
    if (limits.contains(call.get()) &&
        (op.fusion == graph::Fusion::kInjective || op.name == "cast")) {
      const int64_t limit = limits.at(call.get());
      for (const graph::Expr& moved : call->operands) {
        restrict_to(moved, limit);
        if (op.index_limit) break;
      }
    }
  }
  return limits;
}

}  // namespace

absl::StatusOr<graph::Imported> ImportSource(const v1::CompileSpec& spec, const BlobFolder& blobs) {
  TENON_ASSIGN_OR_RETURN(const graph::GivenInputs given, GivenInputsOf(spec));
  const v1::Source& source = spec.source();
  if (source.has_onnx()) {
    onnx_import::Files files{.model = FromProto(source.onnx().model())};
    for (const auto& [location, blob] : source.onnx().external_files()) {
      files.external[location] = FromProto(blob);
    }
    return onnx_import::Import(files, given, blobs);
  }

  v1::Module stored;
  if (source.has_module_blob()) {
    TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs.Read(FromProto(source.module_blob())));
    if (!stored.ParseFromString(file.bytes())) return InputError("the file is no tenon.v1.Module");
  } else if (!source.has_module()) {
    return InputError("the job has no model");
  }
  TENON_ASSIGN_OR_RETURN(
      graph::Module module,
      DecodeModule(source.has_module() ? source.module() : stored, given, blobs));
  return graph::Imported{.module = std::move(module)};
}

v1::Signature SignatureOf(const graph::Imported& model, const graph::Function& main) {
  v1::Signature signature;
  auto limits = IndexLimits(model.module.main());
  for (const graph::Expr& parameter : model.module.main().parameters) {
    v1::Port& port = *signature.add_inputs();
    port.set_name(std::get<graph::Variable>(parameter->payload).name);
    *port.mutable_type() = ToProto(parameter->type.tensor);
    port.set_index_limit(limits[parameter.get()]);
    if (const auto bound = model.bound_values.find(port.name());
        bound != model.bound_values.end()) {
      *port.mutable_bound_value() = ToProto(bound->second);
    }
  }
  for (const graph::Expr& output : Outputs(main)) {
    const size_t position = signature.outputs_size();
    v1::Port& port = *signature.add_outputs();
    port.set_name(main.output_names.empty() ? absl::StrCat("output", position)
                                            : main.output_names[position]);
    *port.mutable_type() = ToProto(output->type.tensor);
  }
  return signature;
}

}  // namespace tenon
