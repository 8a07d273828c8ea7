// The parameters of one kernel's schedule, which `tenon tune` searches.

#ifndef TENON_COMPILER_BACKENDS_KNOBS_H_
#define TENON_COMPILER_BACKENDS_KNOBS_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace tenon::backends {

// A strategy asks for each value where it needs it, and so describes its own search space.
class Knobs {
 public:
  using Settings = std::map<std::string, int64_t>;

  struct Knob {
    std::string name;
    int64_t value;
    std::vector<int64_t> options;
  };

  explicit Knobs(Settings wanted = {}) : wanted_(std::move(wanted)) {}

  // The wanted value if it is among the options, or else the strategy's own. Every option must give
  // right code, whatever the other knobs are: a record may be from any build, or from a user.
  int64_t Choose(const std::string& own_name, int64_t own, std::vector<int64_t> options) {
    const std::string name = scope_ + own_name;
    int64_t value = own;
    if (wanted_.contains(name) && std::ranges::count(options, wanted_.at(name)) > 0)
      value = used_[name] = wanted_.at(name);
    std::ranges::sort(options);
    options.erase(std::ranges::unique(options).begin(), options.end());
    if (options.size() > 1) asked_.push_back({name, value, std::move(options)});
    return value;
  }

  // Calls `build`, whose knobs are those of one of a kernel's parts, as in "layer2.rows".
  template <typename Build>
  auto Within(const std::string& part, Build build) {
    const std::string outer = std::exchange(scope_, scope_ + part + ".");
    auto built = build();
    scope_ = outer;
    return built;
  }

  const std::vector<Knob>& asked() const { return asked_; }
  const Settings& used() const { return used_; }

 private:
  std::string scope_;
  Settings wanted_;
  Settings used_;
  std::vector<Knob> asked_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_KNOBS_H_
