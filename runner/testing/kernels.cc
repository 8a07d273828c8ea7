// Kernels for the runner's tests, written by hand to base/devices/kernel_abi.h.

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "base/devices/kernel_abi.h"

namespace tenon::runner {
namespace {

constexpr int64_t kLength = 16;

float* Floats(const KernelCall* call, int index) {
  return static_cast<float*>(call->buffers[index]);
}

int64_t* Integers(const KernelCall* call, int index) {
  return static_cast<int64_t*>(call->buffers[index]);
}

bool IsAligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kBufferAlignment == 0;
}

void AddOne(const void* closure, int64_t index, void* scratch) {
  const auto* call = static_cast<const KernelCall*>(closure);
  if (!IsAligned(scratch)) __builtin_trap();
  volatile float* const sum = static_cast<float*>(scratch);
  *sum = Floats(call, 0)[index] + Floats(call, 1)[index];
  Floats(call, 2)[index] = *sum;
}

}  // namespace

extern "C" {

void add(KernelCall* call) {
  for (int buffer = 0; buffer < 3; ++buffer) {
    if (!IsAligned(call->buffers[buffer])) __builtin_trap();
  }
  call->parallel_for(call, AddOne, call, kLength);
}

void power_of_two(KernelCall* call) {
  for (int64_t i = 0; i < kLength; ++i) Floats(call, 1)[i] = std::exp2(Floats(call, 0)[i]);
}

void take(KernelCall* call) {
  for (int64_t i = 0; i < 2; ++i) {
    const int64_t index = Integers(call, 1)[i];
    if (index < 0 || index >= kLength) {
      call->report_bad_index(call, i, index, kLength);
    } else {
      Floats(call, 2)[i] = Floats(call, 0)[index];
    }
  }
}

// Tests edit the text in the library's bytes, to tell two libraries apart.
void edition(KernelCall* call) {
  static const volatile char kText[] = "edition1";
  for (int i = 0; i < 8; ++i) static_cast<char*>(call->buffers[0])[i] = kText[i];
}

void crash(KernelCall*) { std::raise(SIGSEGV); }

void hang(KernelCall*) { pause(); }

void sum(KernelCall* call) { *Integers(call, 2) = *Integers(call, 0) + *Integers(call, 1); }

void less(KernelCall* call) {
  *static_cast<bool*>(call->buffers[2]) = *Integers(call, 0) < *Integers(call, 1);
}

void count_on(KernelCall* call) {
  const int64_t* const extents = Integers(call, 2);
  for (int64_t i = 0; i < extents[1]; ++i) {
    Floats(call, 1)[i] = i < extents[0] ? Floats(call, 0)[i] : static_cast<float>(i);
  }
}

void reach_out(KernelCall* call) {
  int64_t* errors = Integers(call, 2);
  const auto note = [&](int result) { *errors++ = result < 0 ? errno : 0; };
  const auto* path = static_cast<const char*>(call->buffers[0]);
  note(open(path, O_RDONLY));
  note(open(path, O_WRONLY));
  const sockaddr_in listener{.sin_family = AF_INET,
                             .sin_port = htons(static_cast<uint16_t>(*Integers(call, 1))),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int connection = socket(AF_INET, SOCK_STREAM, 0);
  note(connection < 0
           ? connection
           : connect(connection, reinterpret_cast<const sockaddr*>(&listener), sizeof(listener)));
  note(kill(getppid(), 0));
  *errors = std::getenv("TENON_TOKEN") == nullptr ? ENOENT : 0;
}

}  // extern "C"

}  // namespace tenon::runner
