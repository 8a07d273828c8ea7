#include "server/blobs/blob_set.h"

#include <memory>
#include <string>

#include "base/blobs/fingerprint.h"
#include "base/formats/tensor_proto.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

using google::protobuf::DynamicCastMessage;

// Less is not worth a file.
constexpr size_t kLeastBulkBytes = 1024;

}  // namespace

void BlobSet::Add(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      const auto& part = field->is_repeated() ? reflection.GetRepeatedMessage(message, field, i)
                                              : reflection.GetMessage(message, field);
      if (const auto* blob = DynamicCastMessage<v1::BlobRef>(&part)) {
        (field->name().ends_with("artifact") ? artifacts : blobs).push_back(FromProto(*blob));
      } else {
        Add(part);
      }
    }
  }
}

void MoveOutBulk(google::protobuf::Message& message,
                 absl::FunctionRef<void(const BlobId&, std::string_view bytes)> take) {
  const auto move_out = [&](std::string_view bytes) {
    const BlobId id{Digest(bytes), std::ssize(bytes)};
    take(id, bytes);
    return ToProto(id);
  };
  if (auto* tensor = DynamicCastMessage<v1::Tensor>(&message)) {
    if (tensor->data().size() >= kLeastBulkBytes)
      *tensor->mutable_blob() = move_out(tensor->data());
  } else if (auto* text = DynamicCastMessage<v1::TextSource>(&message)) {
    if (text->text().size() >= kLeastBulkBytes) *text->mutable_blob() = move_out(text->text());
  } else if (auto* source = DynamicCastMessage<v1::Source>(&message)) {
    if (source->module().ByteSizeLong() >= kLeastBulkBytes)
      *source->mutable_module_blob() = move_out(StableBytes(source->module()));
  }

  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      MoveOutBulk(field->is_repeated() ? *reflection.MutableRepeatedMessage(&message, field, i)
                                       : *reflection.MutableMessage(&message, field),
                  take);
    }
  }
}

std::string FingerprintOfContent(const google::protobuf::Message& message) {
  const std::unique_ptr<google::protobuf::Message> copy(message.New());
  copy->CopyFrom(message);
  MoveOutBulk(*copy, [](const BlobId&, std::string_view) {});
  return Fingerprint(*copy);
}

}  // namespace tenon
