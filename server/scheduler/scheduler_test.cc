#include "server/scheduler/scheduler.h"

#include <deque>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/formats/tensor_proto.h"
#include "base/rpc/error_proto.h"
#include "base/testing/testing.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "server/compile/shared_compiles.h"
#include "server/store/sqlite.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr absl::Duration kLease = absl::Hours(15);
// The scheduler takes the real time between two ticks for a stall, and adds it to every lease.
constexpr absl::Duration kPastTheLease = absl::Hours(16);
constexpr absl::Duration kNoRunnerTimeout = absl::Hours(30);

constexpr int kMaxJobs = 20;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// Holds orders for the test to answer.
struct FakeCompileQueue : CompileQueue {
  explicit FakeCompileQueue(std::deque<CompileOrder>& orders) : orders(orders) {}
  void Add(CompileOrder order) override { orders.push_back(std::move(order)); }
  void Cancel(const std::string& job) override {
    std::erase_if(orders, [&](const CompileOrder& order) { return order.job == job; });
  }

  std::deque<CompileOrder>& orders;
};

struct FakeWorkflowQueue : WorkflowQueue {
  explicit FakeWorkflowQueue(std::deque<WorkflowOrder>& orders) : orders(orders) {}
  void Add(WorkflowOrder order) override { orders.push_back(std::move(order)); }
  void Drop(const std::string& job) override {
    EXPECT_EQ(std::erase_if(orders, [&](const auto& order) { return order.job.id() == job; }), 1);
  }

  std::deque<WorkflowOrder>& orders;
};

struct FakeRunner : RunnerLink {
  void Send(v1::ServerMessage message) override {
    if (message.has_assignment()) assignments.push_back(message.assignment());
    if (message.has_revocation()) revoked = message.revocation().lease();
  }
  void Close(const absl::Status& status) override { closed = status; }

  uint64_t lease() const { return assignments.at(assignments.size() - 1).lease(); }

  std::vector<v1::Assignment> assignments;
  uint64_t revoked = 0;
  absl::Status closed;
};

class SchedulerTest : public testing::Test {
 protected:
  SchedulerTest() { Restart(); }

  void Restart(bool shares_compiles = false) {
    scheduler_.reset();
    orders_.clear();
    workflows_.clear();
    journal_.reset();
    store_.reset();
    store_ = std::make_unique<JobStore>(OpenSqlite(folder_.PathOf("jobs.db")).value());
    journal_ = std::make_unique<Journal>(*store_);
    std::unique_ptr<CompileQueue> compiles = std::make_unique<FakeCompileQueue>(orders_);
    if (shares_compiles) compiles = ShareCompiles(std::move(compiles), *blob_store_);
    scheduler_ = std::make_unique<Scheduler>(
        Scheduler::Options{
            .lease = kLease,
            .no_runner_timeout = kNoRunnerTimeout,
            .max_jobs = kMaxJobs,
            .now = [this] { return absl::Now() + skipped_; },
            .tuning_revision = [this](const std::string&) { return read_revision_(); }},
        *journal_, *blob_store_, ArtifactCache(folder_.PathOf("artifacts")), std::move(compiles),
        std::make_unique<FakeWorkflowQueue>(workflows_));
    CHECK_OK(scheduler_->Recover());
  }

  void Skip(absl::Duration time) {
    skipped_ += time;
    scheduler_->Tick();
  }

  FakeRunner& Attach(const std::string& hello = "name: 'a'", const std::string& cpu = "") {
    FakeRunner& runner = runners_.emplace_back();
    CHECK_OK(scheduler_->Attach(
        Parse<v1::Hello>(absl::StrCat("protocol_version: 2 ", hello,
                                      " devices { name: 'cpu' kind: 'cpu' architecture: 'x86_64' ",
                                      cpu, "}")),
        runner));
    return runner;
  }

  v1::BlobRef Artifact(const std::string& requirement = "", const std::string& rest = "") {
    const auto manifest = Parse<v1::Manifest>(absl::StrCat(
        "format_version: 2 devices { requirement { kind: 'cpu' ", requirement, "} } ", rest));
    return ToProto(blobs_.Write(manifest.SerializeAsString()).value());
  }

  absl::StatusOr<std::string> Submit(const std::string& spec, const std::string& key = "",
                                     const std::string& submitter = "") {
    v1::SubmitRequest request;
    *request.mutable_spec() = Parse<v1::JobSpec>(spec);
    request.set_idempotency_key(key);
    absl::StatusOr<std::string> receipt;
    scheduler_->Submit(request, {submitter},
                       [&](absl::StatusOr<std::string> id) { receipt = std::move(id); });
    journal_->Flush();
    return receipt;
  }

  static std::string RunSpec(const v1::BlobRef& artifact) {
    return absl::StrCat("kind: JOB_KIND_RUN artifact { digest: '", artifact.digest(),
                        "' size: ", artifact.size(), " } ");
  }

  static std::string SourceSpec(const std::string& kind, const std::string& compile = "") {
    return absl::StrCat("kind: JOB_KIND_", kind, " compile { source { module {} } ", compile, "} ");
  }

  std::string Run(const std::string& rest = "") {
    return Submit(RunSpec(Artifact()) + rest).value();
  }

  CompileOrder TakeOrder() {
    CompileOrder order = std::move(orders_.at(0));
    orders_.pop_front();
    order.started();
    return order;
  }

  // Answers the next order, and returns its spec.
  v1::CompileSpec FinishCompile(const v1::BlobRef& artifact) {
    const CompileOrder order = TakeOrder();
    v1::JobResult result;
    v1::CompileResult& compile = *result.mutable_compile();
    *compile.mutable_artifact() = artifact;
    *compile.mutable_targets() = order.work.compile().targets();
    compile.set_kernels(2);
    compile.set_kernels_compiled(2);
    order.finished(result);
    return order.work.compile();
  }

  // Ends the runner's latest task.
  void Answer(const FakeRunner& runner, const absl::Status& status = absl::OkStatus()) {
    v1::RunnerMessage message;
    message.mutable_outcome()->set_lease(runner.lease());
    message.mutable_outcome()->mutable_execution();
    if (!status.ok()) *message.mutable_outcome()->mutable_error() = ToProto(status);
    scheduler_->Receive(runner, message);
  }

  void Answer(const FakeRunner& runner, const std::string& outcome) {
    auto message = Parse<v1::RunnerMessage>(absl::StrCat("outcome { ", outcome, " }"));
    message.mutable_outcome()->set_lease(runner.lease());
    scheduler_->Receive(runner, message);
  }

  // A check that has found a difference, and judged it.
  std::string FailedCheck(const std::string& rest = "") {
    const FakeRunner& runner = Attach();
    const std::string difference =
        "execution { check { outputs { verdict: VERDICT_DIFFERENCE } } }";
    std::string job = Submit(SourceSpec("CHECK") + rest).value();
    for (int i = 0; i < 2; ++i) FinishCompile(Artifact());
    Answer(runner, difference);
    FinishCompile(Artifact());
    Answer(runner, difference);
    return job;
  }

  v1::Job Get(const std::string& id) {
    journal_->Flush();
    return store_->Get(id).value();
  }

  std::string NotesOf(const std::string& id) {
    journal_->Flush();
    const EventPage page = journal_->store().Events(id, 0, 100).value();
    std::string notes;
    for (const v1::JobEvent& event : page.events) notes += event.note();
    return notes;
  }

  ScratchFolder folder_;
  const BlobFolder blobs_ = BlobFolder::Open(folder_.PathOf("blobs")).value();
  const std::unique_ptr<BlobStore> blob_store_ =
      BlobStore::Open(DataFolder::Open(folder_.path()).value(), nullptr, {}).value();
  absl::Duration skipped_;
  std::deque<CompileOrder> orders_;
  std::deque<WorkflowOrder> workflows_;
  std::function<std::string()> read_revision_ = [] { return ""; };
  std::deque<FakeRunner> runners_;
  std::unique_ptr<JobStore> store_;
  std::unique_ptr<Journal> journal_;
  std::unique_ptr<Scheduler> scheduler_;
};

TEST_F(SchedulerTest, ResolvesABareTargetFromTheRunnerThatMatches) {
  Attach("name: 'other'");
  const std::string job = Submit(SourceSpec("RUN") + "runner { name: 'a' }").value();
  EXPECT_THAT(orders_, IsEmpty());

  const FakeRunner& runner = Attach("name: 'a'", "l1_cache_bytes: 12345");
  EXPECT_THAT(FinishCompile(Artifact()).targets().targets(0), HasSubstr("12345"));
  EXPECT_EQ(Get(job).state(), v1::JOB_STATE_RUNNING);
  Answer(runner);
  EXPECT_EQ(Get(job).result().execution().runner(), "a");
  EXPECT_EQ(Get(job).result().compile().kernels(), 2);
}

TEST_F(SchedulerTest, CompilesWithNoRunnerAndSaysForWhat) {
  const std::string job = Submit(SourceSpec("COMPILE")).value();
  EXPECT_THAT(FinishCompile(Artifact()).targets().targets(0), HasSubstr("x86-64-v3"));
  EXPECT_EQ(Get(job).state(), v1::JOB_STATE_DONE);
  EXPECT_THAT(NotesOf(job), HasSubstr("means x86-64-v3"));
}

constexpr char kWithAnA100[] = R"(name: 'a' devices {
  name: 'cuda:0' kind: 'cuda' architecture: 'sm_80' features: ['sm_75', 'sm_80', 'hardware', 'x86_64'] })";

std::string GpuCode(const std::string& architecture) {
  return absl::StrCat("devices { requirement { kind: 'cuda' features: '", architecture, "' } }");
}

TEST_F(SchedulerTest, ResolvesABareCudaFromAGpuOrSaysThatThereIsNone) {
  const std::string spec = SourceSpec("COMPILE", "targets { targets: 'cuda' } no_cache: true");
  const std::string alone = Submit(spec).value();
  EXPECT_THAT(FinishCompile(Artifact()).targets().targets(0), HasSubstr("sm_80"));
  EXPECT_THAT(NotesOf(alone), HasSubstr("cuda means sm_80"));

  Attach(
      "name: 'a' devices { name: 'cuda:0' kind: 'cuda' architecture: 'sm_89' features: 'hardware' "
      "}");
  const std::string matched = Submit(spec).value();
  EXPECT_THAT(FinishCompile(Artifact()).targets().targets(0), HasSubstr("sm_89"));
  EXPECT_THAT(NotesOf(matched), IsEmpty());
}

TEST_F(SchedulerTest, GivesAGpuOnlyTheCodeThatItCanRun) {
  const FakeRunner& runner = Attach(kWithAnA100);
  const std::string newer = Submit(RunSpec(Artifact("", GpuCode("sm_90")))).value();
  EXPECT_THAT(Get(newer).waiting(), HasSubstr("needs sm_90, and its cuda:0 is sm_80"));
  EXPECT_THAT(runner.assignments, IsEmpty());

  ASSERT_THAT(Submit(RunSpec(Artifact("", GpuCode("sm_75")))), IsOk());
  ASSERT_THAT(runner.assignments, SizeIs(1));
  EXPECT_EQ(runner.assignments[0].device(), "cuda:0");
}

TEST_F(SchedulerTest, KeepsEachOfARunnersGpusBusy) {
  const FakeRunner& runner = Attach(absl::StrCat(
      kWithAnA100, " devices { name: 'cuda:1' kind: 'cuda' features: ['sm_80', 'hardware'] }"));
  for (int i = 0; i < 3; ++i) ASSERT_THAT(Submit(RunSpec(Artifact("", GpuCode("sm_80")))), IsOk());
  ASSERT_THAT(runner.assignments, SizeIs(2));
  EXPECT_EQ(runner.assignments[1].device(), "cuda:1");
}

TEST_F(SchedulerTest, CachesAnArtifactWhileItsBlobsLast) {
  const BlobId weights = blobs_.Write("weights").value();
  const v1::BlobRef artifact = Artifact("", absl::StrCat("program { constants { blob { digest: '",
                                                         weights.digest, "' size: 7 } } }"));
  ASSERT_THAT(Submit(SourceSpec("COMPILE")), IsOk());
  FinishCompile(artifact);

  const v1::CompileResult hit = Get(Submit(SourceSpec("COMPILE")).value()).result().compile();
  EXPECT_EQ(hit.artifact().digest(), artifact.digest());
  EXPECT_EQ(hit.kernels_compiled(), 0);
  EXPECT_THAT(orders_, IsEmpty());

  ASSERT_THAT(Submit(SourceSpec("COMPILE", "no_cache: true")), IsOk());
  EXPECT_THAT(orders_, SizeIs(1));
  std::filesystem::remove(blobs_.PathOf(weights.digest));
  ASSERT_THAT(Submit(SourceSpec("COMPILE")), IsOk());
  EXPECT_THAT(orders_, SizeIs(2));
}

TEST_F(SchedulerTest, CachesEachPlacementAndEachMetaTableApart) {
  for (const std::string compile :
       {"source { text {} }", "source { text {} } placement { automatic: true }",
        "source { text {} } placement { pins { pattern: '*' device: 'cpu:1' } }",
        "source { text {} } targets { default_device: 'cpu:1' }",
        "source { text { meta { virtual_devices {} } } }",
        "source { text { meta { virtual_devices { id: 0 } } } }"}) {
    ASSERT_THAT(Submit("kind: JOB_KIND_COMPILE compile {" + compile + "}"), IsOk());
    ASSERT_THAT(orders_, SizeIs(1)) << compile;
    FinishCompile(Artifact());
  }
}

TEST_F(SchedulerTest, PlansAndDiffsWithNoRunner) {
  const std::string plan = Submit(SourceSpec("PLAN") + "plan { explain: true }").value();
  TakeOrder().finished(absl::AbortedError("signal 11"));
  const CompileOrder again = TakeOrder();
  EXPECT_TRUE(again.work.plan().explain());
  again.finished(Parse<v1::JobResult>("plan { copies: 3 }"));
  EXPECT_EQ(Get(plan).result().plan().copies(), 3);

  const std::string diff =
      Submit(SourceSpec("DIFF") + "against { source { text { text: 'b' } } }").value();
  const CompileOrder order = TakeOrder();
  EXPECT_EQ(order.work.against().source().text().text(), "b");
  order.finished(Parse<v1::JobResult>("diff { equal: true }"));
  EXPECT_TRUE(Get(diff).result().diff().equal());
  EXPECT_THAT(NotesOf(diff), IsEmpty());
}

TEST_F(SchedulerTest, TriesATargetForAnAcceleratorBeforeItWaitsForARunner) {
  const std::string spec = SourceSpec("RUN", "targets { targets: ['llvm', 'metal'] }");
  const std::string refused = Submit(spec).value();
  TakeOrder().finished(absl::UnimplementedError("no code generator"));
  EXPECT_EQ(Get(refused).error().message(), "no code generator");

  const std::string on_the_cpu = Submit(spec).value();
  FinishCompile(Artifact());
  EXPECT_THAT(Get(on_the_cpu).waiting(), HasSubstr("no runner is attached"));
  Attach("name: 'a'", "l1_cache_bytes: 12345");
  EXPECT_THAT(FinishCompile(Artifact()).targets().host(), HasSubstr("12345"));
  EXPECT_EQ(Get(on_the_cpu).state(), v1::JOB_STATE_RUNNING);
}

TEST_F(SchedulerTest, GivesAllOfAnArtifactsCpusToOneProcessor) {
  const FakeRunner& runner = Attach("name: 'a'", "features: 'avx2'");
  const auto run_with_second_cpu = [&](const std::string& feature) {
    const std::string second = "devices { requirement { kind: 'cpu' features: '" + feature + "'} }";
    return Submit(RunSpec(Artifact("", second))).value();
  };
  EXPECT_THAT(Get(run_with_second_cpu("avx512f")).waiting(), HasSubstr("needs avx512f"));
  run_with_second_cpu("avx2");
  EXPECT_THAT(runner.assignments, SizeIs(1));
}

TEST_F(SchedulerTest, BindsTheTypesOfInputsAndTheValuesOfSmallIntegers) {
  const std::string inputs = absl::StrCat(
      "inputs { name: 'x' tensor { type { dtype: 'float16' shape: 1 } data: 'ab' } }",
      "inputs { tensor { type { dtype: 'int8' shape: 2 } data: 'cd' } }",
      "inputs { tensor { type { dtype: 'int8' shape: 65 } data: '", std::string(65, 'e'), "' } }");
  ASSERT_THAT(Submit(SourceSpec("COMPILE", "inputs { name: 'x' type { shape: 1 } }") + inputs),
              IsOk());
  const v1::CompileSpec spec = TakeOrder().work.compile();
  ASSERT_EQ(spec.inputs_size(), 3);
  EXPECT_EQ(spec.inputs(0).type().dtype(), "float16");
  EXPECT_FALSE(spec.inputs(0).has_data());
  EXPECT_EQ(spec.inputs(1).data(), "cd");
  EXPECT_FALSE(spec.inputs(2).has_data());

  EXPECT_THAT(Submit(SourceSpec("COMPILE", "inputs { name: 'x' type { shape: 5 } }") + inputs),
              IsInputFaultWith("has the shape [1], but its shape is also stated as [5]"));
}

TEST_F(SchedulerTest, CompilesTheReferenceForACheckWithNothingExpected) {
  const FakeRunner& runner = Attach();
  ASSERT_THAT(Submit(SourceSpec("CHECK")), IsOk());
  const v1::BlobRef reference = Artifact("", "reference: true");
  EXPECT_FALSE(FinishCompile(Artifact()).reference());
  EXPECT_TRUE(FinishCompile(reference).reference());
  ASSERT_THAT(runner.assignments, SizeIs(1));
  EXPECT_EQ(runner.assignments[0].task().artifact().digest(), Artifact().digest());
  EXPECT_EQ(runner.assignments[0].task().reference().digest(), reference.digest());
}

TEST_F(SchedulerTest, ReportsAFaultOfTheFarmWhileItJudgesAMismatch) {
  const FakeRunner& runner = Attach();
  const auto end_after = [&](const absl::Status& error) {
    const std::string job = Submit(SourceSpec("CHECK", "no_cache: true")).value();
    for (int i = 0; i < 2; ++i) FinishCompile(Artifact());
    Answer(runner, "execution { check { passed: false } }");
    TakeOrder().finished(error);
    return Get(job);
  };
  EXPECT_TRUE(end_after(Unsupported("no such operator")).differs());
  EXPECT_THAT(end_after(absl::DeadlineExceededError("too slow")).error().message(),
              HasSubstr("cannot judge the check's mismatch"));
}

TEST_F(SchedulerTest, GoesOnFromAFailedCheckToItsWorkflowAndDoesSoAgainAfterARestart) {
  const std::string job = FailedCheck();
  ASSERT_THAT(workflows_, SizeIs(1));
  Restart();
  EXPECT_THAT(orders_, IsEmpty());
  ASSERT_THAT(workflows_, SizeIs(1));
  const WorkflowOrder order = workflows_[0];
  EXPECT_EQ(order.result.execution().check().outputs_size(), 1);
  EXPECT_EQ(Get(job).state(), v1::JOB_STATE_RUNNING);
  order.finished(Parse<v1::JobResult>("first_divergence { kernel: 'k' }"));
  EXPECT_EQ(Get(job).result().first_divergence().kernel(), "k");
  EXPECT_THAT(workflows_, IsEmpty());
}

TEST_F(SchedulerTest, KeepsAComparisonWhoseSearchPassesTheTimeout) {
  const std::string job = FailedCheck("timeout_ms: 3600000");
  workflows_.at(0).progressed(Parse<v1::Progress>("stage: 'shrinking'"));
  Skip(absl::Hours(2));
  EXPECT_TRUE(Get(job).differs());
  EXPECT_EQ(Get(job).result().no_divergence(),
            "the job passed its timeout of 1h while searching (shrinking)");
  EXPECT_THAT(workflows_, IsEmpty());
}

TEST_F(SchedulerTest, TakesAChildIntoAFullQueueAndListsItOnlyUnderItsParent) {
  const std::string parent = Submit(SourceSpec("TUNE")).value();
  for (int i = 1; i < kMaxJobs; ++i) Run();
  const std::string child =
      workflows_.at(0)
          .submit_child(Parse<v1::SubmitRequest>("spec {" + SourceSpec("PLAN") + "}"))
          .value();
  const auto list = [&](const std::string& request) {
    return store_->List(Parse<v1::ListRequest>("limit: 100 " + request), std::nullopt).value();
  };
  EXPECT_THAT(list(""), SizeIs(kMaxJobs));
  EXPECT_EQ(list("parent: '" + parent + "'").at(0).id(), child);

  ASSERT_THAT(scheduler_->Cancel(parent), IsOk());
  EXPECT_EQ(Get(child).state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(SchedulerTest, CancelsAChildWhoseParentEndedJustBeforeARestart) {
  ASSERT_THAT(Submit(SourceSpec("TUNE") + "timeout_ms: 3600000"), IsOk());
  const auto request = Parse<v1::SubmitRequest>("spec {" + SourceSpec("PLAN") + "}");
  const std::string child = workflows_.at(0).submit_child(request).value();
  Skip(absl::Hours(2));
  Restart();
  EXPECT_EQ(Get(child).state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(SchedulerTest, DoesNotHoldItsLockWhileItLooksForACompile) {
  read_revision_ = [&] {
    EXPECT_EQ(scheduler_->Count().accepted, 1);
    scheduler_->Forget(store_->Unfinished(1, std::nullopt).value().oldest.at(0).id());
    return "";
  };
  ASSERT_THAT(Submit(SourceSpec("COMPILE")), IsOk());
  EXPECT_THAT(orders_, IsEmpty());  // That of a job which has gone meanwhile is taken back.
}

TEST_F(SchedulerTest, GivesADeviceOneJobAtATimeOldestFirst) {
  const FakeRunner& runner = Attach();
  const std::vector<std::string> jobs = {Run(), Run(), Run()};
  EXPECT_THAT(Get(jobs[2]).waiting(), HasSubstr("busy"));
  for (size_t i = 0; i < jobs.size(); ++i) {
    ASSERT_THAT(runner.assignments, SizeIs(i + 1));
    EXPECT_EQ(runner.assignments[i].job(), jobs[i]);
    Answer(runner);
  }
  EXPECT_EQ(Get(jobs[2]).state(), v1::JOB_STATE_DONE);
}

TEST_F(SchedulerTest, ServesAHigherPriorityFirst) {
  const std::vector<std::string> jobs = {Run("priority: -1"), Run(), Run("priority: 5"), Run()};
  const FakeRunner& runner = Attach();
  for (const int expected : {2, 1, 3, 0}) {
    EXPECT_EQ(runner.assignments.back().job(), jobs[expected]);
    Answer(runner);
  }
}

TEST_F(SchedulerTest, GivesSubmittersEqualTime) {
  for (const char* submitter : {"slow", "quick"}) {
    for (int i = 0; i < 8; ++i) ASSERT_THAT(Submit(RunSpec(Artifact()), "", submitter), IsOk());
  }
  const FakeRunner& runner = Attach();
  std::string turns;
  for (int i = 0; i < 8; ++i) {
    turns += Get(runner.assignments.back().job()).submitter()[0];
    Skip(absl::Minutes(turns.back() == 's' ? 29 : 10));
    Answer(runner);
  }
  EXPECT_EQ(turns, "sqqqsqqq");
}

TEST_F(SchedulerTest, DoesEqualCompilesOnceWhileAnyOfTheirJobsLasts) {
  Restart(/*shares_compiles=*/true);
  std::vector<std::string> jobs(3);
  for (std::string& job : jobs) job = Submit(SourceSpec("COMPILE")).value();
  ASSERT_THAT(scheduler_->Cancel(jobs[0]), IsOk());
  ASSERT_THAT(orders_, SizeIs(1));
  FinishCompile(Artifact());
  EXPECT_EQ(Get(jobs[1]).result().compile().kernels_compiled(), 2);
  EXPECT_EQ(Get(jobs[2]).result().compile().kernels(), 2);
  EXPECT_EQ(Get(jobs[2]).result().compile().kernels_compiled(), 0);

  ASSERT_THAT(scheduler_->Cancel(Submit(SourceSpec("PLAN")).value()), IsOk());
  EXPECT_THAT(orders_, IsEmpty());
}

TEST_F(SchedulerTest, RefusesANewJobButNotARepeatedOneWhenItsQueueIsFull) {
  const std::string first = Submit(RunSpec(Artifact()), "key").value();
  for (int i = 1; i < kMaxJobs; ++i) Run();
  EXPECT_THAT(Submit(RunSpec(Artifact())).status().message(),
              HasSubstr("queue is full, with 20 jobs"));
  EXPECT_EQ(Submit(RunSpec(Artifact()), "key").value(), first);
  ASSERT_THAT(scheduler_->Cancel(first), IsOk());
  EXPECT_NE(Submit(RunSpec(Artifact()), "key", "another").value(), first);
}

TEST_F(SchedulerTest, GivesAJobOnlyADeviceWithTheMemoryForIt) {
  Attach("name: 'a'", "memory_bytes: 1073741824");
  const std::string job = Submit(RunSpec(Artifact("", "prepared_bytes: 3221225472"))).value();
  EXPECT_THAT(Get(job).waiting(),
              HasSubstr("needs at least 3072 MiB of memory, and its cpu has 1024"));
  EXPECT_THAT(Attach("name: 'b'", "memory_bytes: 4294967296").assignments, SizeIs(1));
}

TEST_F(SchedulerTest, RestsARunnerThatTakesNoWorkAndSaysWhy) {
  const std::string job = Run("detached: true");
  Attach();
  Skip(kPastTheLease);
  const FakeRunner& again = Attach();
  EXPECT_THAT(scheduler_->ListRunners().runners(0).unhealthy(), HasSubstr("did not renew a lease"));
  EXPECT_THAT(Get(job).waiting(), HasSubstr("a: it is unhealthy: it did not renew"));
  EXPECT_THAT(again.assignments, IsEmpty());
  Skip(2 * kLease);
  EXPECT_THAT(again.assignments, SizeIs(1));
}

TEST_F(SchedulerTest, RestsARunnerThatFailsTaskAfterTask) {
  const FakeRunner& runner = Attach();
  Run();
  const std::string second = Run();
  for (int i = 0; i < 5; ++i) Answer(runner, absl::UnavailableError("no disk"));
  EXPECT_THAT(Get(second).waiting(), HasSubstr("failed 5 tasks in a row, the last with: no disk"));
}

constexpr char kFullDisk[] = "error { code: 14 message: 'No space left' } blames_runner: true";

TEST_F(SchedulerTest, MovesAJobPastAnyNumberOfRunnersThatBlameThemselves) {
  for (const char* name : {"a", "b", "c", "d"}) Attach(absl::StrCat("name: '", name, "'"));
  const FakeRunner& healthy = Attach("name: 'healthy'");
  const std::string job = Run();
  for (int i = 0; i < 4; ++i) Answer(runners_[i], kFullDisk);
  Answer(healthy);
  EXPECT_EQ(Get(job).result().execution().runner(), "healthy");
  Skip(absl::Seconds(1));
  EXPECT_EQ(scheduler_->ListRunners().runners(0).unhealthy(), "No space left");
}

TEST_F(SchedulerTest, KeepsAJobForAHealthyRunnerThatIsBusy) {
  const FakeRunner& healthy = Attach("name: 'healthy'");
  Run();
  const FakeRunner& full = Attach("name: 'full'");
  const std::string job = Run();
  const auto heartbeat =
      Parse<v1::RunnerMessage>(absl::StrCat("heartbeat { leases: ", healthy.lease(), " }"));
  for (int turn = 0; turn < 5; ++turn) {
    Answer(full, kFullDisk);
    for (int step = 0; step < 3; ++step) {
      scheduler_->Receive(healthy, heartbeat);
      Skip(kLease * 0.7);
    }
  }
  EXPECT_THAT(full.assignments, SizeIs(6));
  Answer(full, kFullDisk);
  Answer(healthy);
  Answer(healthy);
  EXPECT_EQ(Get(job).result().execution().runner(), "healthy");
}

TEST_F(SchedulerTest, TriesARunnerThatBlamedItselfWhenNoOtherMatches) {
  const FakeRunner& runner = Attach();
  const std::string too_large = Run();
  for (int i = 0; i < 4; ++i) {
    Answer(runner, kFullDisk);
    Skip(absl::Seconds(1));
  }
  EXPECT_THAT(Get(too_large).error().message(), HasSubstr("3 attempts: runner a: No space left"));
  const std::string small = Run();
  Skip(absl::Seconds(1));
  Answer(runner);
  EXPECT_EQ(Get(small).state(), v1::JOB_STATE_DONE);
}

TEST_F(SchedulerTest, GivesOtherJobsTheDeviceOfABenchmarkThatCannotStart) {
  const FakeRunner& runner = Attach();
  const std::string bench =
      Submit(absl::StrReplaceAll(RunSpec(Artifact()), {{"RUN", "BENCH"}})).value();
  const std::string run = Run();
  Answer(runner, "deferral: 'other work is using its cpu'");
  EXPECT_THAT(Get(bench).waiting(), HasSubstr("on a other work is using its cpu"));
  EXPECT_EQ(Get(run).state(), v1::JOB_STATE_RUNNING);
  Answer(runner);
  // It is no attempt, however often it happens.
  for (int i = 0; i < 5; ++i) {
    Skip(absl::Seconds(2));
    ASSERT_EQ(Get(bench).state(), v1::JOB_STATE_RUNNING);
    Answer(runner, "deferral: 'other work is using its cpu'");
  }
}

TEST_F(SchedulerTest, GivesADrainingRunnerNothingNewAndCountsNoAttempt) {
  const std::string job = Run();
  for (int i = 0; i < 5; ++i) {
    const FakeRunner& runner = Attach();
    scheduler_->Receive(runner, Parse<v1::RunnerMessage>("drain {}"));
    EXPECT_THAT(Get(Run()).waiting(), HasSubstr("shutting down"));
    scheduler_->Detach(runner);
  }
  Answer(Attach());
  EXPECT_EQ(Get(job).state(), v1::JOB_STATE_DONE);
}

TEST_F(SchedulerTest, PassesWaitingJobsToAServerWithFreeDevices) {
  const auto peer = [](const std::string& more) {
    return std::vector{
        Peer{"b", Parse<v1::ListRunnersResponse>("runners { devices { name: 'cpu' kind: 'cpu' }" +
                                                 more + "}")}};
  };
  const auto queued = [&] { return scheduler_->Count().jobs[v1::JOB_STATE_QUEUED]; };
  const FakeRunner& runner = Attach();
  for (int i = 0; i < 9; ++i) Run();
  scheduler_->ShareWith(peer("busy_devices: 'cpu'"));
  EXPECT_EQ(queued(), 8);
  scheduler_->ShareWith(peer(""));
  EXPECT_EQ(queued(), 4);
  scheduler_->Detach(runner);
  scheduler_->ShareWith(peer("busy_devices: 'cpu'"));
  EXPECT_EQ(queued(), 0);
}

TEST_F(SchedulerTest, NamesBothSidesOfEachMismatch) {
  Attach("name: 'a' labels { key: 'pool' value: 'day' }", "features: 'avx2'");
  const auto reason = [&](const std::string& requirement, const std::string& rest = "") {
    return Get(Submit(RunSpec(Artifact(requirement)) + rest).value()).waiting();
  };
  EXPECT_THAT(reason("features: ['avx2', 'avx512f']"),
              HasSubstr("a: the job needs avx512f, which its cpu lacks; that has avx2"));
  EXPECT_THAT(reason("architecture: 'aarch64'"), HasSubstr("needs aarch64, and its cpu is x86_64"));
  EXPECT_THAT(reason("", "runner { name: 'b' }"),
              HasSubstr("a: the job asks for the runner \"b\""));
  EXPECT_THAT(reason("", "runner { labels { key: 'pool' value: 'night' } }"),
              HasSubstr("pool=night, and it has pool=day"));
}

TEST_F(SchedulerTest, GivesUpOnAnUnmatchedJobUnlessItIsDetachedOrHasATimeout) {
  const std::string plain = Run();
  const std::string detached = Run("detached: true");
  const std::string timed = Run("timeout_ms: 18446744073709551615");
  Skip(kNoRunnerTimeout / 2);
  EXPECT_EQ(Get(plain).state(), v1::JOB_STATE_QUEUED);
  Skip(kNoRunnerTimeout);
  EXPECT_THAT(Get(plain).error().message(), HasSubstr("after 30h, no runner is attached"));
  EXPECT_EQ(Get(detached).state(), v1::JOB_STATE_QUEUED);
  EXPECT_EQ(Get(timed).state(), v1::JOB_STATE_QUEUED);
}

TEST_F(SchedulerTest, KeepsAJobForAsLongAsHeartbeatsRenewItsLease) {
  const FakeRunner& first = Attach();
  const std::string job = Run();
  const std::string behind = Run("runner { name: 'a' }");
  const FakeRunner& second = Attach("name: 'b'");
  for (int beat = 0; beat < 10; ++beat) {
    Skip(kLease / 2);
    scheduler_->Receive(
        first, Parse<v1::RunnerMessage>(absl::StrCat("heartbeat { leases: ", first.lease(), "}")));
  }
  EXPECT_THAT(second.assignments, IsEmpty());
  EXPECT_THAT(Get(behind).waiting(), HasSubstr("busy"));

  Skip(kPastTheLease);
  EXPECT_THAT(first.closed.message(), HasSubstr("did not renew a lease"));
  EXPECT_THAT(Get(behind).waiting(), HasSubstr("no runner matches"));
  Answer(first);
  EXPECT_EQ(Get(job).state(), v1::JOB_STATE_RUNNING);
  Answer(second);
  EXPECT_EQ(Get(job).result().execution().runner(), "b");
}

TEST_F(SchedulerTest, RetriesFarmFaultsABoundedNumberOfTimes) {
  const std::string lost = Run();
  for (int attempt = 0; attempt < 3; ++attempt) scheduler_->Detach(Attach());
  EXPECT_EQ(Get(lost).error().message(), "gave up after 3 attempts: runner a disconnected");

  const std::string killer = Submit(SourceSpec("COMPILE")).value();
  for (int attempt = 0; attempt < 3; ++attempt)
    TakeOrder().finished(absl::AbortedError("signal 11"));
  EXPECT_THAT(orders_, IsEmpty());
  EXPECT_THAT(Get(killer).error().message(), HasSubstr("signal 11"));
}

TEST_F(SchedulerTest, NeverRetriesAnInputFault) {
  const FakeRunner& runner = Attach();
  const std::string job = Run();
  Answer(runner, absl::UnavailableError("hiccup"));
  Answer(runner, absl::OutOfRangeError("index 9"));
  EXPECT_THAT(runner.assignments, SizeIs(2));
  EXPECT_EQ(FromProto(Get(job).error()), absl::OutOfRangeError("index 9"));
}

TEST_F(SchedulerTest, FreesACancelledJobsDeviceOnlyWhenTheRunnerAnswers) {
  const FakeRunner& runner = Attach();
  const std::string cancelled = Run();
  const std::string next = Run();
  ASSERT_THAT(scheduler_->Cancel(cancelled), IsOk());
  EXPECT_EQ(runner.revoked, runner.lease());
  EXPECT_EQ(Get(next).state(), v1::JOB_STATE_QUEUED);
  Answer(runner);
  EXPECT_EQ(Get(cancelled).state(), v1::JOB_STATE_CANCELLED);
  EXPECT_EQ(Get(next).state(), v1::JOB_STATE_RUNNING);
}

TEST_F(SchedulerTest, NamesTheStageAndTheLimitOfATimeout) {
  const std::string job = Submit(SourceSpec("COMPILE") + "timeout_ms: 3600000").value();
  const CompileOrder order = TakeOrder();
  order.progressed(Parse<v1::Progress>("stage: 'fuse'"));
  Skip(absl::Hours(2));
  order.finished(absl::AbortedError("killed"));
  EXPECT_EQ(FromProto(Get(job).error()),
            absl::DeadlineExceededError("the job passed its timeout of 1h while compiling (fuse)"));
  EXPECT_THAT(orders_, IsEmpty());
}

TEST_F(SchedulerTest, TakesUpUnfinishedJobsWithTheTargetsThatTheyHad) {
  Attach("name: 'a'", "l1_cache_bytes: 12345");
  const std::string job = Submit(SourceSpec("RUN")).value();
  FinishCompile(Artifact());
  Restart();
  EXPECT_EQ(Get(job).state(), v1::JOB_STATE_QUEUED);
  Answer(Attach("name: 'b'"));
  EXPECT_THAT(Get(job).result().compile().targets().host(), HasSubstr("12345"));
}

TEST_F(SchedulerTest, MakesOneJobForOneIdempotencyKey) {
  const std::string job = Submit(SourceSpec("COMPILE"), "key").value();
  EXPECT_EQ(Submit(SourceSpec("COMPILE"), "key").value(), job);
  EXPECT_THAT(orders_, SizeIs(1));
  EXPECT_THAT(Submit(SourceSpec("RUN"), "key"), IsInputFaultWith("spec is different"));
}

TEST_F(SchedulerTest, RefusesMalformedJobs) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "kind must be"},
      {"kind: JOB_KIND_RUN", "no model"},
      {"kind: JOB_KIND_RUN compile {}", "no source"},
      {"kind: JOB_KIND_RUN artifact { digest: '../x' }", "not a SHA-256 digest"},
      {RunSpec(ToProto(blobs_.Write("<html>").value())), "not a tenon.v1.Manifest"},
      {RunSpec(Artifact("", "devices { requirement { kind: 'metal' } }")), "needs 2 devices"},
      {absl::StrReplaceAll(RunSpec(Artifact()), {{"RUN", "PLAN"}}), "already compiled"},
      {SourceSpec("DIFF"), "the second model: the job's CompileSpec has no source"},
      {"kind: JOB_KIND_PLAN compile { source { text { meta { constants { type { dtype: 'int32' } "
       "data: 'a' } } } } }",
       "meta[relay.Constant][0]: a tensor of type int32[] needs 4 bytes"},
      {SourceSpec("RUN", "targets { targets: 'abacus' }"), "abacus"},
      {SourceSpec("RUN") + "inputs { name: 'x' tensor { type { dtype: 'int32' } data: 'a' } }",
       "input \"x\": a tensor of type int32[] needs 4 bytes"},
      {SourceSpec("CHECK") + "check { rtol: nan }", "tolerance"},
      {SourceSpec("RUN") + "tags { key: '" + std::string(3000, 'k') + "' }", "the limit is"},
  };
  for (const auto& [spec, message] : cases) EXPECT_THAT(Submit(spec), IsInputFaultWith(message));

  const std::string absent = Digest("absent");
  const std::string constant = "program { constants { blob { digest: '" + absent + "' } } }";
  EXPECT_THAT(Submit(RunSpec(Artifact("", constant))).status().message(),
              AllOf(HasSubstr(absent), HasSubstr("upload it first")));
  for (const std::string& text :
       {"blob { digest: '" + absent + "' }",
        "meta { constants { type { dtype: 'int8' } blob { size: 1 digest: '" + absent +
            "' } } }"}) {
    EXPECT_THAT(
        Submit("kind: JOB_KIND_PLAN compile { source { text {" + text + "} } }").status().message(),
        HasSubstr("upload it first"));
  }
  EXPECT_THAT(scheduler_->Count().jobs, IsEmpty());
}

TEST_F(SchedulerTest, RefusesARunnerOfAnotherProtocolVersion) {
  FakeRunner runner;
  EXPECT_THAT(scheduler_->Attach(Parse<v1::Hello>("protocol_version: 7"), runner).message(),
              HasSubstr("version 7, and the server version 2"));
}

}  // namespace
}  // namespace tenon
