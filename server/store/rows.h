// Reads the messages that the job database holds.

#ifndef TENON_SERVER_STORE_ROWS_H_
#define TENON_SERVER_STORE_ROWS_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "server/store/sql.h"
#include "tenon/v1/job.pb.h"

namespace tenon {

inline absl::Status CorruptRow() {
  return absl::DataLossError("the job database holds a corrupt row");
}

inline bool ParseRow(std::string_view bytes, google::protobuf::Message& message) {
  return message.ParseFromString(bytes);
}

// A job that is older than groups is in the one that its token has by default.
inline bool ParseRow(std::string_view bytes, v1::Job& job) {
  if (!job.ParseFromString(bytes)) return false;
  if (job.group().empty()) job.set_group(job.submitter());
  return true;
}

template <typename Message>
absl::StatusOr<std::vector<Message>> Select(Sql& sql, const std::string& query,
                                            const std::vector<SqlValue>& values) {
  std::vector<Message> messages;
  bool are_sound = true;
  TENON_RETURN_IF_ERROR(sql.Query(query, values, [&](const SqlRow& row) {
    are_sound = ParseRow(row.Bytes(0), messages.emplace_back()) && are_sound;
  }));
  if (!are_sound) return CorruptRow();
  return messages;
}

template <typename Message>
absl::StatusOr<Message> SelectOne(Sql& sql, const std::string& query,
                                  const std::vector<SqlValue>& values) {
  TENON_ASSIGN_OR_RETURN(std::vector<Message> messages, Select<Message>(sql, query, values));
  if (messages.empty()) return absl::DataLossError("the job database has lost a row");
  return std::move(messages.front());
}

}  // namespace tenon

#endif  // TENON_SERVER_STORE_ROWS_H_
