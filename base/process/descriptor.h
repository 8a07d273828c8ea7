#ifndef TENON_BASE_PROCESS_DESCRIPTOR_H_
#define TENON_BASE_PROCESS_DESCRIPTOR_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tenon {

// Owns an open file descriptor, or nothing.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  // Negative for nothing.
  int number() const { return number_; }

  // Waits for one of poll's `events`, or for the other end to close. May give kDeadlineExceeded.
  absl::Status Await(int16_t events, absl::Time deadline) const;

 private:
  int number_ = -1;
};

}  // namespace tenon

#endif  // TENON_BASE_PROCESS_DESCRIPTOR_H_
