// The function "main" as jobs see it: its inputs, its outputs, and what it needs of its module.

#ifndef TENON_COMPILER_DRIVER_ENTRY_H_
#define TENON_COMPILER_DRIVER_ENTRY_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/graph/imported.h"
#include "compiler/graph/inputs.h"

namespace tenon {

namespace v1 {
class Signature;
}  // namespace v1

// The globals that main uses, directly or not. It is among them only if it is recursive.
std::set<std::string> ReachedFromEntry(const graph::Module& module);
// Removes the other functions.
void DropUnreached(graph::Module& module);

// Checks `given` against the parameters of an untyped module's main, and gives them its extents in
// place of open ones. They stay open if the program calls main too, perhaps with other extents.
absl::Status BindEntry(const graph::GivenInputs& given, graph::Module& module);

// The signature of `model` once its main is compiled to `entry`, which may return wider types.
absl::StatusOr<v1::Signature> SignatureOf(const graph::Imported& model, const graph::Expr& entry);

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_ENTRY_H_
