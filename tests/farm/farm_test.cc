// A real server and a real runner, as a program with only the generated stubs sees them.

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/blobs/digest.h"
#include "base/process/child_process.h"
#include "base/testing/testing.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "gtest/gtest.h"
#include "tenon/v1/blob_service.grpc.pb.h"
#include "tenon/v1/job_service.grpc.pb.h"
#include "tenon/v1/runner_service.grpc.pb.h"

namespace tenon {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Events = std::vector<v1::JobEvent>;

// Turns a hang into a failure.
constexpr absl::Duration kPatience = absl::Seconds(90);

struct Call : grpc::ClientContext {
  Call() { set_deadline(absl::ToChronoTime(absl::Now() + kPatience)); }
};

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

std::string Bytes(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

std::vector<float> Floats(const std::string& bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

// relu(x * x - w), for an x of any length and a constant w = 5.
v1::SubmitRequest Request(v1::JobKind kind, const std::vector<float>& x = {1, -2, 3, -4}) {
  auto request = Parse<v1::SubmitRequest>(R"pb(
    spec {
      compile {
        source {
          module {
            nodes {
              variable {
                name: "x"
                type { tensor { dtype: "float32" shape: -1 } }
              }
            }
            nodes {
              constant {
                type { dtype: "float32" }
                data: "\0\0\xa0\x40"
              }
            }
            nodes {
              call {
                op: "multiply"
                arguments: [ 0, 0 ]
              }
            }
            nodes {
              call {
                op: "subtract"
                arguments: [ 2, 1 ]
              }
            }
            nodes { call { op: "nn.relu" arguments: 3 } }
            nodes { function { parameters: 0 body: 4 output_names: "y" } }
            globals { name: "main" function: 5 }
          }
        }
        targets { targets: "llvm" }
      }
      inputs {
        name: "x"
        tensor { type { dtype: "float32" } }
      }
    })pb");
  request.mutable_spec()->set_kind(kind);
  v1::Tensor& tensor = *request.mutable_spec()->mutable_inputs(0)->mutable_tensor();
  tensor.mutable_type()->add_shape(std::ssize(x));
  tensor.set_data(Bytes(x));
  return request;
}

v1::SubmitRequest Uncached() {
  v1::SubmitRequest request = Request(v1::JOB_KIND_RUN);
  request.mutable_spec()->mutable_compile()->set_no_cache(true);
  return request;
}

std::string Text(const Events& events) {
  std::string text;
  for (const v1::JobEvent& event : events) text += event.ShortDebugString() + "\n";
  return text;
}

const v1::JobResult& ResultOf(const Events& events) {
  EXPECT_TRUE(events.at(events.size() - 1).has_result()) << Text(events);
  return events.back().result();
}

// Whether a run of the default request ended well.
void ExpectRightOutput(const Events& events) {
  const v1::Execution& execution = ResultOf(events).execution();
  ASSERT_EQ(execution.outputs_size(), 1);
  EXPECT_EQ(execution.outputs(0).name(), "y");
  EXPECT_THAT(Floats(execution.outputs(0).tensor().data()), ElementsAre(0, 0, 4, 11));
}

std::vector<pid_t> ChildrenOf(const ChildProcess& parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::ifstream status(entry.path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line == absl::StrCat("PPid:\t", parent.pid())) {
        children.push_back(std::stoi(entry.path().filename()));
      }
    }
  }
  return children;
}

class FarmTest : public testing::Test {
 protected:
  FarmTest() { StartServer(); }

  // Whatever a test did, both daemons have survived it, and stop cleanly.
  void TearDown() override {
    for (ChildProcess* daemon : {server_.get(), runner_.get()}) {
      if (daemon == nullptr) continue;
      EXPECT_TRUE(daemon->running());
      const ProcessExit exit = daemon->Stop(kPatience);
      EXPECT_TRUE(exit.signal == 0 && exit.status == 0) << exit.ToString();
    }
  }

  std::unique_ptr<ChildProcess> LaunchServer(std::vector<std::string> flags) const {
    flags.push_back("--data=" + folder_.PathOf("server"));
    return ChildProcess::Start({.name = "the server",
                                .program = "server/tenon-server",
                                .arguments = std::move(flags),
                                .capture_output = true})
        .value();
  }

  // Kills the last server, if there is one, and takes its address.
  void StartServer(std::vector<std::string> flags = {}) {
    server_.reset();
    flags.push_back("--listen=" + address_);
    server_ = LaunchServer(std::move(flags));
    address_ =
        absl::StripPrefix(server_->ReadLine(absl::Now() + kPatience).value(), "listening on ");

    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    channel_ = grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments);
    jobs_ = v1::Jobs::NewStub(channel_);
    blobs_ = v1::Blobs::NewStub(channel_);
  }

  // Its data folder is its own, so that every blob must cross the connection.
  void StartRunner() {
    runner_ = ChildProcess::Start({.name = "the runner",
                                   .program = "runner/tenon-runner",
                                   .arguments = {"--server=" + address_, "--name=bench-1",
                                                 "--data=" + folder_.PathOf("runner")}})
                  .value();
    const absl::Time deadline = absl::Now() + kPatience;
    for (v1::ListRunnersResponse attached; attached.runners().empty();) {
      ASSERT_LT(absl::Now(), deadline) << runner_->Stop(kPatience).ToString();
      absl::SleepFor(absl::Milliseconds(10));
      Call call;
      ASSERT_TRUE(jobs_->ListRunners(&call, {}, &attached).ok());
    }
  }

  static Events Drain(grpc::ClientReader<v1::JobEvent>& stream) {
    Events events;
    for (v1::JobEvent event; stream.Read(&event);) events.push_back(event);
    const grpc::Status status = stream.Finish();
    EXPECT_TRUE(status.ok()) << status.error_message();
    return events;
  }

  Events SubmitAndWatch(const v1::SubmitRequest& request) {
    Call call;
    return Drain(*jobs_->SubmitAndWatch(&call, request));
  }

  std::string Submit(const v1::SubmitRequest& request) {
    Call call;
    v1::Job job;
    const grpc::Status status = jobs_->Submit(&call, request, &job);
    EXPECT_TRUE(status.ok()) << status.error_message();
    return job.id();
  }

  static v1::WatchRequest From(const std::string& job, uint64_t after) {
    return Parse<v1::WatchRequest>(absl::StrCat("job: '", job, "' after: ", after));
  }

  Events Watch(const std::string& job, uint64_t after = 0) {
    Call call;
    return Drain(*jobs_->Watch(&call, From(job, after)));
  }

  // Drops the stream as soon as the job reaches this state.
  void AwaitState(const std::string& job, v1::JobState state) {
    Call call;
    const auto stream = jobs_->Watch(&call, From(job, 0));
    for (v1::JobEvent event; event.state() != state;) ASSERT_TRUE(stream->Read(&event));
    call.TryCancel();
    stream->Finish();
  }

  // Runs a job so that the server has a worker, and freezes that worker.
  pid_t FreezeWorker() {
    ExpectRightOutput(SubmitAndWatch(Uncached()));
    const pid_t worker = ChildrenOf(*server_).at(0);
    EXPECT_EQ(kill(worker, SIGSTOP), 0);
    return worker;
  }

  grpc::Status Upload(const v1::BlobRef& blob, const std::string& bytes) {
    constexpr size_t kChunk = 1 << 20;
    Call call;
    v1::UploadResponse response;
    const auto stream = blobs_->Upload(&call, &response);
    v1::UploadRequest chunk;
    *chunk.mutable_blob() = blob;
    for (size_t start = 0; start <= bytes.size(); start += kChunk) {
      chunk.set_data(bytes.substr(start, kChunk));
      stream->Write(chunk);
    }
    stream->WritesDone();
    return stream->Finish();
  }

  std::string Download(const v1::BlobRef& blob) {
    Call call;
    v1::DownloadRequest request;
    *request.mutable_blob() = blob;
    const auto stream = blobs_->Download(&call, request);
    std::string bytes;
    for (v1::DownloadResponse chunk; stream->Read(&chunk);) bytes += chunk.data();
    EXPECT_TRUE(stream->Finish().ok());
    return bytes;
  }

  // One exchange with a service for which the toolchain has no stub.
  std::string CallRaw(const std::string& method, const std::string& request) {
    Call call;
    const grpc::Slice slice(request);
    const grpc::ByteBuffer sent(&slice, 1);
    grpc::ByteBuffer received;
    std::promise<grpc::Status> done;
    grpc::GenericStub stub(channel_);
    stub.UnaryCall(&call, method, {}, &sent, &received,
                   [&](const grpc::Status& status) { done.set_value(status); });
    EXPECT_EQ(done.get_future().get().error_message(), "");
    grpc::Slice whole;
    EXPECT_TRUE(received.DumpToSingleSlice(&whole).ok());
    return {whole.begin(), whole.end()};
  }

  ScratchFolder folder_;
  std::string address_ = "127.0.0.1:0";
  std::unique_ptr<ChildProcess> server_;
  std::unique_ptr<ChildProcess> runner_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<v1::Jobs::Stub> jobs_;
  std::unique_ptr<v1::Blobs::Stub> blobs_;
};

TEST_F(FarmTest, CompilesAndRunsAModuleAndThenItsArtifact) {
  StartRunner();
  const Events events = SubmitAndWatch(Request(v1::JOB_KIND_RUN));
  ExpectRightOutput(events);
  EXPECT_EQ(ResultOf(events).execution().runner(), "bench-1");

  std::vector<v1::JobState> states;
  for (size_t i = 0; i < events.size(); ++i) {
    EXPECT_EQ(events[i].number(), i + 1);
    if (states.empty() || states.back() != events[i].state()) states.push_back(events[i].state());
  }
  EXPECT_THAT(states, ElementsAre(v1::JOB_STATE_QUEUED, v1::JOB_STATE_COMPILING,
                                  v1::JOB_STATE_RUNNING, v1::JOB_STATE_DONE));

  v1::SubmitRequest again = Request(v1::JOB_KIND_RUN);
  *again.mutable_spec()->mutable_artifact() = ResultOf(events).compile().artifact();
  ExpectRightOutput(SubmitAndWatch(again));
}

TEST_F(FarmTest, ChecksAndTimesAModule) {
  StartRunner();
  v1::SubmitRequest check = Request(v1::JOB_KIND_CHECK);
  const v1::CheckResult right = ResultOf(SubmitAndWatch(check)).execution().check();
  EXPECT_TRUE(right.passed() && right.against_reference());

  v1::Tensor& expected = *check.mutable_spec()->mutable_check()->add_expected()->mutable_tensor();
  expected = check.spec().inputs(0).tensor();
  expected.set_data(Bytes({0, 0, 6, 11}));
  const v1::CheckResult wrong = ResultOf(SubmitAndWatch(check)).execution().check();
  EXPECT_FALSE(wrong.passed());
  EXPECT_EQ(wrong.outputs().at(0).max_abs_error(), 2);

  EXPECT_GT(ResultOf(SubmitAndWatch(Request(v1::JOB_KIND_BENCH))).execution().bench().samples(), 0);
}

TEST_F(FarmTest, CarriesTensorsLargerThanAMessageAsBlobs) {
  StartRunner();
  std::vector<float> x(1'500'000);
  std::vector<float> y(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<float>(i % 1001);
    y[i] = std::max(0.0F, x[i] * x[i] - 5);
  }
  v1::SubmitRequest request = Request(v1::JOB_KIND_RUN, x);
  v1::BlobRef& blob = *request.mutable_spec()->mutable_inputs(0)->mutable_tensor()->mutable_blob();
  blob.set_digest(Digest(Bytes(x)));
  blob.set_size(Bytes(x).size());

  EXPECT_EQ(Upload(blob, Bytes(y)).error_code(), grpc::DATA_LOSS);
  EXPECT_EQ(Upload(blob, "short").error_code(), grpc::DATA_LOSS);
  Call call;
  const grpc::Status refusal = jobs_->SubmitAndWatch(&call, request)->Finish();
  EXPECT_EQ(refusal.error_code(), grpc::FAILED_PRECONDITION);
  EXPECT_THAT(refusal.error_message(), HasSubstr("input \"x\" needs blob " + blob.digest()));

  ASSERT_TRUE(Upload(blob, Bytes(x)).ok());
  const Events events = SubmitAndWatch(request);
  EXPECT_TRUE(Floats(Download(ResultOf(events).execution().outputs().at(0).tensor().blob())) == y);
}

TEST_F(FarmTest, ResumesAStreamFromAnyNumber) {
  StartRunner();
  const Events events = SubmitAndWatch(Request(v1::JOB_KIND_RUN));
  for (auto next = events.begin(); next != events.end(); ++next) {
    EXPECT_EQ(Text(Watch(next->job(), next->number())), Text({next + 1, events.end()}));
  }
  Call call;
  EXPECT_EQ(jobs_->Watch(&call, From("nobody", 0))->Finish().error_code(), grpc::NOT_FOUND);
}

TEST_F(FarmTest, MakesOneJobForOneIdempotencyKey) {
  v1::SubmitRequest request = Request(v1::JOB_KIND_COMPILE);
  request.set_idempotency_key("once");
  (*request.mutable_spec()->mutable_tags())["sweep"] = "a";
  const std::string job = Submit(request);
  EXPECT_EQ(SubmitAndWatch(request).at(0).job(), job);
  Submit(Request(v1::JOB_KIND_COMPILE));

  Call call;
  v1::ListResponse listed;
  ASSERT_TRUE(
      jobs_->List(&call, Parse<v1::ListRequest>("tags { key: 'sweep' value: 'a' }"), &listed).ok());
  ASSERT_EQ(listed.jobs_size(), 1);
  EXPECT_EQ(listed.jobs(0).id(), job);
}

TEST_F(FarmTest, SharesItsCacheButNotItsJobsWithAPrivateServer) {
  v1::SubmitRequest request = Request(v1::JOB_KIND_COMPILE);
  const Events cold = SubmitAndWatch(request);
  EXPECT_THAT(Text(cold), HasSubstr("means x86-64-v3"));
  const v1::CompileResult first = ResultOf(cold).compile();
  EXPECT_GT(first.kernels_compiled(), 0);

  const std::unique_ptr<ChildProcess> durable = std::move(server_);
  address_ = "127.0.0.1:0";
  StartServer({"--private"});
  const v1::CompileResult hit = ResultOf(SubmitAndWatch(request)).compile();
  EXPECT_EQ(hit.kernels_compiled(), 0);
  EXPECT_EQ(hit.artifact().digest(), first.artifact().digest());
  EXPECT_THAT(ChildrenOf(*server_), testing::IsEmpty());

  request.mutable_spec()->mutable_compile()->set_no_cache(true);
  const v1::CompileResult fresh = ResultOf(SubmitAndWatch(request)).compile();
  EXPECT_EQ(fresh.kernels_compiled(), first.kernels_compiled());
  EXPECT_EQ(fresh.artifact().digest(), first.artifact().digest());

  Call call;
  EXPECT_EQ(jobs_->Watch(&call, From(cold[0].job(), 0))->Finish().error_code(), grpc::NOT_FOUND);
}

TEST_F(FarmTest, ServesHealthAndReflection) {
  // HealthCheckResponse{status: SERVING}.
  EXPECT_EQ(CallRaw("/grpc.health.v1.Health/Check", ""), "\x08\x01");
  const std::string reflection = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
  // ServerReflectionRequest{list_services: "*"}, and then {file_containing_symbol: ...}.
  EXPECT_THAT(CallRaw(reflection, "\x3a\x01*"),
              AllOf(HasSubstr("tenon.v1.Jobs"), HasSubstr("tenon.v1.Blobs"),
                    HasSubstr("tenon.v1.Runners")));
  EXPECT_THAT(CallRaw(reflection, "\x22\x0dtenon.v1.Jobs"),
              AllOf(HasSubstr("SubmitAndWatch"), HasSubstr("OperatorCall")));
}

TEST_F(FarmTest, FailsAMalformedModuleAsAnInputFault) {
  StartRunner();
  v1::SubmitRequest request = Request(v1::JOB_KIND_RUN);
  v1::Module& module =
      *request.mutable_spec()->mutable_compile()->mutable_source()->mutable_module();
  module.mutable_nodes(2)->mutable_call()->set_arguments(1, 77);
  const v1::JobEvent last = SubmitAndWatch(request).back();
  EXPECT_EQ(last.state(), v1::JOB_STATE_FAILED);
  EXPECT_EQ(last.error().code(), grpc::INVALID_ARGUMENT);
  EXPECT_THAT(last.error().message(), HasSubstr("77"));
  ExpectRightOutput(SubmitAndWatch(Request(v1::JOB_KIND_RUN)));
}

TEST_F(FarmTest, ReportsAndReplacesAWorkerThatIsKilled) {
  StartRunner();
  const pid_t worker = FreezeWorker();
  const std::string job = Submit(Uncached());
  AwaitState(job, v1::JOB_STATE_COMPILING);
  ASSERT_EQ(kill(worker, SIGKILL), 0);
  const Events events = Watch(job);
  EXPECT_THAT(Text(events), HasSubstr("the compile worker was killed by signal 9"));
  ExpectRightOutput(events);
}

TEST_F(FarmTest, CancelsACompileAndFreesItsWorker) {
  StartServer({"--workers=1"});
  StartRunner();
  FreezeWorker();
  const std::string stuck = Submit(Uncached());
  const std::string next = Submit(Uncached());
  AwaitState(stuck, v1::JOB_STATE_COMPILING);

  Call call;
  v1::Job record;
  ASSERT_TRUE(jobs_->Cancel(&call, Parse<v1::CancelRequest>("job: '" + stuck + "'"), &record).ok());
  EXPECT_EQ(record.state(), v1::JOB_STATE_CANCELLED);
  ExpectRightOutput(Watch(next));
}

TEST_F(FarmTest, SaysWhyNoRunnerMatches) {
  StartServer({"--no-runner-timeout=100ms"});
  EXPECT_THAT(SubmitAndWatch(Request(v1::JOB_KIND_RUN)).back().error().message(),
              HasSubstr("no runner is attached"));

  StartRunner();
  v1::SubmitRequest request = Request(v1::JOB_KIND_RUN);
  request.mutable_spec()->mutable_compile()->mutable_targets()->set_targets(
      0, "llvm -mtriple=aarch64-linux-gnu");
  const Events events = SubmitAndWatch(request);
  const auto both_sides = HasSubstr("bench-1: the job needs aarch64, and its cpu is x86_64");
  EXPECT_THAT(events.at(events.size() - 2).waiting(), both_sides);
  EXPECT_THAT(events.back().error().message(), both_sides);
  EXPECT_EQ(events.back().error().code(), grpc::FAILED_PRECONDITION);
}

TEST_F(FarmTest, GivesTheJobOfASilentRunnerToAnother) {
  StartServer({"--lease=3s"});
  Call call;
  const auto runners = v1::Runners::NewStub(channel_);
  const auto silent = runners->Attach(&call);
  silent->Write(Parse<v1::RunnerMessage>(R"pb(
    hello {
      protocol_version: 2
      name: "silent"
      devices { name: "cpu" kind: "cpu" architecture: "x86_64" }
    })pb"));
  const std::string job = Submit(Request(v1::JOB_KIND_RUN));
  v1::ServerMessage message;
  while (silent->Read(&message)) continue;
  EXPECT_EQ(message.assignment().job(), job);
  EXPECT_THAT(silent->Finish().error_message(), HasSubstr("did not renew a lease within 3s"));

  StartRunner();
  ExpectRightOutput(Watch(job));
}

TEST_F(FarmTest, KeepsItsJobsWhenItIsKilled) {
  StartRunner();
  const Events finished = SubmitAndWatch(Request(v1::JOB_KIND_RUN));
  FreezeWorker();
  const std::string unfinished = Submit(Uncached());
  AwaitState(unfinished, v1::JOB_STATE_COMPILING);

  StartServer();
  EXPECT_EQ(Text(Watch(finished.at(0).job())), Text(finished));
  const Events events = Watch(unfinished);
  EXPECT_THAT(Text(events), HasSubstr("the server restarted"));
  ExpectRightOutput(events);
}

TEST_F(FarmTest, TellsWatchersWhenItStops) {
  Call call;
  const auto stream = jobs_->SubmitAndWatch(&call, Request(v1::JOB_KIND_RUN));
  v1::JobEvent event;
  ASSERT_TRUE(stream->Read(&event));
  server_->Signal(SIGINT);
  while (stream->Read(&event)) continue;
  EXPECT_EQ(stream->Finish().error_code(), grpc::UNAVAILABLE);
  EXPECT_EQ(std::exchange(server_, nullptr)->Wait().value().status, 0);
}

TEST_F(FarmTest, RefusesAnOpenAddressAUsedPortAndAUsedDatabase) {
  const auto refusal = [&](const std::vector<std::string>& flags) {
    return LaunchServer(flags)->ReadLine(absl::Now() + kPatience).status().ToString();
  };
  // If this refusal broke, the database in use would still stop the server before it listened.
  EXPECT_THAT(refusal({"--listen=0.0.0.0:0"}),
              AllOf(HasSubstr("status 2"), HasSubstr("--insecure")));
  EXPECT_THAT(refusal({"--private", "--listen=" + address_}),
              AllOf(HasSubstr("status 3"), HasSubstr("the port is in use")));
  EXPECT_THAT(refusal({"--listen=127.0.0.1:0"}), HasSubstr("another server is using it"));
}

}  // namespace
}  // namespace tenon
