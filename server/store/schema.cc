#include "server/store/schema.h"

// Add steps to the end of each list, and change none.

namespace tenon {
namespace {

constexpr const char* kSqlite[] = {
    R"sql(
      CREATE TABLE jobs (
        position INTEGER PRIMARY KEY,  -- The order of acceptance.
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        submit_time_ms INTEGER NOT NULL,
        finish_time_ms INTEGER NOT NULL DEFAULT 0,
        event_count INTEGER NOT NULL DEFAULT 0,
        record BLOB NOT NULL  -- A tenon.v1.Job.
      );
      CREATE INDEX unfinished_jobs ON jobs (position) WHERE finish_time_ms = 0;

      -- Apart from jobs, whose rows every event rewrites.
      CREATE TABLE specs (
        job INTEGER PRIMARY KEY REFERENCES jobs,
        spec BLOB NOT NULL  -- A tenon.v1.JobSpec.
      );

      CREATE TABLE tags (
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        job INTEGER NOT NULL REFERENCES jobs,
        PRIMARY KEY (key, value, job)
      ) WITHOUT ROWID;

      CREATE TABLE events (
        job INTEGER NOT NULL REFERENCES jobs,
        number INTEGER NOT NULL,
        event BLOB NOT NULL,  -- A tenon.v1.JobEvent.
        PRIMARY KEY (job, number)
      );
    )sql",
    R"sql(
      -- The server that has the job, or that is to take it up if it is offered.
      ALTER TABLE jobs ADD COLUMN holder TEXT NOT NULL DEFAULT '';
      ALTER TABLE jobs ADD COLUMN is_offered INTEGER NOT NULL DEFAULT 0;
      CREATE INDEX tags_of_job ON tags (job);

      CREATE TABLE servers (
        id TEXT PRIMARY KEY,
        alive_until_ms INTEGER NOT NULL,
        runners BLOB NOT NULL  -- A tenon.v1.ListRunnersResponse.
      );
    )sql",
    R"sql(
      ALTER TABLE jobs ADD COLUMN name TEXT NOT NULL DEFAULT '';
      ALTER TABLE jobs ADD COLUMN kind INTEGER NOT NULL DEFAULT 0;  -- 0 in rows with no name.
      CREATE INDEX jobs_by_name ON jobs (name, position);
    )sql",
    R"sql(
      -- NULL until the group has been given the blobs of a job that is older than groups.
      ALTER TABLE jobs ADD COLUMN group_name TEXT;
      CREATE INDEX jobs_of_group ON jobs (group_name, position);

      ALTER TABLE jobs ADD COLUMN parent TEXT NOT NULL DEFAULT '';
      CREATE INDEX child_jobs ON jobs (parent, position) WHERE parent <> '';

      -- The size of a spec and a last event that are large, until their tensors are moved out.
      ALTER TABLE jobs ADD COLUMN bulk_bytes INTEGER NOT NULL DEFAULT 0;
      -- Whether a client has been sent the last event.
      ALTER TABLE jobs ADD COLUMN is_delivered INTEGER NOT NULL DEFAULT 0;
      UPDATE jobs SET bulk_bytes =
        (SELECT coalesce(sum(length(spec)), 0) FROM specs
         WHERE job = jobs.position AND length(spec) >= 2048) +
        (SELECT coalesce(sum(length(event)), 0) FROM events
         WHERE job = jobs.position AND number = jobs.event_count AND length(event) >= 2048);
      CREATE INDEX bulky_jobs ON jobs (position, bulk_bytes)
        WHERE bulk_bytes > 0 AND finish_time_ms > 0;
    )sql",
};

// The same tables. Text is BYTEA, since a client's may hold any character.
constexpr const char* kPostgres[] = {
    R"sql(
      CREATE TABLE jobs (
        position BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id BYTEA NOT NULL UNIQUE,
        idempotency_key BYTEA UNIQUE,
        submit_time_ms BIGINT NOT NULL,
        finish_time_ms BIGINT NOT NULL DEFAULT 0,
        event_count BIGINT NOT NULL DEFAULT 0,
        record BYTEA NOT NULL,
        holder BYTEA NOT NULL,
        is_offered BIGINT NOT NULL DEFAULT 0
      );
      CREATE INDEX unfinished_jobs ON jobs (position) WHERE finish_time_ms = 0;
      CREATE TABLE specs (job BIGINT PRIMARY KEY REFERENCES jobs, spec BYTEA NOT NULL);
      CREATE TABLE tags (
        key BYTEA NOT NULL,
        value BYTEA NOT NULL,
        job BIGINT NOT NULL REFERENCES jobs,
        PRIMARY KEY (key, value, job)
      );
      CREATE INDEX tags_of_job ON tags (job);
      CREATE TABLE events (
        job BIGINT NOT NULL REFERENCES jobs,
        number BIGINT NOT NULL,
        event BYTEA NOT NULL,
        PRIMARY KEY (job, number)
      );
      CREATE TABLE servers (id BYTEA PRIMARY KEY, alive_until_ms BIGINT NOT NULL, runners BYTEA NOT NULL);
    )sql",
    R"sql(
      -- Each row is a tenon.v1.TuningRecords. A server that is alone needs only its file of them.
      CREATE TABLE schedules (
        position BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        records BYTEA NOT NULL
      );
    )sql",
    R"sql(
      ALTER TABLE jobs ADD COLUMN name BYTEA NOT NULL DEFAULT '';
      ALTER TABLE jobs ADD COLUMN kind BIGINT NOT NULL DEFAULT 0;
      CREATE INDEX jobs_by_name ON jobs (name, position);
    )sql",
    R"sql(
      -- NULL until the group has been given the blobs of a job that is older than groups.
      ALTER TABLE jobs ADD COLUMN group_name BYTEA;
      CREATE INDEX jobs_of_group ON jobs (group_name, position);

      ALTER TABLE jobs ADD COLUMN parent BYTEA NOT NULL DEFAULT '';
      CREATE INDEX child_jobs ON jobs (parent, position) WHERE parent <> '';

      -- The size of a spec and a last event that are large, until their tensors are moved out.
      ALTER TABLE jobs ADD COLUMN bulk_bytes BIGINT NOT NULL DEFAULT 0;
      -- Whether a client has been sent the last event.
      ALTER TABLE jobs ADD COLUMN is_delivered BIGINT NOT NULL DEFAULT 0;
      UPDATE jobs SET bulk_bytes =
        (SELECT coalesce(sum(length(spec)), 0) FROM specs
         WHERE job = jobs.position AND length(spec) >= 2048) +
        (SELECT coalesce(sum(length(event)), 0) FROM events
         WHERE job = jobs.position AND number = jobs.event_count AND length(event) >= 2048);
      CREATE INDEX bulky_jobs ON jobs (position, bulk_bytes)
        WHERE bulk_bytes > 0 AND finish_time_ms > 0;
      ALTER TABLE schedules ADD COLUMN group_name BYTEA NOT NULL DEFAULT '';
    )sql",
};

}  // namespace

std::span<const char* const> SqliteMigrations() { return kSqlite; }
std::span<const char* const> PostgresMigrations() { return kPostgres; }

}  // namespace tenon
