#include "compiler/planner/solution.h"

#include <utility>

namespace tenon::planner {

int DisjointSets::Find(int member) const {
  while (parents_[member] >= 0) member = parents_[member];
  return member;
}

void DisjointSets::Join(int a, int b) {
  a = Find(a);
  b = Find(b);
  if (a == b) return;
  // The smaller goes under the larger, which keeps every path short.
  if (parents_[a] > parents_[b]) std::swap(a, b);
  parents_[a] += std::exchange(parents_[b], a);
}

Solution::Solution(size_t domain_count)
    : places_(domain_count),
      scopes_(domain_count),
      deciders_(domain_count, {kOpen, kOpen, kOpen}) {}

std::optional<Conflict> Solution::Add(const Pin& pin) {
  const int index = static_cast<int>(pins_.size());
  pins_.push_back(pin);
  const Deciders stated = {pin.device.kind.empty() ? kOpen : index,
                           pin.device.id == VirtualDevice::kOpenId ? kOpen : index,
                           pin.device.scope.empty() ? kOpen : index};
  Deciders deciders = DecidersOf(pin.leaf);
  if (const std::optional<Conflict> conflict = Merge(deciders, stated)) return conflict;
  Record(pin.leaf, deciders);
  return std::nullopt;
}

std::optional<Conflict> Solution::Add(const Tie& tie) {
  Deciders deciders = DecidersOf(tie.a);
  Deciders other = DecidersOf(tie.b);
  if (!tie.shares_scope) other[kScope] = kOpen;
  if (const std::optional<Conflict> conflict = Merge(deciders, other)) return conflict;
  places_.Join(tie.a, tie.b);
  if (tie.shares_scope) scopes_.Join(tie.a, tie.b);
  Record(tie.a, deciders);
  ties_.push_back(tie);
  return std::nullopt;
}

VirtualDevice Solution::DeviceOf(Domain leaf) const {
  const Deciders deciders = DecidersOf(leaf);
  VirtualDevice device;
  if (deciders[kKind] != kOpen) device.kind = pins_[deciders[kKind]].device.kind;
  if (deciders[kId] != kOpen) device.id = pins_[deciders[kId]].device.id;
  if (deciders[kScope] != kOpen) device.scope = pins_[deciders[kScope]].device.scope;
  return device;
}

Solution::Deciders Solution::DecidersOf(Domain leaf) const {
  Deciders deciders = deciders_[places_.Find(leaf)];
  deciders[kScope] = deciders_[scopes_.Find(leaf)][kScope];
  return deciders;
}

std::optional<Conflict> Solution::Merge(Deciders& deciders, const Deciders& other) const {
  for (const Part part : {kKind, kId, kScope}) {
    if (deciders[part] == kOpen) deciders[part] = other[part];
    if (other[part] == kOpen) continue;
    const VirtualDevice& a = pins_[deciders[part]].device;
    const VirtualDevice& b = pins_[other[part]].device;
    const bool agree[] = {a.kind == b.kind, a.id == b.id, a.scope == b.scope};
    if (!agree[part]) return Conflict{deciders[part], other[part], part == kScope};
  }
  return std::nullopt;
}

void Solution::Record(Domain leaf, const Deciders& deciders) {
  Deciders& place = deciders_[places_.Find(leaf)];
  place[kKind] = deciders[kKind];
  place[kId] = deciders[kId];
  deciders_[scopes_.Find(leaf)][kScope] = deciders[kScope];
}

}  // namespace tenon::planner
