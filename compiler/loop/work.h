// How much a kernel does, for a profile to set against its time.

#ifndef TENON_COMPILER_LOOP_WORK_H_
#define TENON_COMPILER_LOOP_WORK_H_

#include <map>
#include <vector>

#include "compiler/loop/stmt.h"

namespace tenon::loop {

// All are 0 if they depend on a value that is known only at run time.
struct Work {
  double flops = 0;        // A function such as exp counts as one.
  double bytes = 0;        // Of the parameters' elements that are touched, each counted once.
  double saved_flops = 0;  // See Kernel.saved_flops in artifact.proto.
};

class WorkCounter {
 public:
  // The value of a constant, or else a number that makes the whole count unknown.
  static double Count(const Expr& count);

  void Add(const Expr& expr, double times);
  // Of a branch, both sides count.
  void Add(const Stmt& statement, double times);
  void AddOperations(double count) { flops_ += count; }
  void AddAccesses(const Buffer& buffer, double times) { accesses_[buffer] += times; }

  Work Total(const std::vector<Buffer>& parameters) const;

 private:
  double flops_ = 0;
  std::map<Buffer, double> accesses_;
};

// That of a normalised function.
Work WorkOf(const Function& function);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_WORK_H_
