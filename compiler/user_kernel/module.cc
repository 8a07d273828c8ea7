#include "compiler/user_kernel/module.h"

#include <memory>
#include <utility>

#include "base/status.h"
#include "compiler/user_kernel/kernel_proto.h"

namespace tenon::user_kernel {
namespace {

// The first version of the module format that holds every kind of kernel.
constexpr int kFormatVersion = 3;

}  // namespace

v1::Module ModuleOf(v1::LoopFunction kernel) {
  v1::Module module;
  module.set_format_version(kFormatVersion);
  v1::LoopGlobal& main = *module.add_loop_globals();
  main.set_name("main");
  *main.mutable_function() = std::move(kernel);
  return module;
}

absl::StatusOr<v1::Module> ModuleOf(const te::Schedule& schedule, const te::Tensors& inputs,
                                    const te::Tensors& outputs, const std::string& name,
                                    const loop::Exprs& sizes) {
  te::Tensors parameters = inputs;
  parameters.insert(parameters.end(), outputs.begin(), outputs.end());
  TENON_ASSIGN_OR_RETURN(loop::Function code, Lower(schedule, parameters, name, sizes));
  TENON_ASSIGN_OR_RETURN(const loop::Function plain,
                         Lower(te::Schedule(outputs), parameters, name, sizes));
  const graph::LoopFunction kernel = {.code = std::make_shared<loop::Function>(std::move(code)),
                                      .input_count = static_cast<int>(inputs.size()),
                                      .plain = plain.body};
  TENON_RETURN_IF_ERROR(kernel.Validate());
  return ModuleOf(Encode(kernel));
}

}  // namespace tenon::user_kernel
