#include "runner/testing/artifacts.h"

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/formats/tensor_proto.h"
#include "base/system/file.h"
#include "google/protobuf/text_format.h"

namespace tenon::runner {
namespace {

void AddBlobConstant(const Tensor& value, const BlobFolder& blobs, v1::Manifest& manifest) {
  v1::Tensor& constant = *manifest.mutable_program()->add_constants();
  *constant.mutable_type() = ToProto(value.type());
  *constant.mutable_blob() = ToProto(blobs.Write(value.bytes()).value());
}

}  // namespace

void Merge(std::string_view text, google::protobuf::Message* message) {
  CHECK(google::protobuf::TextFormat::MergeFromString(
      absl::StrReplaceAll(text, {{"VECTOR", "{ dtype: 'float32' shape: 16 }"},
                                 {"OPEN", "{ dtype: 'float32' shape: -1 }"},
                                 {"INTEGER", "{ dtype: 'int64' }"}}),
      message));
}

std::string TestLibrary() {
  return std::string(MappedFile::Open("runner/testing/libkernels.so").value().bytes());
}

Tensor Ramp(double start, double step) {
  Tensor ramp({kFloat32, {16}});
  for (int i = 0; i < 16; ++i) ramp.SetDouble(i, start + step * i);
  return ramp;
}

v1::Manifest TestManifest(const BlobFolder& blobs, std::string_view signature,
                          std::string_view main) {
  v1::Manifest manifest;
  Merge(R"(
    format_version: 2
    kernel_abi_version: 1
    devices { requirement { kind: "cpu" } }
    kernels { symbol: "add" parameters: [VECTOR, VECTOR, VECTOR] input_count: 2 scratch_bytes: 4 }
    kernels { symbol: "power_of_two" parameters: [VECTOR, VECTOR] input_count: 1 }
    kernels {
      symbol: "take"
      parameters: [VECTOR, { dtype: "int64" shape: 2 }, { dtype: "float32" shape: 2 }]
      input_count: 2
    }
    kernels { symbol: "edition" parameters { dtype: "uint8" shape: 8 } }
    kernels { symbol: "crash" }
    kernels { symbol: "hang" }
    kernels { symbol: "sum" parameters: [INTEGER, INTEGER, INTEGER] input_count: 2 }
    kernels { symbol: "less" parameters: [INTEGER, INTEGER, { dtype: "bool" }] input_count: 2 }
    kernels { symbol: "count_on" parameters: [OPEN, OPEN] input_count: 1 }
    program {
      routines { name: "prepare" register_count: 8 instructions { ret {} } }
      routines { name: "main" register_count: 8 }
    })",
        &manifest);
  *manifest.mutable_devices(0)->mutable_library() = ToProto(blobs.Write(TestLibrary()).value());
  Merge(signature, manifest.mutable_signature());
  v1::Routine* routine = manifest.mutable_program()->mutable_routines(1);
  routine->set_parameter_count(manifest.signature().inputs_size());
  Merge(main, routine);
  return manifest;
}

v1::Manifest OffsetManifest(const BlobFolder& blobs, double bias) {
  v1::Manifest manifest =
      TestManifest(blobs, "inputs { name: 'x' type VECTOR } outputs { name: 'y' type VECTOR }", R"(
    instructions { allocate { result: 1 type { dtype: "uint8" shape: 192 } } }
    instructions { view { result: 2 source: 1 offset: 64 type VECTOR } }
    instructions { view { result: 3 source: 1 offset: 128 type VECTOR } }
    instructions { load_slot { result: 4 slot: 0 } }
    instructions { launch { kernel: 0 arguments: [0, 4, 2] origins: ["first"] } }
    instructions { load_slot { result: 4 slot: 1 } }
    instructions { launch { kernel: 0 arguments: [2, 4, 3] origins: ["second", "third"] } }
    instructions { ret { results: 3 } })");
  AddBlobConstant(Ramp(0, 1), blobs, manifest);
  AddBlobConstant(Ramp(bias, 0), blobs, manifest);
  manifest.mutable_program()->set_slot_count(2);
  v1::Routine* prepare = manifest.mutable_program()->mutable_routines(0);
  prepare->clear_instructions();
  Merge(R"(
    instructions { load_constant { result: 0 constant: 0 } }
    instructions { allocate { result: 1 type VECTOR } }
    instructions { launch { kernel: 1 arguments: [0, 1] } }
    instructions { release { source: 0 } }
    instructions { store_slot { slot: 0 source: 1 } }
    instructions { load_constant { result: 1 constant: 1 } }
    instructions { store_slot { slot: 1 source: 1 } }
    instructions { ret {} })",
        prepare);
  return manifest;
}

v1::Manifest LaunchManifest(const BlobFolder& blobs, int kernel) {
  return TestManifest(
      blobs, "",
      absl::StrCat("instructions { launch { kernel: ", kernel, " } } instructions { ret {} }"));
}

v1::Manifest ReachingManifest(const BlobFolder& blobs) {
  const std::string path = "{ dtype: 'uint8' shape: 1024 }";
  const std::string errors = "{ dtype: 'int64' shape: 5 }";
  v1::Manifest manifest = TestManifest(
      blobs,
      absl::StrCat("inputs { name: 'path' type ", path,
                   " } inputs { name: 'port' type INTEGER } outputs { type ", errors, " }"),
      absl::StrCat("instructions { allocate { result: 2 type ", errors,
                   " } } instructions { launch { kernel: 9 arguments: [0, 1, 2] } } instructions { "
                   "ret { results: 2 } }"));
  Merge(absl::StrCat("kernels { symbol: 'reach_out' input_count: 2 parameters: [", path,
                     ", INTEGER, ", errors, "] }"),
        &manifest);
  return manifest;
}

v1::BlobRef Store(const v1::Manifest& manifest, const BlobFolder& blobs) {
  return ToProto(blobs.Write(manifest.SerializeAsString()).value());
}

}  // namespace tenon::runner
