#include "compiler/graph/builtin.h"

#include <algorithm>

#include "absl/base/no_destructor.h"

namespace tenon::graph {
namespace {

// In the order of the enum.
const std::vector<BuiltinSpec>& Specs() {
  static const absl::NoDestructor<std::vector<BuiltinSpec>> kSpecs({
      {"on_device",
       1,
       {{"virtual_device", VirtualDevice(), true},
        {"constrain_result", false},
        {"constrain_body", true}}},
      {"device_copy",
       1,
       {{"src_virtual_device", VirtualDevice(), true},
        {"dst_virtual_device", VirtualDevice(), true}}},
      {"ref", 1},
      {"ref_read", 1},
      {"ref_write", 2},
      {"call_lowered", 2},
      {"vm.shape_of", 1, {{"dtype", "int64"}}},
      {"vm.reshape_tensor", 2, {{"newshape", Ints()}}},
      {"vm.invoke_tvm_op", 3},
      {"memory.alloc_storage", 2, {{"virtual_device", VirtualDevice()}, {"dtype", "float32"}}},
      {"memory.alloc_tensor",
       3,
       {{"const_shape", Ints()}, {"assert_shape", Ints()}, {"dtype", "float32"}}},
      {"memory.kill", 1},
      {"vm.read_extent", 1},
      {"vm.draw_key", 0, {{"stream", 0}, {"seed", Ints()}}},
      {"vm.append", 2},
  });
  return *kSpecs;
}

}  // namespace

const BuiltinSpec& SpecOf(Builtin builtin) { return Specs()[static_cast<size_t>(builtin)]; }

std::optional<Builtin> FindBuiltin(std::string_view name) {
  const auto found = std::ranges::find(Specs(), name, &BuiltinSpec::name);
  if (found == Specs().end()) return std::nullopt;
  return static_cast<Builtin>(found - Specs().begin());
}

}  // namespace tenon::graph
