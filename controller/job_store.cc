#include "controller/job_store.h"

#include <algorithm>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton::controller {
namespace {

constexpr char kSchema[] = R"sql(
  CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    state INTEGER NOT NULL,
    record BLOB NOT NULL);
  CREATE INDEX jobs_by_name ON jobs (name);
  CREATE INDEX jobs_by_state ON jobs (state);
  CREATE TABLE steps (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    metrics BLOB NOT NULL,
    PRIMARY KEY (job, step)) WITHOUT ROWID;
)sql";

absl::Status PrepareSchema(Database& database) {
  // Nothing is written before the version is known.
  ASSIGN_OR_RETURN(const int64_t version, database.QueryInteger("PRAGMA user_version"));
  if (version > JobStore::kSchemaVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        database.path(), " has schema version ", version, ", but this Baton reads only up to ",
        JobStore::kSchemaVersion, "; use a newer Baton or another state directory"));
  }
  RETURN_IF_ERROR(database.RunScript("PRAGMA journal_mode = WAL"));
  if (version > 0) return absl::OkStatus();
  return database.Transaction([&] {
    return database.RunScript(
        absl::StrCat(kSchema, "PRAGMA user_version = ", JobStore::kSchemaVersion));
  });
}

template <typename Message>
absl::StatusOr<std::vector<Message>> Select(Database& database, std::string_view sql,
                                            std::initializer_list<Database::Value> values) {
  std::vector<Message> messages;
  RETURN_IF_ERROR(database.Query(sql, values, [&](const Database::Row& row) {
    if (messages.emplace_back().ParseFromString(row.Bytes(0))) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat(database.path(), " holds a damaged row"));
  }));
  return messages;
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobStore>> JobStore::Open(const std::string& state_dir) {
  std::unique_ptr<FileLock> lock;
  std::string path = ":memory:";
  if (!state_dir.empty()) {
    FileSystem& files = LocalFileSystem();
    RETURN_IF_ERROR(files.CreateDirectories(state_dir));
    const std::string lock_path = JoinPath(state_dir, "lock");
    const absl::Status created = files.Create(lock_path).status();
    if (!absl::IsAlreadyExists(created)) RETURN_IF_ERROR(created);
    ASSIGN_OR_RETURN(lock, files.TryLock(lock_path, LockMode::kExclusive));
    if (lock == nullptr) {
      return absl::FailedPreconditionError(absl::StrCat(
          "another controller is using ", state_dir, "; stop it or use another state directory"));
    }
    path = JoinPath(state_dir, "baton.db");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(path));
  RETURN_IF_ERROR(PrepareSchema(*database));
  return absl::WrapUnique(new JobStore(std::move(lock), std::move(database)));
}

JobStore::JobStore(std::unique_ptr<FileLock> lock, std::unique_ptr<Database> database)
    : lock_(std::move(lock)), database_(std::move(database)) {}

absl::Status JobStore::Write(std::span<const Update> updates) {
  const bool sync = std::ranges::any_of(updates, [](const Update& u) { return u.record; });
  if (syncing_ != sync) {
    RETURN_IF_ERROR(
        database_->RunScript(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"));
    syncing_ = sync;
  }
  return database_->Transaction([&] {
    for (const Update& update : updates) RETURN_IF_ERROR(Apply(update));
    return absl::OkStatus();
  });
}

absl::Status JobStore::Apply(const Update& update) {
  if (update.record != nullptr) {
    const v1::Job& job = update.record->job();
    RETURN_IF_ERROR(database_->Run("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)",
                                   {update.job_number, job.id(), job.name(), int64_t{job.state()},
                                    Database::Blob{update.record->SerializeAsString()}}));
  }
  if (update.steps->drop_after) {
    RETURN_IF_ERROR(database_->Run("DELETE FROM steps WHERE job = ? AND step > ?",
                                   {update.job_number, *update.steps->drop_after}));
  }
  for (const v1::StepMetrics& step : update.steps->steps) {
    RETURN_IF_ERROR(
        database_->Run("INSERT OR REPLACE INTO steps VALUES (?, ?, ?)",
                       {update.job_number, step.step(), Database::Blob{step.SerializeAsString()}}));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::JobRecord> JobStore::Find(std::string_view id_or_name) {
  for (const char* sql : {"SELECT record FROM jobs WHERE id = ?",
                          "SELECT record FROM jobs WHERE name = ? ORDER BY number DESC LIMIT 1"}) {
    ASSIGN_OR_RETURN(auto records, Select<v1::JobRecord>(*database_, sql, {id_or_name}));
    if (!records.empty()) return std::move(records.front());
  }
  return absl::NotFoundError(absl::StrCat("no job has the name or id \"", id_or_name, "\""));
}

absl::StatusOr<std::vector<v1::JobRecord>> JobStore::LiveJobs() {
  return Select<v1::JobRecord>(
      *database_, "SELECT record FROM jobs WHERE state IN (?, ?, ?, ?) ORDER BY number",
      {int64_t{v1::JOB_STATE_PENDING}, int64_t{v1::JOB_STATE_RUNNING},
       int64_t{v1::JOB_STATE_RECOVERING}, int64_t{v1::JOB_STATE_PAUSED}});
}

absl::StatusOr<std::vector<v1::JobRecord>> JobStore::JobsBefore(int64_t number, int limit) {
  return Select<v1::JobRecord>(
      *database_, "SELECT record FROM jobs WHERE number < ? ORDER BY number DESC LIMIT ?",
      {number, int64_t{limit}});
}

absl::StatusOr<int64_t> JobStore::LastJobNumber() {
  return database_->QueryInteger("SELECT max(number) FROM jobs");
}

absl::StatusOr<std::map<v1::JobState, int64_t>> JobStore::CountJobs() {
  std::map<v1::JobState, int64_t> counts;
  RETURN_IF_ERROR(database_->Query(
      "SELECT state, count(*) FROM jobs GROUP BY state", {}, [&](const Database::Row& row) {
        counts[static_cast<v1::JobState>(row.Integer(0))] = row.Integer(1);
        return absl::OkStatus();
      }));
  return counts;
}

absl::StatusOr<std::vector<v1::StepMetrics>> JobStore::Steps(int64_t job_number, int64_t from,
                                                             int limit) {
  return Select<v1::StepMetrics>(
      *database_, "SELECT metrics FROM steps WHERE job = ? AND step >= ? ORDER BY step LIMIT ?",
      {job_number, from, int64_t{limit}});
}

absl::StatusOr<std::optional<v1::StepMetrics>> JobStore::LastStep(int64_t job_number) {
  constexpr char kSql[] = "SELECT metrics FROM steps WHERE job = ? ORDER BY step DESC LIMIT 1";
  ASSIGN_OR_RETURN(auto steps, Select<v1::StepMetrics>(*database_, kSql, {job_number}));
  if (steps.empty()) return std::nullopt;
  return std::move(steps.front());
}

}  // namespace baton::controller
