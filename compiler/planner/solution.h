// The devices of leaves, as ties and pins decide them one after another.

#ifndef TENON_COMPILER_PLANNER_SOLUTION_H_
#define TENON_COMPILER_PLANNER_SOLUTION_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/planner/constraints.h"

namespace tenon::planner {

// Union-find.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size, -1) {}

  int Find(int member) const;
  void Join(int a, int b);

 private:
  std::vector<int> parents_;  // For a root, minus the size of its set.
};

// Two pins that disagree, as indices into Solution::pins.
struct Conflict {
  int first;
  int second;
  bool over_scope;  // Otherwise they disagree on the kind or the id.
};

// An operation that gives a conflict changes no device.
class Solution {
 public:
  explicit Solution(size_t domain_count);

  std::optional<Conflict> Add(const Pin& pin);
  std::optional<Conflict> Add(const Tie& tie);

  // What is known so far.
  VirtualDevice DeviceOf(Domain leaf) const;

  // All that were given, and those of the ties that were taken.
  const std::vector<Pin>& pins() const { return pins_; }
  const std::vector<Tie>& ties() const { return ties_; }

 private:
  enum Part : uint8_t { kKind, kId, kScope, kPartCount };
  static constexpr int kOpen = -1;

  // For each part of a device, the pin that states it.
  using Deciders = std::array<int, kPartCount>;

  Deciders DecidersOf(Domain leaf) const;
  // Adds `other` to `deciders`.
  std::optional<Conflict> Merge(Deciders& deciders, const Deciders& other) const;
  void Record(Domain leaf, const Deciders& deciders);

  DisjointSets places_;  // Leaves with one kind and id.
  DisjointSets scopes_;
  std::vector<Deciders> deciders_;  // Each part at the root of its set.
  std::vector<Pin> pins_;
  std::vector<Tie> ties_;
};

}  // namespace tenon::planner

#endif  // TENON_COMPILER_PLANNER_SOLUTION_H_
