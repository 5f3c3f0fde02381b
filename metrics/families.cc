#include "metrics/families.h"

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/timestamps.h"
#include "base/version.h"
#include "metrics/fp8_errors.h"
#include "metrics/slowest_rank.h"
#include "metrics/totals.h"
#include "spec/names.h"

namespace baton::metrics {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// Groups samples by name, as the exposition format requires.
class Samples {
 public:
  // By Prometheus's convention, a name that ends in _total is a counter. All others are gauges.
  void Set(std::string_view name, std::string_view help, Labels labels, double value) {
    const bool counter = name.ends_with("_total");
    prometheus::MetricFamily& family = families_[name];
    if (family.metric.empty()) {
      using prometheus::MetricType;
      family = {std::string(name),
                std::string(help),
                counter ? MetricType::Counter : MetricType::Gauge,
                {}};
    }
    prometheus::ClientMetric& sample = family.metric.emplace_back();
    sample.label = std::move(labels);
    (counter ? sample.counter.value : sample.gauge.value) = value;
  }

  std::vector<prometheus::MetricFamily> Take() && {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (auto& [name, family] : families_) families.push_back(std::move(family));
    return families;
  }

 private:
  // The names are literals.
  std::map<std::string_view, prometheus::MetricFamily> families_;
};

// Sets the samples of one job.
class JobSetter {
 public:
  JobSetter(const v1::Job& job, Samples& samples) : job_(job), samples_(samples) {}

  void operator()(std::string_view name, std::string_view help, double value,
                  Labels labels = {}) const {
    // Prometheus uses "job" for the scrape target.
    labels.insert(labels.begin(), {"job_name", job_.name()});
    samples_.Set(name, help, std::move(labels), value);
  }

 private:
  const v1::Job& job_;
  Samples& samples_;
};

void AddCluster(const Snapshot& snapshot, Samples& samples) {
  samples.Set("baton_build_info", "1, with the controller's version.", {{"version", kVersion}}, 1);
  samples.Set("baton_queued_ranks", "The ranks that jobs wait for.", {}, snapshot.queued_ranks);
  samples.Set("baton_worker_losses_total", "Workers that were given up for lost.", {},
              snapshot.lost_workers);
  samples.Set("baton_database_failing", "1 while the controller cannot write its database.", {},
              snapshot.store_failing);
  for (int number = v1::JOB_STATE_PENDING; number <= v1::JobState_MAX; ++number) {
    const auto state = static_cast<v1::JobState>(number);
    const auto count = snapshot.jobs_by_state.find(state);
    samples.Set("baton_jobs", "Jobs in the database, by state.", {{"state", spec::EnumName(state)}},
                count == snapshot.jobs_by_state.end() ? 0 : count->second);
  }
  for (const auto& [state, count] : {std::pair("connected", snapshot.connected_workers),
                                     std::pair("away", snapshot.away_workers)}) {
    samples.Set("baton_workers", "Workers, by state.", {{"state", state}}, count);
  }
  for (const v1::Device device : {v1::DEVICE_CPU, v1::DEVICE_CUDA}) {
    const auto found = snapshot.slots.find(device);
    const Snapshot::Slots slots = found == snapshot.slots.end() ? Snapshot::Slots() : found->second;
    for (const auto& [state, count] :
         {std::pair("free", slots.free), std::pair("busy", slots.busy),
          std::pair("cordoned", slots.cordoned), std::pair("quarantined", slots.quarantined)}) {
      samples.Set("baton_slots", "Slots of the workers that take ranks.",
                  {{"device", spec::EnumName(device)}, {"state", state}}, count);
    }
  }
}

void AddTotals(const Snapshot::Job& shown, absl::Time now, const JobSetter& set) {
  const v1::JobTotals& totals = shown.status.totals();
  set("baton_job_steps_total", "Steps trained, each time that they were.", totals.steps());
  set("baton_job_skipped_steps_total", "Steps whose gradient was not finite.",
      totals.skipped_steps());
  set("baton_job_lost_steps_total", "Steps that a failure or a rollback undid.",
      totals.lost_steps());
  set("baton_job_restarts_total", "Launches that followed a failure.", shown.status.restarts());
  set("baton_job_failed_saves_total", "Checkpoints that could not be saved.", shown.failed_saves);
  set("baton_job_active_seconds_total", "Time spent running or recovering.",
      ActiveSeconds(totals, now));
  set("baton_job_goodput_ratio", "The share of the active time that went into steps that stand.",
      Goodput(totals, now));
  for (const auto& [phase, seconds] : totals.phase_seconds()) {
    set("baton_job_phase_seconds_total", "Rank 0's wall time in all steps, by phase.", seconds,
        {{"phase", phase}});
  }
  if (totals.has_progress_time()) {
    set("baton_job_progress_timestamp_seconds",
        "When the job last finished a step or left the queue.",
        absl::ToDoubleSeconds(ToTime(totals.progress_time()) - absl::UnixEpoch()));
  }
}

void AddStatus(const Snapshot::Job& shown, absl::Time now, const JobSetter& set) {
  const v1::Job& job = shown.status;
  for (int number = v1::JOB_STATE_PENDING; number <= v1::JobState_MAX; ++number) {
    set("baton_job_state", "1 for the job's state, and 0 for the others.", number == job.state(),
        {{"state", spec::EnumName(static_cast<v1::JobState>(number))}});
  }
  set("baton_job_checkpoint_interval_steps",
      "The steps between checkpoints; 0 if only the last is saved.", shown.checkpoint_interval);
  set("baton_job_step", "The last finished step.", job.step());
  set("baton_job_target_step", "The step at which the job ends.", job.total_steps());
  set("baton_job_running", "1 while the job runs, otherwise 0.",
      job.state() == v1::JOB_STATE_RUNNING);
  set("baton_job_ranks", "The ranks that the job needs.", job.world_size());
  set("baton_job_running_ranks", "The ranks that hold slots.", shown.running_ranks);
  set("baton_job_restarts", "Launches that followed a failure.", job.restarts());
  set("baton_job_warnings", "What is wrong with the job now, such as a full disk.",
      job.warnings_size());
  set("baton_job_failed_saves", "Checkpoints that could not be saved.", shown.failed_saves);
  if (shown.checkpoint_time) {
    set("baton_job_checkpoint_age_seconds", "The time since the newest checkpoint.",
        absl::ToDoubleSeconds(now - *shown.checkpoint_time));
  }
  if (job.has_last_checkpoint()) {
    set("baton_job_checkpoint_step", "The step of the newest checkpoint.",
        job.last_checkpoint().step());
  }
  // One that the job only found has no time.
  if (job.last_checkpoint().seconds() > 0) {
    set("baton_job_checkpoint_seconds", "How long the newest checkpoint took to save.",
        job.last_checkpoint().seconds());
  }
  if (job.runtime().device_memory_bytes() > 0) {
    set("baton_job_device_capacity_bytes", "The memory of rank 0's GPU.",
        job.runtime().device_memory_bytes());
  }
  if (job.has_runtime()) {
    set("baton_job_info", "1, with what the job really uses.", 1,
        {{"device", job.runtime().device()},
         {"backend", job.runtime().backend()},
         {"precision", job.runtime().precision()}});
    set("baton_job_kernel_fallbacks", "The fast kernels that failed their check at the start.",
        job.runtime().kernel_fallbacks_size());
  }
  for (const v1::KernelFallback& fallback : job.runtime().kernel_fallbacks()) {
    set("baton_job_kernel_fallback", "1 for each kernel whose reference runs in its place.", 1,
        {{"kernel", fallback.kernel()}});
  }
}

void AddLosses(const v1::Job& job, const JobSetter& set) {
  const v1::StepMetrics& step = job.latest_metrics();
  set("baton_job_lm_loss", "The last step's language-model loss.", step.lm_loss());
  set("baton_job_aux_loss", "The last step's balance loss and z-loss.", step.aux_loss());
  set("baton_job_grad_norm", "The last step's gradient norm, before clipping.", step.grad_norm());
  set("baton_job_learning_rate", "The last step's learning rate.", step.learning_rate());
  if (step.has_encoder_aux_loss()) {
    set("baton_job_encoder_aux_loss", "The encoder's part of the last step's auxiliary loss.",
        step.encoder_aux_loss());
  }
  if (step.has_decoder_aux_loss()) {
    set("baton_job_decoder_aux_loss", "The decoder's part of the last step's auxiliary loss.",
        step.decoder_aux_loss());
  }
  if (step.has_mtp_loss()) {
    set("baton_job_mtp_loss", "The last step's multi-token prediction loss.", step.mtp_loss());
  }
  if (step.has_zero_gradients()) {
    set("baton_job_zero_gradients", "The elements of the last step's gradient that were zero.",
        step.zero_gradients());
  }
  if (step.has_loss_scale()) {
    set("baton_job_loss_scale", "What the last step's losses were multiplied by, with fp16.",
        step.loss_scale());
  }
  // The model's weights bound the labels.
  for (const v1::ProductError& error : step.fp8_errors()) {
    for (const auto& [product, value] : ByProduct(error)) {
      set("baton_job_fp8_error", "The relative error of each 8-bit product, when last compared.",
          value, {{"weight", error.weight()}, {"product", product}});
    }
  }
  const v1::Validation& validation = job.latest_validation();
  if (validation.has_loss()) {
    set("baton_job_validation_loss", "The newest validation loss.", validation.loss());
  }
  // The job's rules bound the number of these sources and the length of their names.
  for (const v1::SourceLoss& source : validation.sources()) {
    set("baton_job_source_validation_loss", "The newest loss on each validation source.",
        source.loss(), {{"source", source.name()}});
  }
  if (validation.has_test_loss()) {
    set("baton_job_test_loss", "The loss on the test split, at the end.", validation.test_loss());
  }
}

void AddSpeed(const Snapshot::Job& shown, const JobSetter& set) {
  const v1::StepMetrics& step = shown.status.latest_metrics();
  set("baton_job_tokens_per_second", "The last step's throughput.", step.tokens_per_second());
  set("baton_job_step_seconds", "The last step's wall time.", step.step_seconds());
  if (step.has_peak_tensor_bytes()) {
    set("baton_job_peak_tensor_bytes", "The most that tensors took on any rank in the last step.",
        step.peak_tensor_bytes());
  }
  if (step.has_resident_bytes()) {
    set("baton_job_resident_bytes", "The most host memory that any rank held in the last step.",
        step.resident_bytes());
  }
  if (step.has_mfu()) {
    set("baton_job_model_flops_per_second",
        "The last step's forward and backward products, over its time.",
        step.model_flops_per_second());
    set("baton_job_mfu_ratio", "The model FLOP/s, as a share of the devices' peak.", step.mfu());
  }
  if (const std::optional<double> ratio = SlowestRankRatio(step)) {
    set("baton_job_slowest_rank", "The rank that worked longest in the last step.",
        step.slowest_rank().rank());
    set("baton_job_slowest_rank_ratio", "Its working time, over the median rank's.", *ratio);
    set("baton_job_slowest_rank_info", "1, with its worker.", 1,
        {{"worker", shown.slowest_worker}});
  }
  for (const auto& [phase, seconds] : step.phase_seconds()) {
    set("baton_job_phase_seconds", "Rank 0's wall time in the last step, by phase.", seconds,
        {{"phase", phase}});
  }
}

void AddRouting(const v1::StepMetrics& step, const JobSetter& set) {
  if (step.has_dropped_share()) {
    set("baton_job_dropped_share", "The share of the last step's routing choices that was dropped.",
        step.dropped_share());
  }
  for (const v1::ExpertLoad& load : step.expert_load()) {
    set("baton_job_expert_dropped_tokens",
        "The routing choices that each layer dropped in the last step.", load.dropped(),
        {{"layer", absl::StrCat(load.layer())}});
    for (int expert = 0; expert < load.tokens_size(); ++expert) {
      set("baton_job_expert_tokens", "The tokens routed to each expert in the last step.",
          load.tokens(expert),
          {{"layer", absl::StrCat(load.layer())}, {"expert", absl::StrCat(expert)}});
    }
  }
}

void AddJob(const Snapshot::Job& shown, absl::Time now, Samples& samples) {
  const v1::Job& job = shown.status;
  const JobSetter set(job, samples);
  AddStatus(shown, now, set);
  AddTotals(shown, now, set);
  // A job that is between attempts has no throughput to report.
  const bool between = job.state() == v1::JOB_STATE_PENDING ||
                       job.state() == v1::JOB_STATE_RECOVERING ||
                       job.state() == v1::JOB_STATE_PAUSED;
  if (between || !job.has_latest_metrics()) return;
  AddLosses(job, set);
  AddSpeed(shown, set);
  AddRouting(job.latest_metrics(), set);
}

}  // namespace

std::vector<prometheus::MetricFamily> ToFamilies(const Snapshot& snapshot) {
  Samples samples;
  AddCluster(snapshot, samples);
  for (const Snapshot::Job& job : snapshot.jobs) AddJob(job, snapshot.time, samples);
  return std::move(samples).Take();
}

}  // namespace baton::metrics
