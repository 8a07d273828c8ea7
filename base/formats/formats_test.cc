#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/formats/npy.h"
#include "base/formats/onnx_file.h"
#include "base/formats/onnx_tensor.h"
#include "base/formats/safetensors.h"
#include "base/formats/tensor_file.h"
#include "base/formats/tensor_proto.h"
#include "base/formats/zip_archive.h"
#include "base/testing/testing.h"
#include "google/protobuf/text_format.h"
#include "onnx/onnx_pb.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

template <typename Message>
Message FromText(std::string_view text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

std::string Sample(std::string_view name) { return absl::StrCat("base/formats/testdata/", name); }

// The array of testdata/generate.py.
Tensor Counting() {
  Tensor tensor({kFloat32, {2, 3, 4}});
  for (int i = 0; i < tensor.element_count(); ++i) tensor.SetInt(i, i);
  return tensor;
}

using Entries = std::vector<std::pair<std::string, Tensor>>;

Entries EntriesOf(const std::vector<NamedTensor>& tensors) {
  Entries entries;
  for (const auto& [name, tensor] : tensors) entries.emplace_back(name, tensor);
  return entries;
}

Entries Read(const std::string& path) { return EntriesOf(ReadTensorFile(path).value()); }

TEST(Npy, ReadsEveryLayoutAlike) {
  for (const char* name : {"plain.npy", "fortran_big_endian.npy", "version2.npy", "version3.npy"}) {
    EXPECT_THAT(Read(Sample(name)), ElementsAre(Pair("", Counting()))) << name;
  }
}

TEST(Npy, WritesWhatNumPyDoes) {
  EXPECT_EQ(absl::StrCat(NpyHeader(Counting().type()).value(), Counting().bytes()),
            MappedFile::Open(Sample("plain.npy")).value().bytes());
}

TEST(Npy, RefusesEveryCutOffFile) {
  const MappedFile file = MappedFile::Open(Sample("plain.npy")).value();
  for (size_t size = 6; size < file.bytes().size(); ++size) {
    EXPECT_THAT(ParseNpy(file.bytes().substr(0, size)), IsInputFaultWith("cut off"));
  }
}

TEST(Npy, NamesWhatItCannotRead) {
  const std::string header = NpyHeader({kFloat32, {0, 10}}).value();
  const auto parse_with = [&](std::string_view before, std::string_view after) {
    return ParseNpy(absl::StrReplaceAll(header, {{before, after}}));
  };
  EXPECT_THAT(parse_with("<f4", "<c8"), IsInputFaultWith("\"<c8\" is not supported"));
  EXPECT_THAT(parse_with("<f4", "|V2"), IsInputFaultWith("for bfloat16"));
  EXPECT_THAT(parse_with("'<f4'", "[('a'"), IsInputFaultWith("structured"));
  EXPECT_THAT(parse_with("10)", "-1)"), IsInputFaultWith("negative"));
  EXPECT_THAT(parse_with("shape", "other"), IsInputFaultWith("malformed"));
  EXPECT_THAT(ParseNpy("\x80\x04"), IsInputFaultWith("pickle"));
}

TEST(Npz, ReadsCompressedScalarAndEmptyArrays) {
  EXPECT_THAT(
      Read(Sample("compressed.npz")),
      ElementsAre(Pair("größe", Counting()), Pair("scalar", Tensor::FromInts({kInt64, {}}, {-7})),
                  Pair("empty", Tensor({kBool, {0, 3}}))));
}

TEST(Npz, RefusesAPickledArrayByName) {
  EXPECT_THAT(ReadTensorFile(Sample("pickled.npz")),
              IsInputFaultWith("pickled.npz: array \"labels\": the array holds pickled"));
}

TEST(Npz, InflatesNoMoreThanTheArchiveStates) {
  const ScratchFolder folder;
  std::string bytes(MappedFile::Open(Sample("compressed.npz")).value().bytes());
  // The low byte of the first entry's inflated size, in the central directory.
  bytes[bytes.find("PK\1\2") + 24] -= 4;
  const ZipReader archive = ZipReader::Open(bytes).value();
  EXPECT_THAT(archive.ReadWhole(archive.Names()[0]), IsInputFaultWith("longer than the archive"));
  EXPECT_THAT(ListNpz(folder.Write("short.npz", bytes)), IsInputFaultWith("needs 96 bytes"));
}

std::string Safetensors(std::string_view header, std::string_view data) {
  const uint64_t size = header.size();
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&size), 8), header, data);
}

TEST(Safetensors, ReadsAtOffsetsAndSkipsMetadata) {
  const std::string file = Safetensors(R"({"__metadata__": {"format": "pt"},
      "b": {"dtype": "BF16", "shape": [], "data_offsets": [1, 3]},
      "a": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}})",
                                       "\x09\xc0\xbf");
  EXPECT_THAT(EntriesOf(ParseSafetensors(file).value()),
              ElementsAre(Pair("b", Tensor::FromDoubles({kBFloat16, {}}, {-1.5})),
                          Pair("a", Tensor::FromInts({kUInt8, {1}}, {9}))));
}

TEST(Safetensors, RefusesAHeaderThatDoesNotFitTheData) {
  const auto parse = [](std::string_view entry) {
    return ParseSafetensors(Safetensors(absl::StrCat(R"({"w": )", entry, "}"), "1234"));
  };
  EXPECT_THAT(parse(R"({"dtype": "F32", "shape": [2], "data_offsets": [0, 8]})"),
              IsInputFaultWith("tensor \"w\": the file is cut off"));
  EXPECT_THAT(parse(R"({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]})"),
              IsInputFaultWith("needs 8 bytes"));
  EXPECT_THAT(parse(R"({"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 4]})"),
              IsInputFaultWith("F6_E2M3 is not supported"));
  EXPECT_THAT(parse("7"), IsInputFaultWith("needs a dtype"));
  EXPECT_THAT(parse("{"), IsInputFaultWith("not a JSON object"));
}

TEST(TensorFile, KeepsOddNamesAndShapes) {
  const std::vector<NamedTensor> tensors = {
      {"/encoder/layer.0/Add:0", Counting()},
      {"größe", Tensor::FromDoubles({kFloat16, {}}, {0.5})},
      {"a\"<b>", Tensor({kUInt64, {0, 2}})},
      {"../x", Tensor::FromInts({kBool, {2}}, {1, 0})},
      {"x.npy", Tensor::FromInts({kInt8, {1}}, {-1})},
  };
  const ScratchFolder folder;
  for (const char* name : {"out.npz", "OUT.SAFETENSORS"}) {
    ASSERT_THAT(WriteTensorFile(folder.PathOf(name), tensors), IsOk());
    EXPECT_EQ(Read(folder.PathOf(name)), EntriesOf(tensors));
    ASSERT_THAT(WriteTensorFile(folder.PathOf(name), {}), IsOk());
    EXPECT_EQ(Read(folder.PathOf(name)), Entries());
  }
}

TEST(TensorFile, WritesARepeatedOutputOnce) {
  const ScratchFolder folder;
  const std::string path = folder.PathOf("out.npz");
  ASSERT_THAT(WriteTensorFile(path, {{"y", Counting()}, {"y", Counting()}}), IsOk());
  EXPECT_THAT(Read(path), ElementsAre(Pair("y", Counting())));
  EXPECT_THAT(WriteTensorFile(path, {{"y", Counting()}, {"y", Tensor({kBool, {}})}}),
              IsInputFaultWith("two tensors are named \"y\""));
}

TEST(TensorFile, BlamesTheInputForABadPath) {
  const ScratchFolder folder;
  EXPECT_THAT(ReadTensorFile(folder.PathOf("absent.npy")), IsInputFaultWith("No such file"));
  EXPECT_THAT(ReadTensorFile(folder.Write("x.csv", "1,2")), IsInputFaultWith("must end in .npy"));
  EXPECT_THAT(WriteTensorFile(folder.PathOf("a/b.npz"), {}), IsInputFaultWith("No such file"));
  EXPECT_THAT(WriteTensorFile(folder.PathOf("b.npz"), {{"y", Tensor({kBFloat16, {}})}}),
              IsInputFaultWith("write a .safetensors file"));
}

absl::StatusOr<Tensor> OnnxTensor(std::string_view text) {
  return FromOnnxTensor(FromText<onnx::TensorProto>(absl::StrCat("name: 'w' ", text)));
}

TEST(OnnxTensor, ReadsEveryField) {
  EXPECT_EQ(OnnxTensor("data_type: 1 dims: 2 float_data: [1.5, -2]").value(),
            Tensor::FromDoubles({kFloat32, {2}}, {1.5, -2}));
  EXPECT_EQ(OnnxTensor("data_type: 11 double_data: 0.1").value(),
            Tensor::FromDoubles({kFloat64, {}}, {0.1}));
  EXPECT_EQ(OnnxTensor("data_type: 3 dims: 2 int32_data: [-1, 5]").value(),
            Tensor::FromInts({kInt8, {2}}, {-1, 5}));
  EXPECT_EQ(OnnxTensor("data_type: 10 int32_data: 0x3c00").value(),
            Tensor::FromDoubles({kFloat16, {}}, {1}));
  EXPECT_EQ(OnnxTensor("data_type: 7 int64_data: -9").value(),
            Tensor::FromInts({kInt64, {}}, {-9}));
  EXPECT_EQ(OnnxTensor("data_type: 12 uint64_data: 4000000000").value(),
            Tensor::FromInts({kUInt32, {}}, {4000000000}));
  EXPECT_EQ(OnnxTensor("data_type: 2 dims: 1 raw_data: 'A'").value(),
            Tensor::FromInts({kUInt8, {1}}, {65}));
}

TEST(OnnxTensor, UnpacksElementsOfUnderAByte) {
  const Tensor nibbles = Tensor::FromInts({kInt4, {3}}, {1, -8, -1});
  EXPECT_EQ(OnnxTensor("data_type: 22 dims: 3 int32_data: [0x81, 0x0f]").value(), nibbles);
  EXPECT_EQ(OnnxTensor("data_type: 25 dims: 5 raw_data: '\\xe4\\x02'").value(),
            Tensor::FromInts({kUInt2, {5}}, {0, 1, 2, 3, 2}));
  onnx::TensorProto written;
  ASSERT_TRUE(written.ParseFromString(SerializeOnnxTensor({"w", nibbles})));
  EXPECT_EQ(written.raw_data(), "\x81\x0f");
  EXPECT_THAT(OnnxTensor("data_type: 22 dims: 3 raw_data: 'abc'"),
              IsInputFaultWith("int4[3] needs 2 bytes, and has 3"));
  EXPECT_THAT(OnnxTensor("data_type: 22 dims: 3 int32_data: 1"),
              IsInputFaultWith("needs 2 values, and has 1"));
}

TEST(OnnxTensor, NamesTheTensorInErrors) {
  EXPECT_THAT(OnnxTensor("data_type: 1 dims: 2 raw_data: 'abc'"),
              IsInputFaultWith("tensor \"w\": float32[2] needs 8 bytes, and has 3"));
  EXPECT_THAT(OnnxTensor("data_type: 1 dims: 1000000000000 float_data: 1"),
              IsInputFaultWith("values, and has 1"));
  EXPECT_THAT(OnnxTensor("data_type: 8"), IsInputFaultWith("\"w\": the ONNX element type STRING"));
}

TEST(OnnxTensor, KeepsExternalDataInTheModelsFolder) {
  const auto at = [](std::string_view location, std::string_view offset) {
    return ExternalDataOf(FromText<onnx::TensorProto>(
        absl::StrCat("name: 'w' external_data { key: 'location' value: '", location,
                     "' } external_data { key: 'offset' value: '", offset, "' }")));
  };
  const ExternalData data = at("weights/w.bin", "4096").value();
  EXPECT_EQ(data.location, "weights/w.bin");
  EXPECT_EQ(data.offset, 4096);
  EXPECT_EQ(data.length, std::nullopt);
  EXPECT_THAT(at("a/../../w.bin", "0"), IsInputFaultWith("outside the model's folder"));
  EXPECT_THAT(at("/w.bin", "0"), IsInputFaultWith("outside the model's folder"));
  EXPECT_THAT(at("w.bin", "-1"), IsInputFaultWith("tensor \"w\": the offset"));
}

TEST(OnnxModel, LeavesLargeWeightsInTheFile) {
  auto whole = FromText<onnx::ModelProto>(
      "ir_version: 8 graph { name: 'g' node { op_type: 'Add' } output { name: 'y' }"
      "initializer { name: 'large' data_type: 1 dims: 1024 doc_string: 'after its data' }"
      "initializer { name: 'small' data_type: 1 dims: 1 raw_data: 'four' }"
      "initializer { name: 'too long' data_type: 1 dims: 1023 } } opset_import { version: 18 }");
  const std::string data(4096, 'w');
  whole.mutable_graph()->mutable_initializer(0)->set_raw_data(data);
  whole.mutable_graph()->mutable_initializer(2)->set_raw_data(data);
  const std::string bytes = whole.SerializeAsString();

  onnx::ModelProto model;
  const RawWeights weights = ParseOnnxModel(bytes, model).value();
  ASSERT_EQ(weights.size(), 1);
  EXPECT_EQ(weights.at(&model.graph().initializer(0)).data(), &bytes[bytes.find(data)]);
  EXPECT_EQ(weights.begin()->second, data);
  whole.mutable_graph()->mutable_initializer(0)->clear_raw_data();
  EXPECT_EQ(model.SerializeAsString(), whole.SerializeAsString());
  EXPECT_THAT(ParseOnnxModel(bytes.substr(0, 2000), model), IsInputFaultWith("cut off"));
}

TEST(OnnxModel, SaysWhatAFileIsInstead) {
  const std::string whole =
      FromText<onnx::ModelProto>("ir_version: 8 producer_name: 'p' graph { name: 'a graph' }")
          .SerializeAsString();
  onnx::ModelProto model;
  EXPECT_THAT(ParseOnnxModel(whole, model), IsOk());
  EXPECT_THAT(ParseOnnxModel("", model), IsInputFaultWith("empty"));
  EXPECT_THAT(ParseOnnxModel(whole.substr(0, whole.size() - 3), model),
              IsInputFaultWith("cut off"));
  EXPECT_THAT(ParseOnnxModel("version https://git-lfs.github.com/spec/v1\n", model),
              IsInputFaultWith("Git LFS pointer"));
  EXPECT_THAT(ParseOnnxModel("\n<!DOCTYPE html><html>", model), IsInputFaultWith("HTML page"));
  EXPECT_THAT(ParseOnnxModel("PK\x03\x04", model), IsInputFaultWith("not an ONNX model"));
}

class ArtifactFileTest : public testing::Test {
 protected:
  ArtifactFileTest() {
    manifest_.set_format_version(kManifestVersion);
    *manifest_.add_devices()->mutable_library() = ToProto(code_);
    *manifest_.mutable_program()->add_constants()->mutable_blob() = ToProto(weights_);
    *manifest_.mutable_program()->add_constants()->mutable_blob() = ToProto(weights_);
    id_ = blobs_.Write(manifest_.SerializeAsString()).value();
    CHECK_OK(WriteArtifactFile(path_, id_, blobs_));
  }

  const ScratchFolder folder_;
  const std::string path_ = folder_.PathOf("model.tenon");
  const BlobFolder blobs_ = BlobFolder::Open(folder_.PathOf("blobs")).value();
  const BlobId code_ = blobs_.Write("some code").value();
  const BlobId weights_ = blobs_.Write("some weights").value();
  v1::Manifest manifest_;
  BlobId id_;
};

TEST_F(ArtifactFileTest, HoldsEachBlobOnce) {
  const ArtifactFile file = ArtifactFile::Open(path_).value();
  EXPECT_EQ(file.id(), id_);
  EXPECT_THAT(file.blobs(), UnorderedElementsAre(id_, code_, weights_));
  EXPECT_EQ(file.Read(weights_)->bytes(), "some weights");
}

TEST_F(ArtifactFileTest, RecordsNoTime) {
  constexpr size_t kFirstTimestamp = 10;
  EXPECT_EQ(folder_.Read("model.tenon").substr(kFirstTimestamp, 4), std::string("\0\0\x21\0", 4));
  ASSERT_THAT(WriteArtifactFile(folder_.PathOf("again.tenon"), id_, blobs_), IsOk());
  EXPECT_EQ(folder_.Read("again.tenon"), folder_.Read("model.tenon"));
}

TEST_F(ArtifactFileTest, RefusesDamage) {
  const std::string whole = folder_.Read("model.tenon");
  EXPECT_THAT(ArtifactFile::Open(folder_.Write("a.tenon", whole.substr(0, whole.size() / 2))),
              IsInputFaultWith("a.tenon: the file is cut off"));
  EXPECT_THAT(ArtifactFile::Open(folder_.Write(
                  "b.tenon", absl::StrReplaceAll(whole, {{"some weights", "some Weights"}}))),
              IsInputFaultWith("b.tenon: the file is corrupt"));
  EXPECT_THAT(ArtifactFile::Open(Sample("compressed.npz")),
              IsInputFaultWith("not a Tenon artifact"));
}

TEST_F(ArtifactFileTest, WritesNoCorruptBlob) {
  ASSERT_THAT(WriteFile(blobs_.PathOf(code_.digest), "some Code"), IsOk());
  EXPECT_TRUE(absl::IsDataLoss(WriteArtifactFile(path_, id_, blobs_)));
}

TEST_F(ArtifactFileTest, RefusesABlobThatIsNotTheOneOfItsName) {
  ASSERT_THAT(WriteArtifactFile(path_, id_, blobs_), IsOk());
  const MappedFile file = MappedFile::Open(path_).value();
  const ZipReader archive = ZipReader::Open(file.bytes()).value();
  std::deque<std::string> contents;
  std::vector<ZipEntry> entries;
  for (const std::string& name : archive.Names()) {
    contents.push_back(name.ends_with(code_.digest) ? "some Code"
                                                    : archive.ReadWhole(name).value());
    entries.push_back({name, {contents.back()}});
  }
  ASSERT_THAT(WriteZip(path_, entries), IsOk());
  EXPECT_THAT(ArtifactFile::Open(path_), IsInputFaultWith("does not match its checksum"));
}

TEST_F(ArtifactFileTest, RefusesNewerVersions) {
  ASSERT_THAT(WriteZip(path_, {{"tenon", {"tenon artifact 2\n"}}}), IsOk());
  EXPECT_THAT(ArtifactFile::Open(path_), IsInputFaultWith("version 2"));
  manifest_.set_format_version(kManifestVersion + 1);
  EXPECT_THAT(ParseManifest(manifest_.SerializeAsString()), IsInputFaultWith("upgrade Tenon"));
}

TEST(TensorProto, HoldsBytesInPlaceOrInABlob) {
  const ScratchFolder folder;
  const BlobFolder blobs = BlobFolder::Open(folder.path()).value();
  const Tensor tensor = Tensor::FromInts({kInt16, {1, 2}}, {-1, 7});
  v1::Tensor proto = ToProto(tensor);
  EXPECT_EQ(FromProto(proto, blobs).value(), tensor);
  *proto.mutable_blob() = ToProto(blobs.Write(tensor.bytes()).value());
  EXPECT_EQ(FromProto(proto, blobs).value(), tensor);
}

TEST(TensorProto, ChecksTheSizeAgainstTheType) {
  v1::Tensor proto = ToProto(Tensor({kFloat32, {2}}));
  proto.set_data("abc");
  EXPECT_THAT(CheckedType(proto), IsInputFaultWith("needs 8 bytes, and has 3"));
}

}  // namespace
}  // namespace tenon
