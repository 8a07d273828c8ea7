#ifndef TENON_COMPILER_TESTING_EXECUTE_H_
#define TENON_COMPILER_TESTING_EXECUTE_H_

#include <string>
#include <vector>

#include "base/tensor.h"
#include "compiler/loop/stmt.h"

namespace tenon::test {

// Compiles loops for this machine and runs them on two threads. The function takes the inputs and
// then one output, whose buffer starts as `output`. Returns all the bytes of that buffer.
std::string Execute(const loop::Function& function, const std::vector<Tensor>& inputs,
                    std::string output);

}  // namespace tenon::test

#endif  // TENON_COMPILER_TESTING_EXECUTE_H_
