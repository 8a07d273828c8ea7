// Runs a .tenon file within your own program. Link with -ltenon_runtime. It is C99, and C++ too.
//
// A .tenon file holds machine code, which runs with your program's rights: load only those that you
// trust. Later releases add to this interface, and change none of it.

#ifndef TENON_RUNTIME_H_
#define TENON_RUNTIME_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The numbers are those of the `tenon` command's exit statuses.
typedef enum {
  TENON_OK = 0,
  TENON_INPUT_ERROR = 2,   // The file, a tensor or another argument is at fault.
  TENON_SYSTEM_ERROR = 3,  // This machine lacks a device, a feature or the memory.
} tenon_status;

// A loaded model, with its weights and its threads. It serves one thread at a time. Models are
// independent of each other, except that those on "cuda-emulated" count as one for threads and for
// faults. On a CUDA GPU, loading, running and freeing each leave that GPU's primary context
// current.
typedef struct tenon_model tenon_model;

// An input or an output. It lasts as long as its model.
typedef struct {
  const char* name;
  DLDataType dtype;
  int32_t ndim;
  const int64_t* shape;  // An extent of -1 is open.
} tenon_port;

// One axis of an input. It lasts as long as its model.
typedef struct {
  const char* name;  // What an ONNX model calls it, or "". Axes of one name may differ in size.
  int64_t least;     // The sizes that it takes, which are one size unless it is open.
  int64_t most;
} tenon_dimension;

// Such as "0.1.0".
const char* tenon_version(void);

// Why this thread's last call that failed did so. It lasts until the next one fails.
const char* tenon_last_error(void);

// Verifies the file, loads its code and prepares its weights; the file is not read again. After a
// failure, `*model` is NULL.
//
// `gpu` is "cuda:N", "opencl:N" or "cuda-emulated", or NULL for the first of the kind that the
// model needs, if it needs one. `threads` is the number of CPU threads, or 0 for one on each core.
tenon_status tenon_load(const char* path, const char* gpu, int32_t threads, tenon_model** model);

// It ignores NULL.
void tenon_free(tenon_model* model);

size_t tenon_input_count(const tenon_model* model);
size_t tenon_output_count(const tenon_model* model);
// Each gives NULL past the last.
const tenon_port* tenon_input(const tenon_model* model, size_t index);
const tenon_port* tenon_output(const tenon_model* model, size_t index);
const tenon_dimension* tenon_input_dimension(const tenon_model* model, size_t index, size_t axis);

// Seeds the model's random operators, for every later call. The seed is 0 at first, and calls with
// one seed draw the same numbers.
void tenon_set_seed(tenon_model* model, uint64_t seed);

// Calls the model once. Both arrays are in the order of its ports, and have one element for each.
//
// Inputs are in the host's memory, with any strides, and are not kept or changed. Outputs are
// dense, in the host's memory, and yours: they may outlast the model, and each is freed by its own
// `deleter`. After a failure they are NULL, and the model can be called again.
//
// An open extent may have another size in each call, and each output has the shape of that call.
tenon_status tenon_run(tenon_model* model, const DLTensor* inputs, size_t input_count,
                       DLManagedTensorVersioned** outputs, size_t output_count);

#ifdef __cplusplus
}
#endif

#endif  // TENON_RUNTIME_H_
