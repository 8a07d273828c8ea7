#include "base/rpc/tokens.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/blobs/digest.h"
#include "base/status.h"
#include "base/system/file.h"

namespace tenon {
namespace {

constexpr std::string_view kVersion1Header = "tenon tokens 1";
constexpr std::string_view kHeader = "tenon tokens 2";
constexpr size_t kSecretBytes = 32;
constexpr size_t kMaxGroupBytes = 256;  // It is a key of the job database.

bool IsRole(std::string_view role) {
  return role == kClientRole || role == kRunnerRole || role == kAdminRole;
}

bool IsWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isgraph);
}

std::string TextOf(const std::vector<Token>& tokens) {
  std::string text = absl::StrCat(kHeader, "\n");
  for (const auto& [name, role, group, digest] : tokens)
    absl::StrAppend(&text, name, " ", role, " ", group, " ", digest, "\n");
  return text;
}

// Edits are serialised by a lock, atomic, and synced to disk. The file keeps its owner and its
// permissions.
absl::Status Edit(const std::string& given,
                  absl::FunctionRef<absl::Status(std::vector<Token>&)> edit) {
  const std::string path = FollowLinks(given);
  const std::string folder = std::filesystem::absolute(path).parent_path();
  const int lock = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup closer = [lock] { close(lock); };
  if (lock < 0 || flock(lock, LOCK_EX) != 0) return InputError("cannot open the folder of ", path);

  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  std::vector<Token> tokens;
  if (exists) {
    TENON_ASSIGN_OR_RETURN(tokens, ReadTokens(path));
  }
  if (old.st_nlink > 1) {
    return InputError(path,
                      " has other hard links, and a server that reads one of those would not ",
                      "see the change; make them symbolic links");
  }
  TENON_RETURN_IF_ERROR(edit(tokens));
  TENON_ASSIGN_OR_RETURN(const auto file, PendingFile::ToReplace(path));
  if (!exists) chmod(file->path().c_str(), S_IRUSR | S_IWUSR);
  TENON_RETURN_IF_ERROR(file->Append(TextOf(tokens)));
  return file->Commit(path, /*sync=*/true);
}

}  // namespace

absl::StatusOr<std::vector<Token>> ReadTokens(const std::string& path) {
  std::string text;
  const absl::Status read = ReadInPieces(path, [&](std::string_view piece) {
    text += piece;
    return absl::OkStatus();
  });
  if (!read.ok()) return InputError(read.message());
  const std::vector<std::string_view> lines =
      absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n');
  const std::string_view header = absl::StripAsciiWhitespace(lines[0]);
  const bool has_groups = header == kHeader;
  if (!has_groups && header != kVersion1Header) {
    return InputError(path, " does not start with \"", kVersion1Header, "\" or \"", kHeader,
                      "\": it is no file of tokens, or that of a newer Tenon");
  }
  std::vector<Token> tokens;
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::vector<std::string> words =
        absl::StrSplit(lines[i], absl::ByAsciiWhitespace(), absl::SkipEmpty());
    if (words.empty()) continue;
    if (words.size() != (has_groups ? 4 : 3) || !IsRole(words[1]) || !IsDigest(words.back())) {
      return InputError(path, ":", i + 1, ":1: expected a name, a role",
                        has_groups ? ", a group" : "", " and a digest");
    }
    tokens.push_back({words[0], words[1], words[has_groups ? 2 : 0], words.back()});
  }
  return tokens;
}

absl::StatusOr<std::string> CreateToken(const std::string& path, Token token) {
  if (!IsWord(token.name)) return InputError("a token's name is printable ASCII, with no space");
  if (!IsWord(token.group) || token.group.size() > kMaxGroupBytes) {
    return InputError("a token's group is up to ", kMaxGroupBytes,
                      " characters of printable ASCII, with no space");
  }
  if (!IsRole(token.role))
    return InputError("a token's role is client, runner or admin, not \"", token.role, "\"");
  std::string bytes(kSecretBytes, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), kSecretBytes) != 1)
    return absl::InternalError("the system gives no random numbers");
  std::string secret = "tenon_" + absl::BytesToHexString(bytes);
  token.digest = Digest(secret);
  TENON_RETURN_IF_ERROR(Edit(path, [&](std::vector<Token>& tokens) {
    if (std::ranges::count(tokens, token.name, &Token::name) > 0)
      return InputError("there is a token \"", token.name, "\" already; revoke it first");
    tokens.push_back(token);
    return absl::OkStatus();
  }));
  return secret;
}

absl::Status RevokeToken(const std::string& path, const std::string& name) {
  return Edit(path, [&](std::vector<Token>& tokens) {
    const size_t count =
        std::erase_if(tokens, [&](const Token& token) { return token.name == name; });
    return count > 0 ? absl::OkStatus() : InputError(path, " has no token \"", name, "\"");
  });
}

}  // namespace tenon
