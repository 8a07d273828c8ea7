#include "base/formats/npy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

constexpr std::pair<std::string_view, DType> kDTypes[] = {
    {"b1", kBool},   {"i1", kInt8},    {"i2", kInt16},   {"i4", kInt32},
    {"i8", kInt64},  {"u1", kUInt8},   {"u2", kUInt16},  {"u4", kUInt32},
    {"u8", kUInt64}, {"f2", kFloat16}, {"f4", kFloat32}, {"f8", kFloat64},
};

struct Layout {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

absl::Status MalformedHeader() { return InputError("the .npy header is malformed"); }

// Takes the header, a Python dictionary, from the front of `bytes`.
absl::StatusOr<std::string_view> ConsumeHeader(std::string_view& bytes) {
  if (bytes.empty()) return InputError("the file is empty");
  if (bytes.starts_with('\x80')) return InputError("the file is a pickle, not a .npy array");
  if (!absl::ConsumePrefix(&bytes, kMagic)) return InputError("the file is not a .npy array");
  absl::Status cut_off = InputError("the file is cut off in its header");
  if (bytes.size() < 6) return cut_off;
  const int version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3) return Unsupported(".npy version ", version, " is not supported");
  const size_t width = version == 1 ? 2 : 4;
  uint32_t size = 0;
  std::memcpy(&size, bytes.data() + 2, width);
  bytes.remove_prefix(2 + width);
  if (size > bytes.size()) return cut_off;
  const std::string_view header = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return header;
}

// The header from where the value of `key` starts, or nothing.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) return {};
  return absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

// `descr` is a byte order and a code, such as "<f4".
absl::StatusOr<DType> ParseDescr(std::string_view descr) {
  for (const auto& [code, dtype] : kDTypes) {
    if (descr.substr(1) == code) return dtype;
  }
  if (descr[1] == 'O') {
    return InputError("the array holds pickled Python objects; save an array of numbers");
  }
  const bool is_one_byte = descr.ends_with("V1") || descr.ends_with("f1");
  return Unsupported(
      "NumPy's dtype \"", descr, "\" is not supported",
      is_one_byte ? "; for the types of ml_dtypes, use a .pb or .safetensors file" : "",
      descr.ends_with("V2") ? "; for bfloat16, use a .safetensors file" : "");
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) return MalformedHeader();
  Shape shape;
  for (const std::string_view extent :
       absl::StrSplit(text.substr(1, end - 1), ',', absl::SkipWhitespace())) {
    // Python 2 marks long integers.
    if (!absl::SimpleAtoi(absl::StripSuffix(extent, "L"), &shape.emplace_back())) {
      return MalformedHeader();
    }
  }
  return shape;
}

absl::StatusOr<Layout> ParseHeader(std::string_view header) {
  std::string_view descr = ValueOf(header, "descr");
  if (descr.starts_with('[')) return Unsupported("structured arrays are not supported");
  if (descr.empty()) return MalformedHeader();
  descr = descr.substr(1, descr.find(descr.front(), 1) - 1);
  const std::string_view order = ValueOf(header, "fortran_order");
  if (descr.size() < 2 || !(order.starts_with("True") || order.starts_with("False"))) {
    return MalformedHeader();
  }
  Layout layout{.big_endian = descr.starts_with('>'), .fortran_order = order.starts_with("True")};
  TENON_ASSIGN_OR_RETURN(layout.type.dtype, ParseDescr(descr));
  TENON_ASSIGN_OR_RETURN(layout.type.shape, ParseShape(ValueOf(header, "shape")));
  TENON_RETURN_IF_ERROR(Validate(layout.type));
  return layout;
}

// Takes the header from the front of `bytes`, which start a file of `file_size`.
absl::StatusOr<Layout> ConsumeLayout(std::string_view& bytes, uint64_t file_size) {
  const size_t before = bytes.size();
  TENON_ASSIGN_OR_RETURN(const std::string_view header, ConsumeHeader(bytes));
  TENON_ASSIGN_OR_RETURN(Layout layout, ParseHeader(header));
  const uint64_t size = file_size - std::min<uint64_t>(before - bytes.size(), file_size);
  const int64_t needed = layout.type.bytes();
  if (std::cmp_equal(size, needed)) return layout;
  return InputError("the file is ", std::cmp_less(size, needed) ? "cut off" : "too long", ": ",
                    layout.type, " needs ", needed, " bytes, and has ", size);
}

std::string FromFortranOrder(std::string_view bytes, const TensorType& type) {
  const int64_t width = type.dtype.bytes();
  std::string reordered(bytes.size(), '\0');
  for (int64_t source = 0, count = type.element_count(); source < count; ++source) {
    int64_t target = 0, rest = source;
    for (const int64_t extent : type.shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(reordered.data() + target * width, bytes.data() + source * width, width);
  }
  return reordered;
}

}  // namespace

absl::StatusOr<TensorType> TypeOfNpy(std::string_view start, uint64_t size) {
  TENON_ASSIGN_OR_RETURN(const Layout layout, ConsumeLayout(start, size));
  return layout.type;
}

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) {
  TENON_ASSIGN_OR_RETURN(const Layout layout, ConsumeLayout(bytes, bytes.size()));
  const TensorType& type = layout.type;
  std::string data = layout.fortran_order ? FromFortranOrder(bytes, type) : std::string(bytes);
  if (layout.big_endian) {
    for (auto element = data.begin(); element != data.end(); element += type.dtype.bytes()) {
      std::reverse(element, element + type.dtype.bytes());
    }
  }
  return Tensor(type, std::move(data));
}

absl::StatusOr<std::string> NpyHeader(const TensorType& type) {
  const auto* entry =
      std::ranges::find(kDTypes, type.dtype, &std::pair<std::string_view, DType>::second);
  if (entry == std::end(kDTypes)) {
    return InputError("NumPy has no ", type.dtype, "; write a .safetensors file");
  }
  std::string header =
      absl::StrCat("{'descr': '", type.dtype.bytes() == 1 ? "|" : "<", entry->first,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(type.shape, ", "),
                   type.rank() == 1 ? "," : "", "), }");
  // The magic, the version and the header's length come first, and a newline last.
  const size_t unpadded = kMagic.size() + 4 + header.size() + 1;
  header.append(-unpadded % kHeaderAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xff),
                                          static_cast<char>(header.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, header);
}

}  // namespace tenon
