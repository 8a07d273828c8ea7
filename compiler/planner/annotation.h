// The two annotations, on_device and device_copy: making them, and what may be copied.

#ifndef TENON_COMPILER_PLANNER_ANNOTATION_H_
#define TENON_COMPILER_PLANNER_ANNOTATION_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>

#include "compiler/graph/module.h"

namespace tenon::planner {

// What an on_device says.
struct OnDevice {
  static std::optional<OnDevice> Of(const graph::Node& node);

  // The plain form, which places its body and lets its context be anywhere.
  bool is_plain() const { return constrain_body && !constrain_result; }
  // The form that only permits a copy.
  bool is_free() const { return !constrain_body && !constrain_result; }

  graph::Expr Around(const graph::Expr& body, const graph::Origin& origin) const;

  VirtualDevice device;
  bool constrain_result = false;
  bool constrain_body = true;
};

graph::Expr DeviceCopy(const graph::Expr& value, const VirtualDevice& from, const VirtualDevice& to,
                       const graph::Origin& origin);

bool IsAnnotation(const graph::Node& node);

// Whether the node is a constant if all its operands are.
bool FollowsOperands(const graph::Node& node);

// The nodes that are computed from constants alone. They have no device of their own: they are
// computed at load, and live wherever they are used.
std::unordered_set<const graph::Node*> ConstantNodes(const graph::Exprs& post_order);

// Tensors can be copied, and tuples and data types that hold nothing else. A copy of a reference or
// a storage would not see later writes, and a function's code is for its own devices.
class Copyability {
 public:
  explicit Copyability(const graph::Module& module);

  bool Allows(const graph::Type& type) const;

 private:
  std::set<std::string, std::less<>> fixed_types_;  // The data types that cannot be copied.
};

// The size of a value, if its type decides that.
std::optional<int64_t> BytesOf(const graph::Type& type);

}  // namespace tenon::planner

#endif  // TENON_COMPILER_PLANNER_ANNOTATION_H_
