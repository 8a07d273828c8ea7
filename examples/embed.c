// Runs a compiled model with libtenon_runtime, on inputs that are all 1, and prints its outputs.
//
//   tenon compile tiny_resnet.onnx -o model.tenon
//   cc embed.c -I$PREFIX/include -L$PREFIX/lib -Wl,-rpath,$PREFIX/lib -ltenon_runtime -o embed
//   ./embed model.tenon

#include <stdio.h>
#include <stdlib.h>
#include <tenon_runtime.h>

static void Require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "error: %s\n", complaint);
  exit(1);
}

static void Check(tenon_status status) { Require(status == TENON_OK, tenon_last_error()); }

static size_t CountElements(const DLTensor* tensor) {
  Require(tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32,
          "this example is for float32");
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
    Require(tensor->shape[axis] >= 0, "this example is for shapes with no open extent");
    count *= (size_t)tensor->shape[axis];
  }
  return count;
}

static DLTensor Ones(const tenon_port* port) {
  DLTensor tensor = {.device = {kDLCPU, 0},
                     .ndim = port->ndim,
                     .dtype = port->dtype,
                     .shape = (int64_t*)port->shape};
  const size_t count = CountElements(&tensor);
  float* values = malloc(count * sizeof(float));
  Require(values != NULL, "out of memory");
  for (size_t i = 0; i < count; ++i) values[i] = 1;
  tensor.data = values;
  return tensor;
}

int main(int argc, char** argv) {
  Require(argc == 2, "usage: embed MODEL.tenon");
  tenon_model* model = NULL;
  Check(tenon_load(argv[1], /*gpu=*/NULL, /*threads=*/0, &model));

  const size_t input_count = tenon_input_count(model);
  const size_t output_count = tenon_output_count(model);
  DLTensor* inputs = calloc(input_count, sizeof(*inputs));
  DLManagedTensorVersioned** outputs = calloc(output_count, sizeof(*outputs));
  Require(inputs != NULL && outputs != NULL, "out of memory");
  for (size_t i = 0; i < input_count; ++i) inputs[i] = Ones(tenon_input(model, i));

  Check(tenon_run(model, inputs, input_count, outputs, output_count));

  for (size_t i = 0; i < output_count; ++i) {
    const DLTensor* output = &outputs[i]->dl_tensor;
    const size_t count = CountElements(output);
    printf("%s:", tenon_output(model, i)->name);
    for (size_t k = 0; k < count; ++k) printf(" %.9g", ((const float*)output->data)[k]);
    printf("\n");
    outputs[i]->deleter(outputs[i]);
  }

  for (size_t i = 0; i < input_count; ++i) free(inputs[i].data);
  free(inputs);
  free(outputs);
  tenon_free(model);
  return 0;
}
