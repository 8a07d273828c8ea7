// What the driver asks of a kind of device. table.h makes one for a target.

#ifndef TENON_COMPILER_BACKENDS_BACKEND_H_
#define TENON_COMPILER_BACKENDS_BACKEND_H_

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/backends/choices.h"
#include "compiler/backends/code.h"
#include "compiler/backends/knobs.h"
#include "compiler/graph/expr.h"
#include "compiler/loop/stmt.h"
#include "compiler/loop/work.h"

namespace tenon::backends {

// What a compile asks for, beyond its target.
struct BackendOptions {
  // Gives each kernel the plain loops of its formula. Only the processor runs a reference.
  bool is_reference = false;
  bool allows_tf32 = false;
  // Whether the job asks for that precision. A kernel may then take denormals as zeros.
  bool is_in_bfloat16 = false;
  // If not null, it outlives the back end, and the graph passes ask it. They then take one thread.
  Choices* choices = nullptr;
};

// The facts of one target.
struct Capabilities {
  // These three are the DeviceRequirement of its code.
  std::string kind;
  std::string architecture;
  std::vector<std::string> features;

  // The name under which its tuned schedules are kept: KernelSchedule.device.
  std::string tuning_key;
  // All that decides a kernel's object code, besides the kernel, its knobs and this build.
  std::string cache_key;
};

// Whether the nodes on a device are this back end's. A graph pass leaves the others as they are.
using OwnsDevice = absl::FunctionRef<bool(graph::DeviceIndex device)>;

// The driver calls these methods in the order of their declarations. All are thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  const Capabilities& capabilities() const { return capabilities_; }

  // Gives tensors the dtypes that the micro-kernels take. By default it changes nothing.
  virtual absl::StatusOr<graph::Expr> Legalize(const graph::Expr& function, OwnsDevice owns) const;

  // After passes::ChooseLayouts: takes the contractions that are not for a micro-kernel, since it
  // has other loops for them. By default it changes nothing.
  virtual absl::StatusOr<graph::Expr> Specialize(const graph::Expr& function,
                                                 OwnsDevice owns) const;

  // Chooses each other contraction's algorithm, and lays out its operands as
  // the micro-kernel reads them. By default it changes nothing.
  virtual absl::StatusOr<graph::Expr> Pack(const graph::Expr& function, OwnsDevice owns) const;

  // Before passes::Fuse: makes kernels of the groups of operators for which it has loops of its
  // own. By default it changes nothing.
  virtual absl::StatusOr<graph::Expr> Outline(const graph::Expr& function, OwnsDevice owns) const;

  // After passes::Fuse: joins kernels that are faster as one. By default it changes nothing.
  virtual absl::StatusOr<graph::Expr> Chain(const graph::Expr& function, OwnsDevice owns) const;

  // What a device needs for a kernel, beyond the features of the capabilities. By default nothing.
  virtual std::vector<std::string> FeaturesFor(const graph::Primitive& primitive) const;

  // The same for a user's normalised function.
  virtual std::vector<std::string> FeaturesForLoops(const loop::Function& function) const;

  // What a kernel does under any schedule.
  virtual loop::Work WorkOf(const graph::Primitive& primitive) const;

  // Chooses a kernel's loops. Their parameters are the primitive's, then its result, and then, if
  // those have open extents, a buffer of these extents in order.
  virtual absl::StatusOr<loop::Function> Schedule(const graph::Primitive& primitive,
                                                  std::string name, Knobs& knobs) const = 0;

  // Lowers a normalised function, from Schedule or from a user, and emits it with its name as the
  // symbol. A form of text that this back end does not pass through is empty.
  virtual absl::StatusOr<KernelCode> Emit(const loop::Function& function, CodeForm form) const = 0;

  // The object code of a serialised v1::ForeignKernel, with the name and the buffers of its
  // definition. By default it is an input error.
  virtual absl::StatusOr<KernelCode> EmitForeign(std::string_view kernel,
                                                 const loop::Function& definition,
                                                 size_t input_count) const;

  // The library that a runner's device loads, from the code of CodeForm::kObject.
  virtual absl::StatusOr<std::string> Link(std::span<const std::string_view> objects) const = 0;

  // The text of DeviceKind::source_stage, for a kind whose objects keep it. Otherwise empty.
  virtual std::string SourceOf(std::span<const std::string_view> objects) const;

 protected:
  explicit Backend(Capabilities capabilities) : capabilities_(std::move(capabilities)) {}

 private:
  Capabilities capabilities_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_BACKEND_H_
