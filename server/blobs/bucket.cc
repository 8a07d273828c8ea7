#include "server/blobs/bucket.h"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <aws/core/config/EndpointResolver.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadBucketRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"

namespace tenon {
namespace {

namespace s3 = Aws::S3::Model;

// S3 takes up to 10,000 parts, of at least 5 MiB.
constexpr int64_t kPartBytes = 16 << 20;
constexpr int64_t kMaxParts = 9'000;
constexpr int64_t kRangeBytes = 8 << 20;  // Of a download.
constexpr int kMaxConnections = 64;

// From a request's first failure. A client waits for a minute, and so hears the cause.
constexpr absl::Duration kPatience = absl::Seconds(45);
constexpr absl::Duration kFirstBackoff = absl::Milliseconds(50);
constexpr absl::Duration kLongestBackoff = absl::Seconds(3);

constexpr absl::Duration kConnectTimeout = absl::Seconds(10);
// A request that moves nothing for this long is given up.
constexpr absl::Duration kLongestSilence = absl::Seconds(30);
// A store may take minutes to join the parts of an upload.
constexpr absl::Duration kLongestCompletion = absl::Minutes(15);

constexpr char kNoCredentials[] =
    "--blobs needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile or a role that gives "
    "credentials";

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// libcurl's own default is a path on the machine that built it.
std::string FindCertificates() {
  std::string chosen = Variable("AWS_CA_BUNDLE");
  if (chosen.empty())
    chosen = Aws::Config::GetCachedConfigValue(Aws::Auth::GetConfigProfileName(), "ca_bundle");
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (chosen.empty() && access(path, R_OK) == 0) chosen = path;
  }
  return chosen;
}

// The SDK's threads and global state, for as long as this lasts.
class Sdk {
 public:
  Sdk() {
    options_.cryptoOptions.initAndCleanupOpenSSL = false;  // gRPC uses it for longer.
    Aws::InitAPI(options_);
  }
  Sdk(const Sdk&) = delete;
  Sdk& operator=(const Sdk&) = delete;
  ~Sdk() { Aws::ShutdownAPI(options_); }

 private:
  Aws::SDKOptions options_;
};

Aws::S3::S3ClientConfiguration Configure(absl::Duration longest_silence) {
  // Off EC2, asking the instance for its region would hold up every start.
  Aws::S3::S3ClientConfiguration settings({.shouldDisableIMDS = true});
  settings.disableIMDS = false;
  settings.credentialProviderConfig.imdsConfig.disableImds = false;
  // Unlike Amazon's other tools, this SDK would put AWS_DEFAULT_REGION first.
  if (std::string region = Variable("AWS_REGION"); !region.empty())
    settings.region = std::move(region);
  settings.credentialProviderConfig.region = settings.region;
  // Another maker's store seldom has a host name for each bucket, or the newer checksums. The
  // signature covers the bytes instead.
  settings.endpointOverride =
      Aws::Config::EndpointResolver::EndpointSource("s3", Aws::Auth::GetConfigProfileName());
  settings.useVirtualAddressing = settings.endpointOverride.empty();
  settings.checksumConfig = {Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED,
                             Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED};
  settings.payloadSigningPolicy = Aws::Client::AWSAuthV4Signer::PayloadSigningPolicy::Always;
  settings.caFile = FindCertificates();
  settings.allowSystemProxy = true;
  settings.maxConnections = kMaxConnections;
  settings.connectTimeoutMs = absl::ToInt64Milliseconds(kConnectTimeout);
  settings.requestTimeoutMs = absl::ToInt64Milliseconds(longest_silence);
  // The SDK's retries end after a count, which is too soon for throttling, or else too late for
  // requests that time out. Service::Call ends its own after a time.
  settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(/*maxRetries=*/0);
  return settings;
}

// The SDK's chain of sources, which renews credentials as their stated end comes near.
class CredentialChain final : public Aws::Auth::AWSCredentialsProvider {
 public:
  CredentialChain() { Restart(); }

  Aws::Auth::AWSCredentials GetAWSCredentials() override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Aws::Auth::AWSCredentialsProvider> chain = chain_;
    lock.unlock();
    return chain->GetAWSCredentials();
  }

  // Forgets what it has read: credentials in a file state no end, and any may be revoked.
  void Restart() {
    const std::lock_guard lock(mutex_);
    Aws::Config::ReloadCachedConfigFile();
    Aws::Config::ReloadCachedCredentialsFile();
    chain_ = std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>(
        Configure(kLongestSilence).ResolveCredentialProviderConfig());
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<Aws::Auth::AWSCredentialsProvider> chain_;
};

absl::Status ToStatus(const Aws::S3::S3Error& error) {
  using Type = Aws::Client::CoreErrors;
  const auto type = static_cast<Type>(error.GetErrorType());
  if (type == Type::NETWORK_CONNECTION)
    return absl::UnavailableError(
        absl::StrCat("cannot reach the object store: ", error.GetMessage()));
  int code = static_cast<int>(error.GetResponseCode());
  if (code < 0 &&
      (type == Type::ENDPOINT_RESOLUTION_FAILURE || type == Type::VALIDATION ||
       type == Type::INVALID_PARAMETER_VALUE || type == Type::INVALID_PARAMETER_COMBINATION))
    return InputError("cannot ask the object store: ", error.GetMessage());
  // A request can fail after its status line has said otherwise, and the SDK then keeps no code.
  if (code < 0) code = 200;
  const std::string message(absl::StripAsciiWhitespace(absl::StrCat(
      "the object store answers ", code, " ", error.GetExceptionName(), " ", error.GetMessage())));
  if (code == 404 || error.GetErrorType() == Aws::S3::S3Errors::NO_SUCH_UPLOAD)
    return absl::NotFoundError(message);
  if (code == 416) return absl::OutOfRangeError(message);
  return error.ShouldRetry() || code / 100 == 5 || code == 200 || code == 429
             ? absl::UnavailableError(message)
             : absl::InternalError(message);
}

// An expired token gives 400, and the answer to a HEAD has no body that could say more.
bool MayBlameCredentials(const Aws::S3::S3Error& error) {
  const int code = static_cast<int>(error.GetResponseCode());
  return code == 400 || code == 401 || code == 403;
}

// Gives `use` the file's bytes in parts of at least `part_bytes`, but for the last.
absl::Status ReadInParts(
    const std::string& path, int64_t size, int64_t part_bytes,
    absl::FunctionRef<absl::Status(const std::shared_ptr<std::iostream>&)> use) {
  if (size == 0) return use(std::make_shared<std::stringstream>());
  std::string part;
  int64_t left = size;
  TENON_RETURN_IF_ERROR(ReadInPieces(path, [&](std::string_view piece) {
    part += piece;
    left -= std::ssize(piece);
    if (left < 0 || (left > 0 && std::ssize(part) < part_bytes)) return absl::OkStatus();
    return use(std::make_shared<std::stringstream>(std::exchange(part, {})));
  }));
  if (left == 0) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(path, " does not have the ", size, " bytes that it had"));
}

}  // namespace

// Makes requests, each until it succeeds or patience runs out.
class Bucket::Service {
 public:
  // `method` is one of S3Client's. Returns its result.
  template <typename Request, typename Result>
  absl::StatusOr<Result> Call(Aws::Utils::Outcome<Result, Aws::S3::S3Error> (
                                  Aws::S3::S3Client::*method)(const Request&) const,
                              const Request& request, absl::Duration patience = kPatience) {
    const Aws::S3::S3Client& client =
        std::is_same_v<Request, s3::CompleteMultipartUploadRequest> ? slow_client_ : client_;
    absl::Time end = absl::InfiniteFuture();
    bool has_restarted = false;
    for (absl::Duration backoff = kFirstBackoff;;
         backoff = std::min(2 * backoff, kLongestBackoff)) {
      absl::Status failure = absl::UnavailableError(kNoCredentials);
      if (has_credentials()) {
        auto outcome = (client.*method)(request);
        if (outcome.IsSuccess()) return outcome.GetResultWithOwnership();
        failure = ToStatus(outcome.GetError());
        const bool restarts =
            MayBlameCredentials(outcome.GetError()) && !std::exchange(has_restarted, true);
        if (restarts) credentials_->Restart();
        if (!restarts && !absl::IsUnavailable(failure)) return failure;
      } else {
        credentials_->Restart();
      }
      end = std::min(end, absl::Now() + patience);
      if (absl::Now() >= end) return failure;
      LOG_IF_EVERY_N_SEC(WARNING, backoff == kLongestBackoff, 10)
          << "waiting for the object store: " << failure.message();
      // At random, so that requests which were throttled together do not return together.
      absl::SleepFor(backoff * absl::Uniform(absl::BitGen(), 0.5, 1.0));
      if (const std::shared_ptr<std::iostream> body = request.GetBody()) {
        body->clear();
        body->seekg(0);
      }
    }
  }

  bool has_credentials() { return !credentials_->GetAWSCredentials().IsEmpty(); }

 private:
  const Sdk sdk_;  // First, since the others need it.
  const std::shared_ptr<CredentialChain> credentials_ = std::make_shared<CredentialChain>();
  const Aws::S3::S3Client client_{credentials_, nullptr, Configure(kLongestSilence)};
  const Aws::S3::S3Client slow_client_{credentials_, nullptr, Configure(kLongestCompletion)};
};

Bucket::Bucket(std::string name, std::string prefix)
    : name_(std::move(name)), prefix_(std::move(prefix)), service_(std::make_unique<Service>()) {}

Bucket::~Bucket() = default;

absl::StatusOr<std::unique_ptr<Bucket>> Bucket::Open(std::string_view url) {
  const std::vector<std::string> path =
      absl::StrSplit(absl::StripPrefix(url, "s3://"), '/', absl::SkipEmpty());
  if (!url.starts_with("s3://") || path.empty())
    return InputError("--blobs takes s3://BUCKET or s3://BUCKET/PREFIX, not \"", url, "\"");
  std::string prefix;
  for (size_t i = 1; i < path.size(); ++i) absl::StrAppend(&prefix, path[i], "/");
  std::unique_ptr<Bucket> bucket(new Bucket(path[0], std::move(prefix)));
  Service& service = *bucket->service_;
  if (!service.has_credentials()) return InputError(kNoCredentials);
  // With less patience, since the likeliest cause now is a wrong setting.
  TENON_RETURN_IF_ERROR(
      Annotate(service
                   .Call(&Aws::S3::S3Client::HeadBucket,
                         s3::HeadBucketRequest().WithBucket(path[0]), kConnectTimeout)
                   .status(),
               absl::StrCat("cannot open the bucket ", path[0])));
  return bucket;
}

template <typename Request>
Request Bucket::About(const std::string& name) const {
  Request request;
  request.SetBucket(name_);
  request.SetKey(prefix_ + name);
  return request;
}

absl::StatusOr<int64_t> Bucket::SizeOf(const std::string& name) {
  const auto head =
      service_->Call(&Aws::S3::S3Client::HeadObject, About<s3::HeadObjectRequest>(name));
  if (head.ok()) return head->GetContentLength();
  if (absl::IsNotFound(head.status())) return -1;
  return head.status();
}

// A range goes to the sink once it is whole, so a request that fails has given the sink nothing.
absl::Status Bucket::Get(const std::string& name, ByteSink sink) {
  auto request = About<s3::GetObjectRequest>(name);
  request.SetResponseStreamFactory([] { return Aws::New<std::stringstream>("Bucket"); });
  for (int64_t start = 0, size = 1; start < size;) {
    request.SetRange(absl::StrCat("bytes=", start, "-", start + kRangeBytes - 1));
    const auto range = service_->Call(&Aws::S3::S3Client::GetObject, request);
    if (start == 0 && absl::IsOutOfRange(range.status())) break;  // The object is empty.
    if (!range.ok()) return range.status();
    const std::string_view bytes = dynamic_cast<std::stringstream&>(range->GetBody()).view();
    // It reads "bytes FIRST-LAST/SIZE". A store that has no ranges sends the whole object.
    const std::string& extent = range->GetContentRange();
    if (extent.empty()) return sink(bytes.substr(std::min<size_t>(start, bytes.size())));
    if (!absl::SimpleAtoi(extent.substr(extent.rfind('/') + 1), &size) ||
        (bytes.empty() && size > 0))
      return absl::InternalError(absl::StrCat("the object store sent the range \"", extent, "\""));
    TENON_RETURN_IF_ERROR(sink(bytes));
    start += std::ssize(bytes);
  }
  return absl::OkStatus();
}

absl::Status Bucket::Delete(const std::string& name) {
  return service_->Call(&Aws::S3::S3Client::DeleteObject, About<s3::DeleteObjectRequest>(name))
      .status();
}

absl::Status Bucket::Put(const std::string& name, const std::string& path, int64_t size) {
  if (size <= kPartBytes) {
    return ReadInParts(path, size, size, [&](const std::shared_ptr<std::iostream>& whole) {
      auto request = About<s3::PutObjectRequest>(name);
      request.SetBody(whole);
      return service_->Call(&Aws::S3::S3Client::PutObject, request).status();
    });
  }
  TENON_ASSIGN_OR_RETURN(const auto started,
                         service_->Call(&Aws::S3::S3Client::CreateMultipartUpload,
                                        About<s3::CreateMultipartUploadRequest>(name)));
  absl::Status status = PutInParts(name, started.GetUploadId(), path, size);
  if (status.ok()) return status;
  // The store forgets an upload that it has completed, though its answer may have been lost.
  if (absl::IsNotFound(status) && SizeOf(name).value_or(-1) == size) return absl::OkStatus();
  service_
      ->Call(&Aws::S3::S3Client::AbortMultipartUpload,
             About<s3::AbortMultipartUploadRequest>(name).WithUploadId(started.GetUploadId()),
             /*patience=*/absl::ZeroDuration())
      .IgnoreError();
  return status;
}

absl::Status Bucket::PutInParts(const std::string& name, const std::string& upload,
                                const std::string& path, int64_t size) {
  s3::CompletedMultipartUpload parts;
  const auto put = [&](const std::shared_ptr<std::iostream>& part) -> absl::Status {
    const int number = static_cast<int>(parts.GetParts().size()) + 1;
    auto request = About<s3::UploadPartRequest>(name);
    request.WithUploadId(upload).WithPartNumber(number).SetBody(part);
    TENON_ASSIGN_OR_RETURN(const auto sent,
                           service_->Call(&Aws::S3::S3Client::UploadPart, request));
    parts.AddParts(s3::CompletedPart().WithPartNumber(number).WithETag(sent.GetETag()));
    return absl::OkStatus();
  };
  TENON_RETURN_IF_ERROR(ReadInParts(path, size, std::max(kPartBytes, size / kMaxParts), put));
  auto request = About<s3::CompleteMultipartUploadRequest>(name);
  request.WithUploadId(upload).SetMultipartUpload(std::move(parts));
  return service_->Call(&Aws::S3::S3Client::CompleteMultipartUpload, request).status();
}

}  // namespace tenon
