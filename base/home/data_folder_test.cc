#include "base/home/data_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "absl/time/clock.h"
#include "base/blobs/blob_links.h"
#include "base/home/scratch.h"
#include "base/testing/testing.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr StoreLimit kNoRoom{.bytes = 0, .grace = absl::Minutes(1)};

std::string Dated(std::string path, absl::Duration from_now) {
  const timespec time = absl::ToTimespec(absl::Now() + from_now);
  const timespec times[] = {time, time};
  CHECK_EQ(utimensat(AT_FDCWD, path.c_str(), times, 0), 0);
  return path;
}

std::string Old(std::string path) { return Dated(std::move(path), -absl::Hours(1000)); }

bool IsPrivate(const std::string& path) {
  return (fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) ==
         fs::perms::none;
}

TEST(DataFolder, EvictsNothingThatTenonDidNotMake) {
  const ScratchFolder folder;
  umask(S_IWGRP | S_IWOTH);
  std::vector<std::string> foreign;
  for (const std::string& name :
       {std::string("blobs/.gitignore"), std::string("blobs/.pending-review"),
        std::string("kernels/matmul.cu"), std::string("artifacts/report.pdf"),
        "blobs/" + Digest("x"), "groups/staff/blobs/" + Digest("x")})
    foreign.push_back(Old(folder.Write(name, "x")));
  const DataFolder data = DataFolder::Open(folder.path()).value();
  foreign.push_back(Old(folder.Write("blobs/" + Digest("later"), "later")));
  umask(S_IRWXG | S_IRWXO);  // As in a daemon.
  const BlobFolder blobs = data.BlobsOf("").value();
  const std::string own = Old(blobs.PathOf(blobs.Write("own")->digest));
  const std::string unfinished = Old(folder.Write("blobs/.pending-0123456789abcdef", "x"));

  EXPECT_EQ(DataFolder::Open(folder.path())->Evict(kNoRoom), 0);
  EXPECT_FALSE(fs::exists(own));
  EXPECT_FALSE(fs::exists(unfinished));
  for (const std::string& path : foreign) EXPECT_TRUE(fs::exists(path)) << path;
}

TEST(DataFolder, TakesOverTheFilesOfAnEarlierReleaseAndClosesThemToOthers) {
  const ScratchFolder folder;
  umask(S_IWGRP | S_IWOTH);
  folder.Write("cpu.turnstile", "");
  const std::string jobs = folder.Write("jobs.db", "");
  const std::string blob = Old(folder.Write("blobs/" + Digest("x"), "x"));
  const DataFolder data = DataFolder::Open(folder.path()).value();
  for (const std::string& path : {jobs, blob, folder.PathOf("blobs")})
    EXPECT_TRUE(IsPrivate(path)) << path;
  data.Evict(kNoRoom);
  EXPECT_FALSE(fs::exists(blob));
}

TEST(DataFolder, CountsAndEvictsTheLinksOfABlobAsOne) {
  const ScratchFolder folder;
  const DataFolder data = DataFolder::Open(folder.path()).value();
  const BlobFolder pool = data.BlobsOf("").value();
  const BlobFolder own = data.BlobsOf("../a group").value();
  const BlobId id = pool.Write("seven b").value();
  ASSERT_THAT(Link(pool, own, id), IsOk());
  EXPECT_EQ(data.Evict(kNoRoom), 7);
  Old(pool.PathOf(id.digest));
  EXPECT_EQ(data.Evict(kNoRoom), 0);
  EXPECT_TRUE(fs::is_empty(pool.path()) && fs::is_empty(own.path()));
}

TEST(DataFolder, AgesAFileThatIsDatedInTheFuture) {
  const ScratchFolder folder;
  const DataFolder data = DataFolder::Open(folder.path()).value();
  const BlobFolder blobs = data.BlobsOf("").value();
  Dated(blobs.PathOf(blobs.Write("x")->digest), absl::Hours(1000));
  EXPECT_EQ(data.Evict(kNoRoom), 1);
  absl::SleepFor(absl::Milliseconds(20));
  EXPECT_EQ(data.Evict({.bytes = 0, .grace = absl::Milliseconds(1)}), 0);
}

TEST(DataFolder, YieldsToTheLimitOfAServer) {
  const ScratchFolder folder;
  const DataFolder data = DataFolder::Open(folder.path()).value();
  EXPECT_EQ(data.EffectiveLimit(kNoRoom).bytes, 0);
  folder.Write("jobs.db", "");
  EXPECT_GT(data.EffectiveLimit(kNoRoom).bytes, int64_t{1} << 50);
  ASSERT_THAT(data.PublishLimit({.bytes = 500, .grace = absl::Hours(2)}), IsOk());
  EXPECT_EQ(data.EffectiveLimit(kNoRoom).bytes, 500);
  EXPECT_EQ(data.EffectiveLimit(kNoRoom).grace, absl::Hours(2));
}

TEST(Scratch, RemovesOnlyTheScratchFoldersThatNobodyHolds) {
  const ScratchFolder folder;
  const std::string source = folder.Write("source/main.py", "");
  const std::string abandoned = folder.Write("tenon-scratch-abcdef/output", "");
  const std::unique_ptr<Scratch> held = Scratch::Create(folder.path()).value();
  const std::string last = Scratch::Create(folder.path()).value()->path();
  EXPECT_TRUE(fs::exists(source) && fs::exists(held->path()));
  EXPECT_FALSE(fs::exists(abandoned) || fs::exists(last));
}

}  // namespace
}  // namespace tenon
