#include "controller/job_store.h"

#include <algorithm>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton::controller {
namespace {

constexpr char kSchema[] = R"sql(
  CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    state INTEGER NOT NULL,
    record BLOB NOT NULL);
  CREATE INDEX IF NOT EXISTS jobs_by_name ON jobs (name);
  CREATE INDEX IF NOT EXISTS jobs_by_state ON jobs (state);
  CREATE TABLE IF NOT EXISTS ranks (
    job INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (job, rank)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS requests (job INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
  CREATE TABLE IF NOT EXISTS endings (position INTEGER PRIMARY KEY, job INTEGER NOT NULL UNIQUE);
  CREATE TABLE IF NOT EXISTS deleted (job INTEGER PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS workers (name TEXT PRIMARY KEY, record BLOB NOT NULL);
)sql";

// What one call parses, at a few milliseconds a MiB.
constexpr size_t kReadBytes = 4 << 20;

absl::Status PrepareSchema(Database& database) {
  // Nothing is written before the version is known.
  ASSIGN_OR_RETURN(const int64_t version, database.QueryInteger("PRAGMA user_version"));
  if (version > JobStore::kSchemaVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        database.path(), " has schema version ", version, ", but this Baton reads only up to ",
        JobStore::kSchemaVersion, "; use a newer Baton or another state directory"));
  }
  RETURN_IF_ERROR(database.RunScript("PRAGMA journal_mode = WAL"));
  // A database that has all its tables is not written to, so it opens on a full disk.
  std::string script = absl::StrCat(kSchema, HistoryStore::kSchema);
  if (version == 0) absl::StrAppend(&script, "PRAGMA user_version = ", JobStore::kSchemaVersion);
  return database.Transaction([&] { return database.RunScript(script); });
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobStore>> JobStore::Open(const std::string& state_dir) {
  std::unique_ptr<FileLock> lock;
  std::string path;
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
  // Nobody searches such a store, so all but its newest pages can stay in the file.
  if (path.empty()) RETURN_IF_ERROR(database->RunScript("PRAGMA cache_size = -128"));
  RETURN_IF_ERROR(PrepareSchema(*database));
  return absl::WrapUnique(new JobStore(std::move(lock), std::move(database)));
}

JobStore::JobStore(std::unique_ptr<FileLock> lock, std::unique_ptr<Database> database)
    : lock_(std::move(lock)), database_(std::move(database)), history_(*database_) {}

absl::Status JobStore::Transaction(bool sync, absl::FunctionRef<absl::Status()> body) {
  if (syncing_ != sync) {
    RETURN_IF_ERROR(
        database_->RunScript(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"));
    syncing_ = sync;
  }
  return database_->Transaction(body);
}

absl::Status JobStore::Write(std::span<const Update> updates) {
  return Transaction(std::ranges::any_of(updates, &Update::whole), [&] {
    for (const Update& update : updates) RETURN_IF_ERROR(Apply(update));
    return absl::OkStatus();
  });
}

absl::Status JobStore::Apply(const Update& update) {
  const int64_t job = update.record->number();
  if (update.whole) {
    RETURN_IF_ERROR(WriteRecord(*update.record));
  } else if (update.changed_ranks != nullptr) {
    for (const int rank : *update.changed_ranks) {
      const std::string bytes = update.record->attempt().ranks(rank).SerializeAsString();
      RETURN_IF_ERROR(database_->Run("INSERT OR REPLACE INTO ranks VALUES (?, ?, ?)",
                                     {job, int64_t{rank}, Database::Blob{bytes}}));
    }
  }
  if (!update.request_id.empty()) {
    RETURN_IF_ERROR(database_->Run("INSERT INTO requests VALUES (?, ?)", {job, update.request_id}));
  }
  return update.history == nullptr ? absl::OkStatus() : history_.Apply(job, *update.history);
}

absl::Status JobStore::WriteRecord(const v1::JobRecord& record) {
  const v1::Job& job = record.job();
  RETURN_IF_ERROR(database_->Run("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)",
                                 {record.number(), job.id(), job.name(), int64_t{job.state()},
                                  Database::Blob{record.SerializeAsString()}}));
  RETURN_IF_ERROR(database_->Run("DELETE FROM ranks WHERE job = ?", {record.number()}));
  return database_->Run(HasEnded(job) ? "INSERT OR REPLACE INTO endings (job) VALUES (?)"
                                      : "DELETE FROM endings WHERE job = ?",
                        {record.number()});
}

absl::Status JobStore::ReadChangedRanks(v1::JobRecord& record) {
  return database_->Query(
      "SELECT rank, record FROM ranks WHERE job = ?", {record.number()},
      [&](const Database::Row& row) {
        const int rank = static_cast<int>(row.Integer(0));
        const bool whole =
            rank >= 0 && rank < record.attempt().ranks_size() &&
            record.mutable_attempt()->mutable_ranks(rank)->ParseFromString(row.Bytes(1));
        return whole ? absl::OkStatus() : database_->DamagedRow();
      });
}

absl::StatusOr<v1::JobRecord> JobStore::Find(std::string_view id_or_name) {
  for (const char* sql : {"SELECT record FROM jobs WHERE id = ?",
                          "SELECT record FROM jobs WHERE name = ? ORDER BY number DESC LIMIT 1"}) {
    ASSIGN_OR_RETURN(auto records, database_->QueryMessages<v1::JobRecord>(sql, {id_or_name}));
    if (!records.empty()) return std::move(records.front());
  }
  return absl::NotFoundError(absl::StrCat("no job has the name or id \"", id_or_name, "\""));
}

absl::StatusOr<bool> JobStore::Has(std::string_view id) {
  ASSIGN_OR_RETURN(const int64_t found,
                   database_->QueryInteger("SELECT 1 FROM jobs WHERE id = ?", {id}));
  return found == 1;
}

absl::StatusOr<std::string> JobStore::JobOfRequest(std::string_view request_id) {
  std::string id;
  RETURN_IF_ERROR(database_->Query(
      "SELECT jobs.id FROM requests JOIN jobs ON number = job WHERE requests.id = ?", {request_id},
      [&](const Database::Row& row) {
        id = row.Bytes(0);
        return absl::OkStatus();
      }));
  return id;
}

absl::StatusOr<std::vector<v1::JobRecord>> JobStore::LiveJobs() {
  ASSIGN_OR_RETURN(std::vector<v1::JobRecord> records,
                   database_->QueryMessages<v1::JobRecord>(
                       "SELECT record FROM jobs WHERE state IN (?, ?, ?, ?) ORDER BY number",
                       {int64_t{v1::JOB_STATE_PENDING}, int64_t{v1::JOB_STATE_RUNNING},
                        int64_t{v1::JOB_STATE_RECOVERING}, int64_t{v1::JOB_STATE_PAUSED}}));
  for (v1::JobRecord& record : records) RETURN_IF_ERROR(ReadChangedRanks(record));
  return records;
}

absl::StatusOr<std::vector<v1::JobRecord>> JobStore::JobsBefore(int64_t number, int limit) {
  return database_->QueryMessages<v1::JobRecord>(
      "SELECT record FROM jobs WHERE number < ? ORDER BY number DESC LIMIT ?",
      {number, int64_t{limit}}, kReadBytes);
}

absl::StatusOr<bool> JobStore::HasJobBefore(int64_t number) {
  ASSIGN_OR_RETURN(
      const int64_t found,
      database_->QueryInteger("SELECT 1 FROM jobs WHERE number < ? LIMIT 1", {number}));
  return found == 1;
}

absl::StatusOr<std::vector<v1::JobRecord>> JobStore::FirstEnded(int limit) {
  return database_->QueryMessages<v1::JobRecord>(
      "SELECT record FROM endings CROSS JOIN jobs ON number = job ORDER BY position LIMIT ?",
      {int64_t{limit}}, kReadBytes);
}

absl::StatusOr<int64_t> JobStore::LastJobNumber() {
  ASSIGN_OR_RETURN(const int64_t kept, database_->QueryInteger("SELECT max(number) FROM jobs"));
  ASSIGN_OR_RETURN(const int64_t deleted, database_->QueryInteger("SELECT max(job) FROM deleted"));
  return std::max(kept, deleted);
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

absl::Status JobStore::Delete(std::span<const int64_t> numbers) {
  return Transaction(/*sync=*/true, [&] {
    for (const int64_t number : numbers) {
      for (const char* sql :
           {"DELETE FROM jobs WHERE number = ?", "DELETE FROM ranks WHERE job = ?",
            "DELETE FROM requests WHERE job = ?", "DELETE FROM endings WHERE job = ?",
            "INSERT OR REPLACE INTO deleted VALUES (?)"}) {
        RETURN_IF_ERROR(database_->Run(sql, {number}));
      }
    }
    return absl::OkStatus();
  });
}

absl::Status JobStore::CollectGarbage() {
  ASSIGN_OR_RETURN(const int64_t job, database_->QueryInteger("SELECT min(job) FROM deleted"));
  if (job == 0) return absl::OkStatus();
  return Transaction(/*sync=*/false, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const bool done, history_.Erase(job));
    return done ? database_->Run("DELETE FROM deleted WHERE job = ?", {job}) : absl::OkStatus();
  });
}

absl::StatusOr<std::vector<v1::WorkerRecord>> JobStore::Workers() {
  return database_->QueryMessages<v1::WorkerRecord>("SELECT record FROM workers", {});
}

absl::Status JobStore::WriteWorkers(std::span<const v1::WorkerRecord> workers) {
  return Transaction(/*sync=*/true, [&] {
    for (const v1::WorkerRecord& worker : workers) {
      RETURN_IF_ERROR(database_->Run("DELETE FROM workers WHERE name = ?", {worker.name()}));
      if (!worker.has_cordon_reason() && worker.slots().empty()) continue;
      RETURN_IF_ERROR(database_->Run("INSERT INTO workers VALUES (?, ?)",
                                     {worker.name(), Database::Blob{worker.SerializeAsString()}}));
    }
    return absl::OkStatus();
  });
}

}  // namespace baton::controller
