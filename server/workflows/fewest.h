#ifndef TENON_SERVER_WORKFLOWS_FEWEST_H_
#define TENON_SERVER_WORKFLOWS_FEWEST_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

// Searches for a set of candidates that passes a test, and from which none can be left out. It
// takes more and more of the first ones until the test passes, and then leaves out ever shorter
// runs of those, from the last. So the likeliest should come first.
class FewestSearch {
 public:
  using Names = std::vector<std::string>;

  // The test fails with none. The first try has `first_count`, or one.
  FewestSearch(Names candidates, size_t first_count);

  // The set to test, or nothing once the search has ended.
  std::optional<Names> Next() const;
  void Learn(bool passes);

  // The smallest that has passed, if any.
  const std::optional<Names>& best() const { return best_; }

 private:
  const Names candidates_;
  size_t count_;  // Of the first ones to try, until a set passes. 0 once all have failed.
  std::optional<Names> best_;
  // Next, so many of the best are left out, up to `end_`.
  size_t run_ = 0;
  size_t end_ = 0;
};

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_FEWEST_H_
