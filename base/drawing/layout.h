// Lays a graph out in rows, with every edge going down from one row to the next.

#ifndef TENON_BASE_DRAWING_LAYOUT_H_
#define TENON_BASE_DRAWING_LAYOUT_H_

#include <cstdint>
#include <vector>

namespace tenon::drawing {

struct Vertex {
  int width = 0;
  std::vector<int> inputs;  // The indices of earlier vertices.
};

// A place in a row.
struct Cell {
  enum class Kind : uint8_t {
    kVertex,
    kPassage,  // The vertex's edges go through here, on their way to lower rows.
    kEcho,     // Stands for the vertex, which is too far up for an edge to be followed.
  };

  Kind kind = Kind::kVertex;
  int vertex = 0;
  int row = 0;
  int width = 0;
  int64_t x = 0;            // Of its middle.
  std::vector<int> inputs;  // Cells of the row above, from left to right.
};

struct Layout {
  std::vector<Cell> cells;  // The vertices come first, in order. No two cells overlap.
  int row_count = 0;
  int64_t width = 0;
};

// Takes nearly linear time. An echo is as wide as its vertex.
Layout LayOut(const std::vector<Vertex>& vertices);

}  // namespace tenon::drawing

#endif  // TENON_BASE_DRAWING_LAYOUT_H_
