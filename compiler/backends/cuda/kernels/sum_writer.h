// Stores the sums that the tensor cores leave in a warp's registers, through an epilogue.
//
// Of each 16 rows by 8 columns, a lane holds two adjacent sums in each of two rows. Those would
// make short accesses. So a warp passes a patch of 16 by 64 through shared memory, and each lane
// takes back runs of what it can store at once. What the epilogue reads is fetched ahead of its
// use.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_SUM_WRITER_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_SUM_WRITER_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

inline constexpr int64_t kWarpRows = 16;

class SumWriter {
 public:
  static constexpr int64_t kBytesPerWarp = 4096;
  static constexpr int64_t kColumnUnit = 8;

  // The store of one element.
  using Finish = absl::FunctionRef<loop::Stmt(const loop::Expr& row, const loop::Expr& column,
                                              const loop::Expr& sum)>;

  // A warp has `bands` of 16 rows by `columns`, one after the other in `sums`.
  struct Tile {
    loop::Buffer sums;
    int64_t columns;
    loop::Exprs bands;  // The first row of each.
    loop::Expr first_column;
    loop::Expr warp;
    loop::Expr lane;
    // The blocks of a cluster that hold parts of each sum, and this one's number. They add those in
    // the order of their numbers, and each finishes a share.
    int64_t splits = 1;
    loop::Expr rank = 0;
  };

  static loop::Buffer SharedFor(int64_t warps);

  // The result's `columns` are a multiple of kColumnUnit. Sums outside it are dropped.
  SumWriter(loop::Buffer shared, Tile tile, loop::Expr rows, int64_t columns, Finish finish);

  // `accumulate`, and then the stores.
  loop::Stmt After(const loop::Stmt& accumulate) const;

 private:
  // A load of the epilogue, and the registers that hold its elements.
  struct Input {
    loop::Expr load;
    loop::Buffer fetched;
    bool has_rows;  // Otherwise one run serves for all of a lane's rows, as a bias does.
  };
  // One lane's run of a patch.
  struct Run {
    loop::Expr staged_row;
    loop::Expr staged_run;
    loop::Expr row;     // Of the result, and clamped to it.
    loop::Expr column;  // Likewise.
    loop::Expr exists;
    loop::Expr round;
  };

  int64_t PatchesAcross() const;
  int64_t RunsAcross(int64_t patch) const;
  int64_t Rounds() const;
  loop::Expr StagedIndex(const loop::Expr& row, const loop::Expr& quad) const;
  loop::Stmt WithRun(int64_t patch, const loop::Expr& round,
                     absl::FunctionRef<loop::Stmt(const Run&)> body) const;
  loop::Expr At(const loop::Expr& expr, const Run& run, const loop::Expr& element) const;

  loop::Stmt ForEachElement(absl::FunctionRef<loop::Stmt(const loop::Expr&)> body) const;
  loop::Stmt Fetch(int64_t patch, const loop::Expr& round, bool has_rows) const;
  loop::Stmt Stage(int64_t patch) const;
  loop::Stmt Gather(const Run& run) const;
  loop::Stmt Write(const Run& run) const;

  loop::Buffer shared_;
  Tile tile_;
  loop::Expr rows_;
  int64_t columns_;
  int64_t run_ = kColumnUnit;
  loop::Buffer totals_;
  loop::Exprs variables_;  // Of `store_`: the row, the column, the round and the run's element.
  loop::Stmt store_;
  std::vector<Input> inputs_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_SUM_WRITER_H_
