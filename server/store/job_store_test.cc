#include "server/store/job_store.h"

#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/store/journal.h"
#include "server/store/sqlite.h"
#include "server/store/sqlite_job_store.h"

namespace tenon {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

using Tags = std::map<std::string, std::string>;

std::vector<std::string> Ids(const absl::StatusOr<std::vector<v1::Job>>& jobs) {
  std::vector<std::string> ids;
  for (const v1::Job& job : jobs.value()) ids.push_back(job.id());
  return ids;
}

class JobStoreTest : public testing::Test {
 protected:
  v1::Job Add(const std::string& id, int64_t time_ms = 1, const Tags& tags = {}) {
    v1::Job job;
    job.set_id(id);
    job.set_submit_time_ms(time_ms);
    job.mutable_tags()->insert(tags.begin(), tags.end());
    v1::JobSpec spec;
    spec.set_seed(time_ms);
    EXPECT_THAT(store_->Add(job, spec, ""), IsOk());
    return job;
  }

  absl::Status Fail(v1::Job job) {
    job.set_finish_time_ms(1);
    v1::JobEvent event;
    event.mutable_error()->set_message("broken");
    return store_->Append(job, event);
  }

  ScratchFolder folder_;
  const std::string path_ = folder_.PathOf("jobs.db");
  std::unique_ptr<JobStore> store_ = OpenSqliteJobStore(path_).value();
};

TEST_F(JobStoreTest, NumbersEventsAndReadsThemFromAnyPoint) {
  const v1::Job job = Add("a");
  for (int i = 0; i < 3; ++i) ASSERT_THAT(store_->Append(job, {}), IsOk());
  EXPECT_FALSE(store_->Events("a", 0, 10)->last);
  ASSERT_THAT(Fail(job), IsOk());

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
  ASSERT_THAT(Fail(job), IsOk());
  EXPECT_EQ(Fail(job).code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_EQ(store_->Get("a")->error().message(), "broken");
  EXPECT_EQ(store_->Events("a", 0, 10)->events.size(), 1);
  EXPECT_EQ(store_->Get("b").status(), absl::NotFoundError("there is no job \"b\""));
}

TEST_F(JobStoreTest, GivesAKeyToOneJob) {
  v1::Job job;
  job.set_id("a");
  ASSERT_THAT(store_->Add(job, {}, "key"), IsOk());
  job.set_id("b");
  EXPECT_THAT(store_->Add(job, {}, "key"), Not(IsOk()));
  EXPECT_EQ(store_->FindByKey("key").value(), "a");
  EXPECT_EQ(store_->FindByKey("other").value(), std::nullopt);
  EXPECT_THAT(Ids(store_->Unfinished()), ElementsAre("a"));
}

TEST_F(JobStoreTest, ListsByTagTimeAndPage) {
  Add("a", 10, {{"night", "1"}, {"o'clock", ""}});
  Add("b", 20, {{"night", "2"}});
  Add("c", 30, {{"night", "1"}});
  const auto list = [&](const Tags& tags, int64_t since, const std::string& before, int limit) {
    v1::ListRequest request;
    request.mutable_tags()->insert(tags.begin(), tags.end());
    request.set_since_ms(since);
    request.set_before(before);
    request.set_limit(limit);
    return Ids(store_->List(request));
  };
  EXPECT_THAT(list({}, 0, "", 2), ElementsAre("c", "b"));
  EXPECT_THAT(list({}, 0, "b", 2), ElementsAre("a"));
  EXPECT_THAT(list({}, 20, "", 9), ElementsAre("c", "b"));
  EXPECT_THAT(list({{"night", "1"}}, 0, "", 9), ElementsAre("c", "a"));
  EXPECT_THAT(list({{"night", "1"}, {"o'clock", ""}}, 0, "", 9), ElementsAre("a"));
}

TEST_F(JobStoreTest, KeepsJobsForTheNextServer) {
  Add("a", 7);
  ASSERT_THAT(Fail(Add("b")), IsOk());
  Add("c");
  EXPECT_THAT(OpenSqliteJobStore(path_).status().message(),
              HasSubstr("another server is using it"));

  store_.reset();
  store_ = OpenSqliteJobStore(path_).value();
  EXPECT_THAT(Ids(store_->Unfinished()), ElementsAre("a", "c"));
  EXPECT_EQ(store_->SpecOf("a")->seed(), 7);
}

TEST_F(JobStoreTest, RefusesANewerSchemaAndAForeignFile) {
  store_.reset();
  ASSERT_THAT(Sqlite::Open(path_)->Script("PRAGMA user_version = 99"), IsOk());
  EXPECT_THAT(OpenSqliteJobStore(path_).status().message(),
              AllOf(HasSubstr("has version 99"), HasSubstr("up to version 1")));
  EXPECT_THAT(OpenSqliteJobStore(folder_.Write("other", std::string(999, 'x'))).status().message(),
              HasSubstr("other: SQLite: file is not a database"));
}

TEST_F(JobStoreTest, AJournalAbandonsThoseWhoWatchAJobWhoseEndIsLost) {
  struct Watcher : Journal::Watcher {
    void Wake() override { ++wakes; }
    void Abandon(const absl::Status& status) override { reason = status; }
    int wakes = 0;
    absl::Status reason;
  } early, late;
  Journal journal(std::move(store_));
  v1::Job job = journal.Accept({}).value();
  journal.Watch(job.id(), early);
  journal.Record(job, {});
  EXPECT_EQ(early.wakes, 1);

  ASSERT_THAT(Sqlite::Open(path_)->Script("DROP TABLE events"), IsOk());
  v1::JobEvent last;
  last.mutable_result();
  journal.Record(job, last);
  journal.Watch(job.id(), late);
  EXPECT_THAT(early.reason.message(), HasSubstr("cannot store an event"));
  EXPECT_EQ(late.reason, early.reason);
}

}  // namespace
}  // namespace tenon
