#include "server/blobs/bucket.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status.h"

namespace tenon {
namespace {

// S3 takes up to 10,000 parts, of at least 5 MiB.
constexpr int64_t kPartBytes = 16 << 20;
constexpr int64_t kMaxParts = 9'000;
// A transfer that moves nothing for this long is given up.
constexpr int64_t kPatienceSeconds = 30;

std::string Variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// libcurl's own default is a path on the machine that built it.
std::string FindCertificates() {
  std::string chosen = Variable("AWS_CA_BUNDLE");
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (chosen.empty() && access(path, R_OK) == 0) chosen = path;
  }
  return chosen;
}

std::string Escaped(std::string_view text) {
  char* escaped = curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size()));
  const absl::Cleanup release = [escaped] { curl_free(escaped); };
  return escaped;
}

// The text of the first element with this name.
std::string_view Element(std::string_view xml, std::string_view name) {
  const size_t tag = xml.find(absl::StrCat("<", name, ">"));
  if (tag == std::string_view::npos) return "";
  xml.remove_prefix(tag + name.size() + 2);
  return xml.substr(0, xml.find('<'));
}

int64_t StatusCode(CURL* handle) {
  int64_t code = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
  return code;
}

absl::Status ToStatus(int64_t code, std::string_view body) {
  // A multipart upload can fail after its status line has said otherwise.
  if (code / 100 == 2 && !absl::StrContains(body, "<Error>")) return absl::OkStatus();
  const std::string message(absl::StripAsciiWhitespace(
      absl::StrCat("the object store answers ", code, " ", Element(body, "Code"), " ",
                   Element(body, "Message"))));
  if (code == 404) return absl::NotFoundError(message);
  return code / 100 == 5 || code / 100 == 2 || code == 429 ? absl::UnavailableError(message)
                                                           : absl::InternalError(message);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Bucket>> Bucket::Open(std::string_view url) {
  const std::vector<std::string_view> path =
      absl::StrSplit(absl::StripPrefix(url, "s3://"), '/', absl::SkipEmpty());
  if (!url.starts_with("s3://") || path.empty())
    return InputError("--blobs takes s3://BUCKET or s3://BUCKET/PREFIX, not \"", url, "\"");
  curl_global_init(CURL_GLOBAL_DEFAULT);
  std::unique_ptr<Bucket> bucket(new Bucket);
  const std::string region = Variable("AWS_REGION", "us-east-1");
  bucket->signature_ = absl::StrCat("aws:amz:", region, ":s3");
  bucket->key_ = Variable("AWS_ACCESS_KEY_ID");
  bucket->secret_ = Variable("AWS_SECRET_ACCESS_KEY");
  bucket->session_ = Variable("AWS_SESSION_TOKEN");
  bucket->certificates_ = FindCertificates();
  if (bucket->key_.empty() || bucket->secret_.empty())
    return InputError("--blobs needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");

  const std::string endpoint = Variable("AWS_ENDPOINT_URL");
  bucket->prefix_ = endpoint.empty()
                        ? absl::StrCat("https://", path[0], ".s3.", region, ".amazonaws.com")
                        : absl::StrCat(absl::StripSuffix(endpoint, "/"), "/", path[0]);
  TENON_RETURN_IF_ERROR(Annotate(bucket->Send("HEAD", bucket->prefix_).status(),
                                 absl::StrCat("cannot open the bucket ", path[0])));
  for (size_t i = 1; i < path.size(); ++i) absl::StrAppend(&bucket->prefix_, "/", Escaped(path[i]));
  bucket->prefix_ += "/";
  return bucket;
}

absl::StatusOr<int64_t> Bucket::SizeOf(const std::string& name) {
  const absl::StatusOr<Response> response = Send("HEAD", prefix_ + name);
  if (response.ok()) return response->size;
  if (absl::IsNotFound(response.status())) return -1;
  return response.status();
}

absl::Status Bucket::Get(const std::string& name, ByteSink sink) {
  return Send("GET", prefix_ + name, "", &sink).status();
}

absl::Status Bucket::Delete(const std::string& name) {
  return Send("DELETE", prefix_ + name).status();
}

absl::Status Bucket::Put(const std::string& name, const std::string& path, int64_t size) {
  const std::string url = prefix_ + name;
  if (size <= kPartBytes) {
    TENON_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
    return Send("PUT", url, file.bytes()).status();
  }
  TENON_ASSIGN_OR_RETURN(const Response started, Send("POST", url + "?uploads="));
  const std::string upload = "uploadId=" + Escaped(Element(started.body, "UploadId"));
  absl::Status status = PutInParts(url, upload, path, size);
  if (!status.ok()) Send("DELETE", absl::StrCat(url, "?", upload)).IgnoreError();
  return status;
}

absl::Status Bucket::PutInParts(const std::string& url, const std::string& upload,
                                const std::string& path, int64_t size) {
  std::string part;
  std::string list;
  int number = 0;
  int64_t left = size;
  TENON_RETURN_IF_ERROR(ReadInPieces(path, [&](std::string_view piece) -> absl::Status {
    part += piece;
    left -= std::ssize(piece);
    if (left > 0 && std::ssize(part) < std::max(kPartBytes, size / kMaxParts))
      return absl::OkStatus();
    TENON_ASSIGN_OR_RETURN(
        const Response sent,
        Send("PUT", absl::StrCat(url, "?partNumber=", ++number, "&", upload), part));
    absl::StrAppend(&list, "<Part><PartNumber>", number, "</PartNumber><ETag>", sent.etag,
                    "</ETag></Part>");
    part.clear();
    return absl::OkStatus();
  }));
  return Send("POST", absl::StrCat(url, "?", upload),
              absl::StrCat("<CompleteMultipartUpload>", list, "</CompleteMultipartUpload>"))
      .status();
}

Bucket::Handle Bucket::TakeHandle() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  curl_easy_reset(handle.get());
  return handle;
}

absl::StatusOr<Bucket::Response> Bucket::Send(const std::string& method, const std::string& url,
                                              std::string_view body, const ByteSink* sink) {
  Handle handle = TakeHandle();
  CURL* const curl = handle.get();
  Response response;
  absl::Status status;
  const auto receive = [&](std::string_view bytes) {
    if (sink != nullptr && StatusCode(curl) == 200) return (status = (*sink)(bytes)).ok();
    response.body += bytes;
    return true;
  };
  const curl_write_callback on_bytes = [](char* bytes, size_t /*one*/, size_t size,
                                          void* receiver) -> size_t {
    return (*static_cast<decltype(receive)*>(receiver))({bytes, size}) ? size : 0;
  };
  curl_slist* headers = curl_slist_append(nullptr, "Content-Type: application/octet-stream");
  if (!session_.empty())
    headers = curl_slist_append(headers, ("x-amz-security-token: " + session_).c_str());
  const absl::Cleanup release = [headers] { curl_slist_free_all(headers); };

  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, method == "HEAD" ? 1L : 0L);
  if (method == "PUT" || method == "POST") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.empty() ? "" : body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  }
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signature_.c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, key_.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, secret_.c_str());
  if (!certificates_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, certificates_.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receive);

  const CURLcode result = curl_easy_perform(curl);
  TENON_RETURN_IF_ERROR(status);
  if (result != CURLE_OK)
    return absl::UnavailableError(
        absl::StrCat("cannot reach the object store: ", curl_easy_strerror(result)));
  status = ToStatus(StatusCode(curl), response.body);
  curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &response.size);
  curl_header* etag = nullptr;
  if (curl_easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
    response.etag = etag->value;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(handle));
  TENON_RETURN_IF_ERROR(status);
  return response;
}

}  // namespace tenon
