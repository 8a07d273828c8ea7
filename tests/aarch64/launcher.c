// Runs one kernel of an artifact's library. It is compiled for AArch64, and run under qemu-user.
//
//   launcher LIBRARY SYMBOL SCRATCH_BYTES MEMORY_FILE OFFSET...
//
// The kernel's buffers are at those offsets in the file. A bad index goes to standard output.

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// base/devices/kernel_abi.h, restated in C, since the AArch64 system root has no C++ headers.
typedef struct KernelCall KernelCall;
typedef void (*KernelTask)(const void* closure, int64_t index, void* scratch);
struct KernelCall {
  void* const* buffers;
  void (*parallel_for)(KernelCall* call, KernelTask task, const void* closure, int64_t count);
  void (*report_bad_index)(KernelCall* call, int64_t check, int64_t index, int64_t extent);
  void* runtime;
};

typedef struct {
  void* scratch;
  size_t scratch_bytes;
} Runtime;

// Goes backwards and spoils the scratch memory, to expose a task that relies on the one before.
static void ParallelFor(KernelCall* call, KernelTask task, const void* closure, int64_t count) {
  const Runtime* runtime = call->runtime;
  for (int64_t index = count - 1; index >= 0; --index) {
    memset(runtime->scratch, 0xff, runtime->scratch_bytes);
    task(closure, index, runtime->scratch);
  }
}

static void ReportBadIndex(KernelCall* call, int64_t check, int64_t index, int64_t extent) {
  (void)call;
  printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", check, index, extent);
  exit(EXIT_SUCCESS);
}

int main(int argc, char** argv) {
  enum { kFirstOffset = 5, kAlignment = 64 };
  if (argc < kFirstOffset) errx(EXIT_FAILURE, "too few arguments");

  void* library = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL) ? dlopen(argv[1], RTLD_NOW) : NULL;
  void (*kernel)(KernelCall*) = library ? dlsym(library, argv[2]) : NULL;
  if (kernel == NULL) errx(EXIT_FAILURE, "%s", dlerror());

  Runtime runtime = {.scratch_bytes = strtoull(argv[3], NULL, 10)};
  runtime.scratch = aligned_alloc(kAlignment, runtime.scratch_bytes);

  const int file = open(argv[4], O_RDWR);
  char* memory = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) err(EXIT_FAILURE, "%s", argv[4]);
  void* buffers[argc];
  for (int i = kFirstOffset; i < argc; ++i) {
    buffers[i - kFirstOffset] = memory + strtoull(argv[i], NULL, 10);
  }

  kernel(&(KernelCall){buffers, ParallelFor, ReportBadIndex, &runtime});
  return EXIT_SUCCESS;
}
