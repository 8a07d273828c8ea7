// Where a test's own program can plant a fault in the compiler. No program that is installed sets
// one.

#ifndef TENON_COMPILER_DRIVER_TEST_HOOKS_H_
#define TENON_COMPILER_DRIVER_TEST_HOOKS_H_

#include <string_view>

#include "compiler/graph/expr.h"
#include "compiler/loop/stmt.h"

namespace tenon {

struct TestHooks {
  absl::StatusOr<graph::Expr> (*after_pass)(std::string_view pass,
                                            const graph::Expr& function) = nullptr;
  void (*after_schedule)(loop::Function& kernel) = nullptr;
};

inline TestHooks test_hooks;

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_TEST_HOOKS_H_
