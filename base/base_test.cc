// Tests of base/, and of those of its folders that have no test binary of their own.

#include <cmath>
#include <filesystem>
#include <limits>

#include "base/blobs/blob_folder.h"
#include "base/blobs/digest.h"
#include "base/coded/types.h"
#include "base/devices/kinds.h"
#include "base/dtype.h"
#include "base/rpc/address.h"
#include "base/status.h"
#include "base/system/build_id.h"
#include "base/system/file.h"
#include "base/system/temporary_folder.h"
#include "base/tensor.h"
#include "base/testing/testing.h"
#include "base/text/markup.h"
#include "base/text/units.h"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(Status, BlamesTheInputForThreeCodesAlone) {
  EXPECT_TRUE(IsInputFault(InputError("bad")));
  EXPECT_TRUE(IsInputFault(Unsupported("missing")));
  EXPECT_TRUE(IsInputFault(absl::OutOfRangeError("index")));
  EXPECT_FALSE(IsInputFault(absl::NotFoundError("blob")));
  EXPECT_FALSE(IsInputFault(absl::OkStatus()));
}

TEST(Status, AnnotateKeepsTheCode) {
  EXPECT_EQ(Annotate(Unsupported("axis ", 3), "node"), absl::UnimplementedError("node: axis 3"));
  EXPECT_EQ(Annotate(InputError("bad"), ""), InputError("bad"));
  EXPECT_THAT(Annotate(absl::OkStatus(), "node"), IsOk());
}

TEST(DType, ParsesItsOwnName) {
  for (const DType dtype : {kBool, kInt8, kUInt64, kFloat16, kBFloat16, kFloat64}) {
    EXPECT_EQ(ParseDType(dtype.name()).value(), dtype);
  }
  EXPECT_EQ(kFloat32.WithLanes(8).name(), "float32x8");
  EXPECT_THAT(ParseDType("float"), IsInputFaultWith("the dtypes are bool, int8"));
}

TEST(DType, RoundsTiesToEven) {
  EXPECT_EQ(RoundTo(kFloat16, 2049), 2048);
  EXPECT_EQ(RoundTo(kFloat16, 2051), 2052);
  EXPECT_EQ(RoundTo(kBFloat16, 257), 256);
  EXPECT_EQ(RoundTo(kFloat16, 2049 + 1e-9), 2050);  // A float32 on the way would make this a tie.
}

TEST(DType, RoundsAtTheEndsOfItsRange) {
  EXPECT_EQ(RoundTo(kFloat16, 65519), 65504);
  EXPECT_EQ(RoundTo(kFloat16, -65520), -kInfinity);
  EXPECT_EQ(RoundTo(kFloat16, 0x1.1p-25), 0x1p-24);
  EXPECT_EQ(RoundTo(kFloat16, 0x1p-25), 0);
  EXPECT_TRUE(std::isnan(RoundTo(kBFloat16, std::nan(""))));
}

TEST(DType, WrapsIntegers) {
  EXPECT_EQ(WrapTo(kInt8, 200), -56);
  EXPECT_EQ(WrapTo(kUInt8, -1), 255);
  EXPECT_EQ(WrapTo(kBool, 256), 1);
}

TEST(CodedFloats, EveryNumberKeepsItsCodeAndTiesGoToEven) {
  for (const DType dtype : {kFloat8E4M3Fn, kFloat8E4M3Fnuz, kFloat8E5M2, kFloat8E5M2Fnuz,
                            kFloat8E8M0Fnu, kFloat4E2M1Fn}) {
    const FloatFormat& format = FormatOf(dtype);
    for (int code = 0; code < 1 << dtype.bits; ++code) {
      const double value = format.ValueOf(code);
      EXPECT_EQ(format.CodeOf(value), std::isnan(value) ? format.nan : code)
          << dtype.name() << code;
      if (code >= format.largest || format.mantissa_bits == 0) continue;
      EXPECT_EQ(format.CodeOf((value + format.ValueOf(code + 1)) / 2), code + code % 2)
          << dtype.name();
    }
  }
  EXPECT_EQ(RoundTo(kFloat8E4M3Fn, 464), 448);
  EXPECT_TRUE(std::isnan(RoundTo(kFloat8E4M3Fn, 465)));
  EXPECT_EQ(RoundTo(kFloat8E5M2Fnuz, 0x1.1p-18), 0x1p-17);
  EXPECT_EQ(RoundTo(kFloat8E8M0Fnu, 0), 0x1p-127);
  EXPECT_EQ(RoundTo(kFloat4E2M1Fn, -1e300), -6);
}

TEST(TensorType, PrintsOpenExtents) {
  EXPECT_EQ((TensorType{kInt64, {kOpenExtent, 3}}).ToString(), "int64[?, 3]");
}

TEST(TensorType, ValidateBoundsSizes) {
  EXPECT_THAT(Validate({kFloat32, {0, 3}}), IsOk());
  EXPECT_THAT(Validate({kFloat32, {kOpenExtent}}), IsInputFaultWith("open or negative"));
  EXPECT_THAT(Validate({kFloat32, Shape(33, 1)}), IsInputFaultWith("33 axes"));
  EXPECT_THAT(Validate({kInt8, {0, int64_t{1} << 40, int64_t{1} << 40}}),
              IsInputFaultWith("too large"));
}

TEST(Tensor, StoresHalfPrecisionBits) {
  EXPECT_EQ(Tensor::FromDoubles({kFloat16, {}}, {1.001}).bytes(), "\x01\x3c");
  EXPECT_EQ(Tensor::FromDoubles({kBFloat16, {}}, {-1.5}).bytes(), "\xc0\xbf");
}

TEST(Tensor, ConvertsElementsToItsDType) {
  EXPECT_THAT(Tensor::FromInts({kInt8, {2}}, {-3, 130}).ToInts(), ElementsAre(-3, -126));
  EXPECT_THAT(Tensor::FromDoubles({kBool, {2}}, {0, 0.5}).ToInts(), ElementsAre(0, 1));
  EXPECT_THAT(Tensor::FromInts({kUInt64, {}}, {-1}).ToDoubles(), ElementsAre(0x1p64));
}

TEST(Tensor, TruncatesAnyFloat) {
  const std::vector<double> values = {-2.9, 1e30, -INFINITY, NAN};
  const auto truncated = testing::ElementsAre(-2, INT64_MAX, INT64_MIN, 0);
  EXPECT_THAT(Tensor::FromDoubles({kFloat32, {4}}, values).ToInts(), truncated);
  EXPECT_THAT(Tensor::FromDoubles({kInt64, {4}}, values).ToInts(), truncated);
}

TEST(Digest, IsSha256HoweverTheBytesArrive) {
  EXPECT_EQ(Digest("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  Hasher hasher;
  hasher.Update("a");
  hasher.Update("bc");
  EXPECT_EQ(hasher.Finish(), Digest("abc"));
}

TEST(Digest, HasOneForm) {
  EXPECT_TRUE(IsDigest(Digest("")));
  EXPECT_FALSE(IsDigest(std::string(64, 'A')));
  EXPECT_FALSE(IsDigest(std::string(63, 'a')));
}

TEST(BuildId, IsHexadecimal) { EXPECT_THAT(BuildId(), testing::MatchesRegex("[0-9a-f]{40}")); }

TEST(MappedFile, OutlivesItsReplacement) {
  const ScratchFolder folder;
  const MappedFile old = MappedFile::Open(folder.Write("file", "old")).value();
  folder.Write("file", "");
  EXPECT_EQ(old.bytes(), "old");
  EXPECT_EQ(folder.Read("file"), "");
}

TEST(MappedFile, NamesWhatItCannotOpen) {
  const ScratchFolder folder;
  const absl::Status missing = MappedFile::Open(folder.PathOf("absent")).status();
  EXPECT_TRUE(absl::IsNotFound(missing));
  EXPECT_THAT(missing.message(), HasSubstr("absent"));
  EXPECT_THAT(MappedFile::Open(folder.path()), IsInputFaultWith("not a regular file"));
}

TEST(PendingFile, LeavesNothingUnlessCommitted) {
  const ScratchFolder folder;
  EXPECT_THAT(PendingFile::Create(folder.path()).value()->Append("part"), IsOk());
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(TemporaryFolder, IsRemovedWithItsFiles) {
  const ScratchFolder parent;
  {
    const TemporaryFolder folder = TemporaryFolder::Create(parent.PathOf("part-")).value();
    EXPECT_THAT(WriteFile(folder.path() + "/file", "bytes"), IsOk());
  }
  EXPECT_TRUE(std::filesystem::is_empty(parent.path()));
  EXPECT_TRUE(absl::IsNotFound(TemporaryFolder::Create(parent.PathOf("absent/a")).status()));
}

TEST(BlobFolder, ReadsWhatItWrote) {
  const ScratchFolder folder;
  const BlobFolder blobs = BlobFolder::Open(folder.PathOf("a/b")).value();
  const BlobId id = blobs.Write("abc").value();
  EXPECT_EQ(id, (BlobId{Digest("abc"), 3}));
  EXPECT_TRUE(blobs.Contains(id));
  EXPECT_EQ(blobs.Read(id).value().bytes(), "abc");
}

TEST(BlobFolder, TellsItsFaultsApart) {
  const ScratchFolder folder;
  const BlobFolder blobs = BlobFolder::Open(folder.path()).value();
  const BlobId id = blobs.Write("abc").value();
  EXPECT_TRUE(absl::IsNotFound(blobs.Read({Digest("other"), 5}).status()));
  EXPECT_TRUE(absl::IsDataLoss(blobs.Read({id.digest, 4}).status()));
  EXPECT_THAT(blobs.Read({"../x", 1}), IsInputFaultWith("not a SHA-256 digest"));
}

TEST(DeviceKinds, AreFoundByAnyColumnButNotByAnEmptyOne) {
  EXPECT_EQ(FindDeviceKind("ptx", &DeviceKind::source_stage), FindDeviceKind("cuda"));
  EXPECT_EQ(FindDeviceKind("", &DeviceKind::source_stage), nullptr);
  EXPECT_TRUE(IsGpu("cuda"));
  EXPECT_FALSE(IsGpu("cpu"));
  EXPECT_FALSE(IsGpu("metal"));
  EXPECT_TRUE(IsEmulator("cuda-emulated"));
  EXPECT_FALSE(IsEmulator("cuda:0"));
}

TEST(Address, NeedsAHostAndAPort) {
  EXPECT_THAT(ParseAddress("[::1]:65535"), testing::Optional(testing::FieldsAre("[::1]", 65535)));
  for (const char* text : {"", "host", ":80", "host:", "host:http", "host:-1", "host:65536"})
    EXPECT_FALSE(ParseAddress(text).has_value()) << text;
}

TEST(Address, IsLoopbackByItsWholeHost) {
  for (const char* text : {"localhost:1", "127.1.2.3:1", "[::1]:1"})
    EXPECT_TRUE(IsLoopback(text)) << text;
  for (const char* text : {"0.0.0.0:1", "localhost.example:1", "127.0.0.1.example:1"})
    EXPECT_FALSE(IsLoopback(text)) << text;
}

TEST(Listed, PutsTheConjunctionBeforeTheLastItem) {
  EXPECT_EQ(Listed({"a"}, "or"), "a");
  EXPECT_EQ(Listed({"a", "b", "c"}, "or"), "a, b or c");
}

TEST(Escape, KeepsEveryLengthOfCharacter) {
  EXPECT_EQ(Escape("<\t\u00A0\u20AC\U0010FFFF").xml, "&#60;\t\u00A0\u20AC\U0010FFFF");
}

TEST(Escape, ReplacesEachByteOfWhatIsMalformedOrDoesNotPrint) {
  for (const std::string_view bytes :
       {"\x1B", "\x7F", "\xC2\x9F", "\x80", "\xC0\xAF", "\xE2\x82", "\xED\xA0\x80", "\xEF\xBF\xBE",
        "\xEF\xBF\xBF", "\xF4\x90\x80\x80", "\xFF"}) {
    std::string expected;
    for (size_t i = 0; i < bytes.size(); ++i) expected += "\uFFFD";
    EXPECT_EQ(Escape(bytes).xml, expected);
    EXPECT_EQ(Escape(absl::StrCat(bytes, "a")).xml, expected + "a");
  }
}

}  // namespace
}  // namespace tenon
