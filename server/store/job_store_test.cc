// They run on the database that TENON_TEST_DATABASE names, which they empty, or else on SQLite.

#include "server/store/job_store.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "base/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/store/job_view.h"
#include "server/store/journal.h"
#include "server/store/postgres.h"
#include "server/store/sqlite.h"
#include "server/store/sqlite_connection.h"

namespace tenon {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Kind = JobChange::Kind;
using Tags = std::map<std::string, std::string>;

constexpr absl::Time kNow = absl::FromUnixSeconds(1000);

std::vector<std::string> Ids(const absl::StatusOr<std::vector<v1::Job>>& jobs) {
  std::vector<std::string> ids;
  for (const v1::Job& job : jobs.value()) ids.push_back(job.id());
  return ids;
}

std::vector<std::string> Claim(JobStore& store, absl::Time now = kNow) {
  const std::vector<ClaimedJob> claimed = store.Claim(now, 10).value();
  std::vector<std::string> ids(claimed.size());
  std::ranges::transform(claimed, ids.begin(),
                         [](const ClaimedJob& job) { return job.record.id(); });
  return ids;
}

absl::Status Apply(JobStore& store, const JobChange& change) {
  return store.Apply({&change, 1}).value()[0];
}

absl::Status Fail(JobStore& store, v1::Job job, Kind kind = Kind::kAppend) {
  job.set_finish_time_ms(1);
  v1::JobEvent event;
  event.mutable_error()->set_message("broken");
  return Apply(store, {kind, job, event});
}

class JobStoreTest : public testing::Test {
 protected:
  ~JobStoreTest() override {
    if (url_ != nullptr) CHECK_OK(sql_->Script("DROP SCHEMA public CASCADE; CREATE SCHEMA public"));
  }

  absl::StatusOr<Database> Open() const {
    return url_ != nullptr ? OpenPostgres(url_) : OpenSqlite(folder_.PathOf("jobs.db"));
  }

  std::unique_ptr<JobStore> OpenStore() {
    Database database = Open().value();
    sql_ = database.writer.get();
    return std::make_unique<JobStore>(std::move(database));
  }

  v1::Job Add(const std::string& id, int64_t time_ms = 1, const Tags& tags = {}) {
    JobChange change{Kind::kAdd};
    change.job.set_id(id);
    change.job.set_submit_time_ms(time_ms);
    change.job.mutable_tags()->insert(tags.begin(), tags.end());
    change.spec.set_seed(time_ms);
    EXPECT_THAT(Apply(*store_, change), IsOk());
    return change.job;
  }

  const char* const url_ = std::getenv("TENON_TEST_DATABASE");
  ScratchFolder folder_;
  Sql* sql_ = nullptr;  // The store's own.
  std::unique_ptr<JobStore> store_ = OpenStore();
};

TEST_F(JobStoreTest, NumbersEventsAndReadsThemFromAnyPoint) {
  const v1::Job job = Add("a");
  ASSERT_THAT(store_->Apply(std::vector<JobChange>(2, {Kind::kAppend, job})), IsOk());
  EXPECT_FALSE(store_->Events("a", 0, 10)->last);
  ASSERT_THAT(Fail(*store_, job), IsOk());

  const EventPage middle = store_->Events("a", 1, 2).value();
  ASSERT_EQ(middle.events.size(), 2);
  EXPECT_EQ(middle.events[0].number(), 2);
  EXPECT_FALSE(middle.last);
  EXPECT_TRUE(store_->Events("a", 2, 2)->last);

  const EventPage beyond = store_->Events("a", std::numeric_limits<int64_t>::max(), 2).value();
  EXPECT_THAT(beyond.events, IsEmpty());
  EXPECT_TRUE(beyond.last);
}

TEST_F(JobStoreTest, KeepsOneOutcomeForAJob) {
  const v1::Job job = Add("a");
  ASSERT_THAT(Fail(*store_, job), IsOk());
  EXPECT_TRUE(absl::IsFailedPrecondition(Fail(*store_, job)));
  EXPECT_TRUE(absl::IsFailedPrecondition(Fail(*store_, job, Kind::kSeize)));
  EXPECT_EQ(store_->Get("a")->error().message(), "broken");
  EXPECT_EQ(store_->Events("a", 0, 10)->events.size(), 2);
  EXPECT_EQ(store_->Get("b").status(), absl::NotFoundError("there is no job \"b\""));
}

TEST_F(JobStoreTest, GivesAKeyToOneJobHoweverOftenThatIsAdded) {
  JobChange change{.kind = Kind::kAdd, .key = "key"};
  change.job.set_id("a");
  ASSERT_THAT(Apply(*store_, change), IsOk());
  EXPECT_THAT(Apply(*store_, change), IsOk());
  change.job.set_id("b");
  EXPECT_TRUE(absl::IsAlreadyExists(Apply(*store_, change)));
  EXPECT_EQ(store_->FindByKey("key").value(), "a");
  EXPECT_EQ(store_->FindByKey("other").value(), std::nullopt);
  EXPECT_EQ(store_->Events("a", 0, 10)->events.size(), 1);
}

TEST_F(JobStoreTest, ListsByTagTimeAndPage) {
  const std::string odd("o'clock?\0", 9);
  Add("a", 10, {{"night", "1"}, {odd, ""}});
  Add("b", 20, {{"night", "2"}});
  Add("c", 30, {{"night", "1"}});
  const auto list = [&](const Tags& tags, int64_t since, const std::string& before, int limit) {
    v1::ListRequest request;
    request.mutable_tags()->insert(tags.begin(), tags.end());
    request.set_since_ms(since);
    request.set_before(before);
    request.set_limit(limit);
    return Ids(store_->List(request, {}));
  };
  EXPECT_THAT(list({}, 0, "", 2), ElementsAre("c", "b"));
  EXPECT_THAT(list({}, 0, "b", 2), ElementsAre("a"));
  EXPECT_THAT(list({}, 20, "", 9), ElementsAre("c", "b"));
  EXPECT_THAT(list({{"night", "1"}}, 0, "", 9), ElementsAre("c", "a"));
  EXPECT_THAT(list({{"night", "1"}, {odd, ""}}, 0, "", 9), ElementsAre("a"));
}

TEST_F(JobStoreTest, FindsJobsByNameAndThoseThatHaveNotEnded) {
  const auto add = [&](const char* id, const char* name, v1::JobKind kind) {
    JobChange change{Kind::kAdd};
    change.job.set_id(id);
    change.job.set_name(name);
    change.job.set_kind(kind);
    EXPECT_THAT(Apply(*store_, change), IsOk());
    return change.job;
  };
  ASSERT_THAT(Fail(*store_, add("a", "net", v1::JOB_KIND_BENCH)), IsOk());
  add("b", "net", v1::JOB_KIND_RUN);
  add("c", "other", v1::JOB_KIND_BENCH);
  add("d", "net", v1::JOB_KIND_BENCH);

  v1::ListRequest request;
  request.set_name("net");
  request.set_limit(10);
  EXPECT_THAT(Ids(store_->List(request, {})), ElementsAre("d", "b", "a"));
  EXPECT_THAT(Ids(store_->Benchmarks("net", 10, {})), ElementsAre("d", "a"));
  const Backlog backlog = store_->Unfinished(2, {}).value();
  EXPECT_EQ(backlog.count, 3);
  EXPECT_THAT(Ids(backlog.oldest), ElementsAre("b", "c"));
}

TEST_F(JobStoreTest, KeepsJobsForTheNextServer) {
  Add("a", 7);
  ASSERT_THAT(Fail(*store_, Add("b")), IsOk());
  Add("c");
  EXPECT_THAT(Claim(*store_), IsEmpty());

  store_.reset();
  store_ = OpenStore();
  EXPECT_THAT(Claim(*store_), ElementsAre("a", "c"));
  EXPECT_THAT(Claim(*store_), IsEmpty());
  EXPECT_EQ(store_->SpecOf("a")->seed(), 7);
}

TEST_F(JobStoreTest, ExpiresOnlyJobsThatHaveEnded) {
  Add("a");
  ASSERT_THAT(Fail(*store_, Add("b", 1, {{"k", "v"}})), IsOk());
  EXPECT_EQ(store_->Expire(absl::UnixEpoch(), 9).value(), 0);
  EXPECT_EQ(store_->Expire(kNow, 9).value(), 1);
  EXPECT_THAT(store_->Get("a"), IsOk());
  EXPECT_TRUE(absl::IsNotFound(store_->Get("b").status()));
}

TEST_F(JobStoreTest, RefusesANewerSchema) {
  ASSERT_THAT(sql_->Script(url_ != nullptr ? "UPDATE tenon_schema SET version = 99"
                                           : "PRAGMA user_version = 99"),
              IsOk());
  if (url_ == nullptr) store_.reset();
  EXPECT_THAT(Open().status().message(),
              AllOf(HasSubstr("has version 99"), HasSubstr("up to version")));
}

TEST_F(JobStoreTest, AJournalStoresAnEndOnceItCanAndSaysWhyItCannot) {
  struct Watcher : Journal::Watcher {
    void Wake() override { ++wakes; }
    void Abandon(const absl::Status& status) override { reason = status; }
    int wakes = 0;
    absl::Status reason;
  } early, late, latest;
  v1::Job job = Add("a");
  const v1::Job other = Add("b");
  Journal journal(*store_, /*patience=*/absl::ZeroDuration());
  journal.Watch(job.id(), early);
  journal.Record(job, {});
  journal.Flush();
  EXPECT_EQ(early.wakes, 1);

  // A connection of its own, since the journal's thread goes on trying.
  const std::unique_ptr<Sql> saboteur = url_ != nullptr
                                            ? std::move(Open()->writer)
                                            : ConnectToSqlite(folder_.PathOf("jobs.db")).value();
  const auto take_turn = [&] {
    journal.Offer(other, "");
    journal.Flush();
  };
  ASSERT_THAT(saboteur->Script("ALTER TABLE events RENAME TO hidden"), IsOk());
  v1::JobEvent last;
  last.mutable_result();
  journal.Record(job, last);
  journal.Flush();
  take_turn();
  journal.Watch(job.id(), late);
  EXPECT_THAT(early.reason.message(), HasSubstr("cannot store that yet"));
  EXPECT_EQ(late.reason, early.reason);

  ASSERT_THAT(saboteur->Script("ALTER TABLE hidden RENAME TO events"), IsOk());
  take_turn();
  journal.Watch(job.id(), latest);
  EXPECT_THAT(latest.reason, IsOk());
  EXPECT_TRUE(store_->Get("a")->has_result());
}

TEST_F(JobStoreTest, ShowsAGroupItsOwnJobsAlone) {
  for (const char* id : {"a1", "b1", "a2"}) {
    JobChange change{Kind::kAdd};
    change.job.set_id(id);
    change.job.set_group(std::string(1, id[0]));
    change.job.set_kind(v1::JOB_KIND_BENCH);
    ASSERT_THAT(Apply(*store_, change), IsOk());
  }
  const JobView view(*store_, "a");
  v1::ListRequest request;
  request.set_limit(10);
  EXPECT_THAT(Ids(view.List(request)), ElementsAre("a2", "a1"));
  EXPECT_THAT(Ids(view.Benchmarks("", 10)), ElementsAre("a2", "a1"));
  EXPECT_EQ(view.Unfinished(1)->count, 2);
  EXPECT_THAT(view.Get("a1"), IsOk());
  request.set_before("b1");
  for (const absl::Status& status : {view.Get("b1").status(), view.SpecOf("b1").status(),
                                     view.Events("b1", 0, 1).status(), view.List(request).status()})
    EXPECT_EQ(status, absl::NotFoundError("there is no job \"b1\""));
}

TEST_F(JobStoreTest, ShortensBulkyJobsAndExpiresDeliveredOnes) {
  for (const char* id : {"a", "b", "c", "live"}) {
    JobChange change{Kind::kAdd};
    change.job.set_id(id);
    change.spec.add_inputs()->mutable_tensor()->set_data(std::string(10'000, 'x'));
    ASSERT_THAT(Apply(*store_, change), IsOk());
    if (change.job.id() != "live") ASSERT_THAT(Fail(*store_, change.job), IsOk());
  }
  store_->NoteDelivery("b");
  ASSERT_THAT(store_->SaveDeliveries(), IsOk());
  const std::vector<BulkyJob> jobs = store_->BulkyJobs(0, 10).value();
  ASSERT_EQ(jobs.size(), 3);
  EXPECT_TRUE(!jobs[0].is_delivered && jobs[1].is_delivered);
  ASSERT_THAT(store_->Shorten({{{jobs[0].position, {}, store_->LastEvent("a").value()}}}), IsOk());
  EXPECT_EQ(store_->BulkBytes().value(), 2 * jobs[0].bytes);
  EXPECT_EQ(store_->Get("a")->error().message(), "broken");
  EXPECT_EQ(store_->ExpireDelivered(3, 10).value(), 0);
  EXPECT_EQ(store_->ExpireDelivered(0, 10).value(), 1);
  EXPECT_TRUE(absl::IsNotFound(store_->Get("b").status()));
}

TEST_F(JobStoreTest, WritesADeletedFileAgain) {
  if (url_ != nullptr) GTEST_SKIP() << "it has no file";
  int count = 0;
  for (const char* name : {"jobs.db", "jobs.db-wal", ""}) {
    Add(absl::StrCat(count++));
    std::filesystem::remove_all(folder_.PathOf(name));
    Add(absl::StrCat(count++));
    EXPECT_EQ(store_->Unfinished(1, {})->count, count);
    EXPECT_THAT(Open().status().message(), HasSubstr("another server is using it"));
  }
  store_.reset();
  store_ = OpenStore();
  EXPECT_EQ(store_->Unfinished(1, {})->count, count);
}

TEST(Sqlite, RefusesAFileThatIsInUseOrForeign) {
  const ScratchFolder folder;
  const Database first = OpenSqlite(folder.PathOf("jobs.db")).value();
  EXPECT_THAT(OpenSqlite(folder.PathOf("jobs.db")).status().message(),
              HasSubstr("another server is using it"));
  EXPECT_THAT(OpenSqlite(folder.Write("other", std::string(999, 'x'))).status().message(),
              HasSubstr("other: SQLite: file is not a database"));
}

class SharedStoreTest : public JobStoreTest {
 protected:
  void SetUp() override {
    if (url_ == nullptr) GTEST_SKIP() << "TENON_TEST_DATABASE is not set";
    other_ = std::make_unique<JobStore>(Open().value());
    ASSERT_THAT(store_->Announce(kNow, kNow + absl::Seconds(10), {}), IsOk());
  }

  std::unique_ptr<JobStore> other_;
};

TEST_F(SharedStoreTest, AJobPassesOnOnlyWhenItsHolderFallsSilent) {
  const v1::Job job = Add("a");
  EXPECT_THAT(Claim(*other_), IsEmpty());
  EXPECT_TRUE(absl::IsFailedPrecondition(Fail(*other_, job)));
  EXPECT_THAT(Claim(*other_, kNow + absl::Seconds(11)), ElementsAre("a"));
  EXPECT_TRUE(absl::IsFailedPrecondition(Fail(*store_, job)));
  EXPECT_THAT(Fail(*other_, job), IsOk());
}

TEST_F(SharedStoreTest, AServerHearsOfOffersAndSeizures) {
  ASSERT_FALSE(store_->AwaitNews(absl::ZeroDuration()).ok());
  const std::vector<Peer> peers = other_->Announce(kNow, kNow + absl::Seconds(10), {}).value();
  ASSERT_EQ(peers.size(), 1);
  JobChange change{.kind = Kind::kAdd, .heir = peers[0].id};
  change.job.set_id("a");
  ASSERT_THAT(Apply(*other_, change), IsOk());
  change.kind = Kind::kOffer;
  ASSERT_THAT(Apply(*other_, change), IsOk());
  EXPECT_TRUE(store_->AwaitNews(absl::Minutes(1))->has_offer);
  EXPECT_THAT(Claim(*store_), ElementsAre("a"));

  ASSERT_THAT(Fail(*other_, change.job, Kind::kSeize), IsOk());
  EXPECT_THAT(store_->AwaitNews(absl::Minutes(1))->seized, ElementsAre("a"));
}

TEST_F(SharedStoreTest, AJournalOutlastsABrokenConnection) {
  v1::Job job = Add("a");
  ASSERT_FALSE(sql_->Script("SELECT pg_terminate_backend(pg_backend_pid())").ok());
  Journal journal(*store_);
  journal.Record(job, {});
  journal.Flush();
  EXPECT_EQ(other_->Events("a", 0, 10)->events.size(), 2);
}

}  // namespace
}  // namespace tenon
