#include "controller/job_table.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton::controller {
namespace {

constexpr int kStepsPerPage = 1000;
constexpr int kDefaultJobsPerPage = 100;
constexpr int kMaxJobsPerPage = 1000;

v1::Job Summary(v1::Job job) {
  job.clear_spec();
  job.clear_ranks();
  job.clear_notices();
  if (job.has_latest_metrics()) job.mutable_latest_metrics()->clear_expert_load();
  return job;
}

absl::Status CheckNoClash(const AdmittedJob& admitted, const LiveJob& other) {
  const std::string& name = other.job().name();
  if (HasEnded(other.job())) return absl::OkStatus();
  if (name == admitted.spec.name()) {
    return absl::AlreadyExistsError(absl::StrCat(
        "a live job is already named ", name, "; wait for it, cancel it or choose another name"));
  }
  if (other.record().checkpoint_directory() == admitted.checkpoint_directory) {
    return absl::AlreadyExistsError(absl::StrCat(
        "the live job ", name, " owns the checkpoint directory ", admitted.checkpoint_directory,
        "; wait for it, cancel it or set another checkpoint.directory"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobTable>> JobTable::Open(std::unique_ptr<JobStore> store,
                                                         absl::Time now) {
  auto table = absl::WrapUnique(new JobTable(std::move(store)));
  ASSIGN_OR_RETURN(table->last_number_, table->store_->LastJobNumber());
  ASSIGN_OR_RETURN(table->ended_counts_, table->store_->CountJobs());
  ASSIGN_OR_RETURN(std::vector<v1::JobRecord> records, table->store_->LiveJobs());
  for (v1::JobRecord& record : records) {
    --table->ended_counts_[record.job().state()];
    ASSIGN_OR_RETURN(const std::optional<v1::StepMetrics> newest,
                     table->store_->LastStep(record.number()));
    table->Insert(LiveJob(std::move(record), newest, now));
  }
  return table;
}

JobTable::JobTable(std::unique_ptr<JobStore> store) : store_(std::move(store)) {}

absl::StatusOr<LiveJob*> JobTable::Add(AdmittedJob admitted, absl::Time now) {
  for (const auto& [number, other] : live_) RETURN_IF_ERROR(CheckNoClash(admitted, other));
  const std::string id =
      absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random_), absl::kZeroPad16));
  LiveJob job(last_number_ + 1, id, std::move(admitted.spec), admitted.checkpoint_directory, now);
  const JobStore::Update update = job.Unsaved();
  RETURN_IF_ERROR(store_->Write({&update, 1}));
  job.MarkSaved();
  ++last_number_;
  return &Insert(std::move(job));
}

LiveJob& JobTable::Insert(LiveJob job) {
  const int64_t number = job.record().number();
  LiveJob& inserted = live_.emplace(number, std::move(job)).first->second;
  by_id_[inserted.job().id()] = &inserted;
  return inserted;
}

LiveJob* JobTable::FindById(std::string_view id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

LiveJob* JobTable::Find(std::string_view id_or_name) {
  if (LiveJob* job = FindById(id_or_name)) return job;
  for (auto& [number, job] : std::views::reverse(live_)) {
    if (job.job().name() == id_or_name) return &job;
  }
  return nullptr;
}

absl::Status JobTable::Save(const std::vector<LiveJob*>& jobs) {
  std::vector<JobStore::Update> updates;
  updates.reserve(jobs.size());
  for (const LiveJob* job : jobs) updates.push_back(job->Unsaved());
  if (!updates.empty()) RETURN_IF_ERROR(store_->Write(updates));
  for (LiveJob* job : jobs) {
    job->MarkSaved();
    if (!HasEnded(job->job())) continue;
    ++ended_counts_[job->job().state()];
    recently_ended_.push_front(job->job());
    if (recently_ended_.size() > kRecentlyEnded) recently_ended_.pop_back();
    by_id_.erase(job->job().id());
    live_.erase(job->record().number());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobTable::Get(std::string_view id_or_name) {
  if (const LiveJob* job = Find(id_or_name)) return job->job();
  ASSIGN_OR_RETURN(v1::JobRecord record, store_->Find(id_or_name));
  return std::move(*record.mutable_job());
}

absl::StatusOr<v1::ListJobsResponse> JobTable::List(const v1::ListJobsRequest& request) {
  int64_t before = std::numeric_limits<int64_t>::max();
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &before)) {
    return absl::InvalidArgumentError("page_token is not one that ListJobs gave");
  }
  if (request.page_size() < 0) return absl::InvalidArgumentError("page_size is negative");
  const int size = request.page_size() == 0 ? kDefaultJobsPerPage
                                            : std::min(request.page_size(), kMaxJobsPerPage);
  ASSIGN_OR_RETURN(std::vector<v1::JobRecord> records, store_->JobsBefore(before, size + 1));
  v1::ListJobsResponse response;
  if (std::ssize(records) > size) {
    records.pop_back();
    response.set_next_page_token(absl::StrCat(records.back().number()));
  }
  for (const v1::JobRecord& record : records) {
    const LiveJob* job = FindById(record.job().id());
    *response.add_jobs() = Summary(job != nullptr ? job->job() : record.job());
  }
  return response;
}

absl::StatusOr<StepPage> JobTable::Steps(std::string_view id, int64_t from) {
  const LiveJob* job = FindById(id);
  v1::JobRecord ended;
  if (job == nullptr) {
    ASSIGN_OR_RETURN(ended, store_->Find(id));
  }
  const int64_t number = (job != nullptr ? job->record() : ended).number();
  StepPage page;
  ASSIGN_OR_RETURN(page.steps, store_->Steps(number, from, kStepsPerPage));
  page.more = std::ssize(page.steps) == kStepsPerPage;
  page.job_ended = job == nullptr;
  return page;
}

std::map<v1::JobState, int64_t> JobTable::CountByState() const {
  std::map<v1::JobState, int64_t> counts = ended_counts_;
  for (const auto& [number, job] : live_) ++counts[job.job().state()];
  return counts;
}

}  // namespace baton::controller
