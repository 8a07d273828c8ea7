#include "client/cli/tensor_arguments.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/formats/sequence_ports.h"
#include "base/formats/tensor_file.h"
#include "base/formats/user_file.h"
#include "base/status.h"
#include "base/text/spelling.h"
#include "client/cli/declared_types.h"
#include "client/cli/flag_values.h"

namespace tenon::cli {
namespace {

using Names = std::vector<std::string>;
using Tensors = std::vector<NamedTensor>;

// A .npz that inflates to less is simply read. The server says more about what does not fit, and
// the model need not be parsed again.
constexpr double kSmallNpzBytes = 16 << 20;

// The inputs of a model, or its outputs.
struct Ports {
  const Model& model;
  bool are_outputs = false;
  Names names;
  ShapeCheck check;
};

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Names and paths may both hold an equals sign, so the file system decides where to split.
std::pair<std::string, std::string> SplitNameAndPath(const std::string& argument) {
  const size_t first = argument.find('=');
  if (first == std::string::npos || Exists(argument)) return {"", argument};
  size_t split = first;
  while (split != std::string::npos && !Exists(argument.substr(split + 1))) {
    split = argument.find('=', split + 1);
  }
  if (split == std::string::npos) split = first;
  return {argument.substr(0, split), argument.substr(split + 1)};
}

bool Fits(const Shape& given, const Shape& declared) {
  return std::ranges::equal(given, declared, [](int64_t extent, int64_t wanted) {
    return wanted == kOpenExtent || extent == wanted;
  });
}

absl::Status CheckDeclared(const NamedType& array, const DeclaredTypes& all, bool is_output) {
  const std::string_view noun = is_output ? "output" : "input";
  const auto& ports = is_output ? all.outputs : all.inputs;
  const auto port = ports.find(array.name);
  if (port == ports.end()) {
    std::vector<std::string_view> known;
    for (const auto& [name, type] : ports) known.push_back(name);
    return InputError("the model has no ", noun, " \"", array.name, "\"; it has ",
                      absl::StrJoin(known, ", "), DidYouMean(array.name, known));
  }
  const DType dtype = port->second.dtype.value_or(array.type.dtype);
  const Shape shape = port->second.shape.value_or(array.type.shape);
  const bool is_widened =
      is_output && dtype.is_float() && !dtype.is_coded() && array.type.dtype == kFloat64;
  if ((dtype == array.type.dtype || is_widened) && Fits(array.type.shape, shape))
    return absl::OkStatus();
  return InputError(noun, " \"", array.name, "\" is ", TensorType{dtype, shape},
                    ", and the file has ", array.type);
}

absl::Status CheckBeforeInflating(const std::vector<NamedType>& arrays, const Ports& ports) {
  double bytes = 0;
  for (const NamedType& array : arrays) bytes += static_cast<double>(array.type.bytes());
  // The tensors of a sequence are not among the declared ports.
  const bool has_forms = !ports.model.input_forms.empty() || !ports.model.output_forms.empty();
  if (bytes < kSmallNpzBytes || has_forms) return absl::OkStatus();
  const std::optional<DeclaredTypes> declared = DeclaredTypesOf(ports.model);
  std::map<std::string, Shape> shapes;
  for (const NamedType& array : arrays) {
    if (declared) TENON_RETURN_IF_ERROR(CheckDeclared(array, *declared, ports.are_outputs));
    shapes[array.name] = array.type.shape;
  }
  return !declared && ports.check ? ports.check(shapes) : absl::OkStatus();
}

// Of a file's tensors, the one that NAME=FILE means: its only one, or that of the name.
template <typename Named>
absl::StatusOr<size_t> Select(const std::vector<Named>& all, const std::string& name,
                              const std::string& path) {
  const auto named = std::ranges::find(all, name, &Named::name);
  if (named != all.end()) return named - all.begin();
  if (all.size() == 1) return 0;
  const auto append_name = [](std::string* out, const Named& each) { *out += each.name; };
  return InputError(path, " has no tensor \"", name, "\"; it has ",
                    absl::StrJoin(all, ", ", append_name));
}

absl::Status NoTensorIn(const std::string& path) {
  return InputError(path, ": the file holds no tensor");
}

absl::StatusOr<Tensors> ReadNpz(const std::string& name, const std::string& path,
                                const Ports& ports) {
  TENON_ASSIGN_OR_RETURN(const std::vector<NamedType> arrays, ListNpz(path));
  if (arrays.empty()) return NoTensorIn(path);
  if (name.empty()) {
    TENON_RETURN_IF_ERROR(Annotate(CheckBeforeInflating(arrays, ports), path));
    return ReadTensorFile(path);
  }
  TENON_ASSIGN_OR_RETURN(const size_t chosen, Select(arrays, name, path));
  TENON_RETURN_IF_ERROR(Annotate(CheckBeforeInflating({{name, arrays[chosen].type}}, ports), path));
  TENON_ASSIGN_OR_RETURN(Tensor tensor, ReadNpzArray(path, arrays[chosen].name));
  Tensors tensors;
  tensors.push_back({name, std::move(tensor)});
  return tensors;
}

absl::StatusOr<Tensors> ReadArgument(const std::string& argument, const Ports& ports) {
  const auto [name, path] = SplitNameAndPath(argument);
  if (!name.empty()) TENON_RETURN_IF_ERROR(ParseText(name).status());
  if (ExtensionOf(path) == ".npz") return ReadNpz(name, path, ports);
  TENON_ASSIGN_OR_RETURN(Tensors tensors, ReadTensorFile(path));
  if (tensors.empty()) return NoTensorIn(path);
  if (name.empty()) {
    if (ExtensionOf(path) == ".pb" && std::ranges::count(ports.names, tensors[0].name) == 0) {
      tensors[0].name.clear();
    }
    return tensors;
  }
  TENON_ASSIGN_OR_RETURN(const size_t chosen, Select(tensors, name, path));
  Tensors only;
  only.push_back({name, std::move(tensors[chosen].tensor)});
  return only;
}

// What a file holds depends on its port. So this finds the port of a file that has no name, as the
// server does: it is the first that no other has.
absl::StatusOr<Tensors> ReadArguments(const std::vector<std::string>& arguments,
                                      const Ports& ports) {
  const PortForms& forms = ports.are_outputs ? ports.model.output_forms : ports.model.input_forms;
  std::set<std::string> taken;
  for (const std::string& argument : arguments) taken.insert(SplitNameAndPath(argument).first);
  Tensors all;
  for (const std::string& argument : arguments) {
    auto [name, path] = SplitNameAndPath(argument);
    const auto next = std::ranges::find_if(ports.names, [&](const std::string& port) {
      return !taken.contains(port) && !taken.contains(ElementsPort(port));
    });
    const bool is_one = ExtensionOf(path) == ".pb" || ExtensionOf(path) == ".npy";
    if (name.empty() && is_one && next != ports.names.end()) name = *next;
    TENON_ASSIGN_OR_RETURN(Tensors tensors, forms.contains(name)
                                                ? ReadPortFile(path, name, forms.at(name))
                                                : ReadArgument(argument, ports));
    for (const NamedTensor& each : tensors) taken.insert(each.name.empty() ? name : each.name);
    std::ranges::move(tensors, std::back_inserter(all));
  }
  return all;
}

// A model may list an output twice, and a job has it once. If there is a tensor for each place in
// the list, this drops those that repeat an earlier one. The server refuses any that contradict it.
Tensors WithoutRepeats(Tensors tensors, const Names& listed) {
  if (tensors.size() != listed.size()) return tensors;
  Tensors distinct;
  for (size_t i = 0; i < tensors.size(); ++i) {
    NamedTensor& next = tensors[i];
    if (next.name.empty() && std::ranges::count(listed, listed[i]) > 1) next.name = listed[i];
    const auto is_same = [&](const NamedTensor& earlier) {
      return std::ranges::count(listed, next.name) > 1 && earlier.name == next.name &&
             earlier.tensor == next.tensor;
    };
    if (std::ranges::none_of(distinct, is_same)) distinct.push_back(std::move(next));
  }
  return distinct;
}

}  // namespace

absl::StatusOr<Tensors> ReadInputs(const std::vector<std::string>& arguments, const Model& model,
                                   ShapeCheck check) {
  Names names = model.inputs;
  names.insert(names.end(), model.optional_inputs.begin(), model.optional_inputs.end());
  return ReadArguments(arguments,
                       {.model = model, .names = std::move(names), .check = std::move(check)});
}

absl::StatusOr<Tensors> ReadExpected(const std::vector<std::string>& arguments,
                                     const Model& model) {
  TENON_ASSIGN_OR_RETURN(
      Tensors tensors,
      ReadArguments(arguments, {.model = model, .are_outputs = true, .names = model.outputs}));
  return WithoutRepeats(std::move(tensors), model.outputs);
}

absl::StatusOr<MetaTable> ReadMeta(const std::string& path, const Names& models) {
  if (path.empty()) return MetaTable();
  if (std::ranges::count(models, ".rly", ExtensionOf) == 0) {
    return InputError("--meta is for graph text, and no model's name ends in .rly");
  }
  return LoadMetaTable(path);
}

}  // namespace tenon::cli
