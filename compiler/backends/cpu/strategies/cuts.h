#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CUTS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CUTS_H_

// A product's blocking, for extents that may be open.

#include <vector>

#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

// As ProductShape.
struct OpenProductShape {
  // What its loops are shaped for.
  ProductShape Typical(const MicroKernel& kernel) const;

  loop::Expr batches;
  loop::Expr rows;
  loop::Expr columns;
  int64_t segments;
  loop::Expr run;
};

// `total` things in `count` blocks of `size`, of which the last may be short.
struct Cut {
  // The things in one block.
  struct Part {
    loop::Expr first;
    loop::Expr count;
  };

  static Cut Of(const loop::Expr& total, int64_t size);

  Part At(const loop::Expr& block) const;
  // One of the even pieces of a block, which may be empty. It is in terms of what it adds to
  // `names`.
  Part Piece(const loop::Expr& block, const loop::Expr& piece, const loop::Expr& pieces,
             std::vector<loop::Definition>& names) const;

  loop::Expr total;
  loop::Expr size;
  loop::Expr count;
  int64_t greatest_size;
};

// The sizes of the blocks are those for the typical shape, and their numbers follow the real one.
// Only the row tiles are dealt out anew, so that their blocks are even at every size.
struct Cuts {
  Cuts(const OpenProductShape& shape, const Blocking& blocking, const MicroKernel& kernel);

  // `body`, within which the numbers below are known.
  loop::Stmt Around(const loop::Stmt& body) const { return Define(definitions, body); }

  // The first `tall_tiles` have `tall_rows`, and the others `short_rows`. Of an open number of
  // rows, only a short tile may reach past the last.
  int64_t tall_rows;
  int64_t short_rows;
  loop::Expr tall_tiles;
  Cut tiles;
  Cut panels;
  Cut segments;
  Cut rounds;  // Of Blocking::unroll steps. There is always a block, which may be empty.
  std::vector<loop::Definition> definitions;

 private:
  loop::Expr Name(const char* name, const loop::Expr& value);
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CUTS_H_
