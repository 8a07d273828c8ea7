// What tuning has chosen for one compile, and what it could choose.

#ifndef TENON_COMPILER_BACKENDS_CHOICES_H_
#define TENON_COMPILER_BACKENDS_CHOICES_H_

#include <map>
#include <set>
#include <string>
#include <utility>

#include "compiler/backends/knobs.h"

namespace tenon::backends {

struct Choices {
  // A back end's Capabilities::tuning_key, and the symbol of a kernel or of a kind of layer.
  using Key = std::pair<std::string, std::string>;

  // Layers that are alike, and whose knobs decide which kernels they become.
  struct Layers {
    Knobs knobs;
    std::set<std::string> origins;
  };

  Knobs::Settings WantedFor(const Key& key) const {
    const auto found = wanted.find(key);
    return found == wanted.end() ? Knobs::Settings() : found->second;
  }

  // The knobs of one layer, for a graph pass to ask.
  Knobs& OfLayer(const Key& key, std::string origin) {
    Layers& kind = layers[key];
    kind.origins.insert(std::move(origin));
    return kind.knobs = Knobs(WantedFor(key));
  }

  std::map<Key, Knobs::Settings> wanted;
  std::map<Key, Layers> layers;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CHOICES_H_
