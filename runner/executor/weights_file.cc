#include "runner/executor/weights_file.h"

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <vector>

#include "base/devices/kernel_abi.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "base/system/rounding.h"
#include "tenon/v1/bytecode.pb.h"

namespace tenon::runner {
namespace {

constexpr uint64_t kTag = 0x3170'6572'706e'6e74;

struct Head {
  uint64_t tag;
  uint64_t checksum;
  uint64_t table_bytes;
};

// Takes `bytes` into a checksum, by Fletcher's two sums in each word of a cache line. That keeps up
// with memory, and a digest or the libraries' CRC would take longer than the rest of the load.
uint64_t Extend(uint64_t checksum, std::string_view bytes) {
  constexpr uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  using Line = std::array<uint64_t, 8>;
  Line sums{};
  Line totals{};
  for (; bytes.size() >= sizeof(Line); bytes.remove_prefix(sizeof(Line))) {
    Line line;
    std::memcpy(line.data(), bytes.data(), sizeof(line));
    for (size_t i = 0; i < line.size(); ++i) totals[i] += sums[i] += line[i] ^ (line[i] >> 32);
  }
  for (size_t i = 0; i < sums.size(); ++i)
    checksum = (checksum * kOdd + sums[i]) * kOdd + totals[i];
  for (const char byte : bytes) checksum = checksum * kOdd + static_cast<uint8_t>(byte);
  return checksum;
}

}  // namespace

absl::Status WriteWeightsFile(std::span<const TensorView> slots, std::string_view artifact,
                              const std::string& path) {
  v1::Program types;
  for (const TensorView& slot : slots) *types.add_constants()->mutable_type() = ToProto(slot.type);
  const std::string table = types.SerializeAsString();
  const std::string zeros(kBufferAlignment, '\0');
  std::vector<std::string_view> pieces = {table};
  Head head{kTag, Extend(Extend(0, artifact), table), table.size()};
  auto end = static_cast<int64_t>(sizeof(Head) + table.size());
  for (const TensorView& slot : slots) {
    const int64_t start = AlignUp(end, kBufferAlignment);
    pieces.emplace_back(zeros.data(), start - end);
    pieces.emplace_back(reinterpret_cast<const char*>(slot.data), slot.type.bytes());
    head.checksum = Extend(head.checksum, pieces.back());
    end = start + slot.type.bytes();
  }

  TENON_ASSIGN_OR_RETURN(const auto file,
                         PendingFile::Create(std::filesystem::path(path).parent_path()));
  TENON_RETURN_IF_ERROR(file->Append({reinterpret_cast<const char*>(&head), sizeof(head)}));
  for (const std::string_view piece : pieces) TENON_RETURN_IF_ERROR(file->Append(piece));
  return file->Commit(path);
}

absl::StatusOr<PreparedWeights> ReadWeightsFile(std::string_view artifact,
                                                const std::string& path) {
  PreparedWeights weights;
  TENON_ASSIGN_OR_RETURN(weights.file, MappedFile::Open(path));
  const std::string_view bytes = weights.file.bytes();
  absl::Status corrupt = absl::DataLossError(absl::StrCat(path, " is corrupt"));
  if (bytes.size() < sizeof(Head)) return corrupt;
  // One call in place of a fault for every few pages. It is only a hint.
  madvise(const_cast<char*>(bytes.data()), bytes.size(), MADV_POPULATE_READ);
  Head head{};
  std::memcpy(&head, bytes.data(), sizeof(head));
  const std::string_view table = bytes.substr(sizeof(head), head.table_bytes);
  v1::Program types;
  if (head.tag != kTag || !types.ParseFromString(table)) return corrupt;
  uint64_t checksum = Extend(Extend(0, artifact), table);
  auto end = static_cast<int64_t>(sizeof(head) + table.size());
  for (const v1::Tensor& slot : types.constants()) {
    TENON_ASSIGN_OR_RETURN(const TensorType type, FromProto(slot.type()));
    const int64_t start = AlignUp(end, kBufferAlignment);
    if (!Validate(type).ok() || type.bytes() > std::ssize(bytes) - start) return corrupt;
    weights.slots.push_back({type, start});
    checksum = Extend(checksum, bytes.substr(start, type.bytes()));
    end = start + type.bytes();
  }
  if (checksum != head.checksum) return corrupt;
  return weights;
}

}  // namespace tenon::runner
