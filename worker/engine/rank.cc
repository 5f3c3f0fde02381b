#include "worker/engine/rank.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "spec/learning_rate.h"

namespace baton::engine {
namespace {

using nn::Phase;

// One bad batch is worth skipping. This many in a row mean that the weights are at fault.
constexpr int kMostSkippedInARow = 10;
constexpr int kHistoryPage = 4096;

bool Due(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

}  // namespace

Rank::Rank(v1::RankAssignment assignment, WorkerLink& link)
    : assignment_(std::move(assignment)), mesh_(job().parallelism()), link_(link) {}

absl::Status Rank::Start() {
  ASSIGN_OR_RETURN(device_, Device::Open(job(), assignment_.device_index()));
  ASSIGN_OR_RETURN(corpus_,
                   data::Corpus::Open(job().data(), job().seed(), job().model().vocab_size()));
  Connect();
  trainer_.emplace(job(), Trainer::Programs{assignment_.program(), assignment_.evaluation()},
                   *device_, *groups_);
  checkpoints_.emplace(assignment_, *corpus_, *rendezvous_);
  ASSIGN_OR_RETURN(progress_, checkpoints_->Load(trainer_->optimizer()));
  batches_.emplace(*corpus_, job(), (*groups_)[schedules::Group::kData].index(),
                   progress_.samples_consumed);
  return AnnounceStart();
}

void Rank::Connect() {
  const std::string run = absl::StrCat(assignment_.job_id(), "/", assignment_.attempt());
  if (assignment_.rank() == 0) {
    rendezvous_ = comm::Rendezvous::Host(assignment_.host(), run, mesh_.size());
    v1::EngineEvent event;
    event.mutable_rendezvous()->set_host(assignment_.host());
    event.mutable_rendezvous()->set_port(rendezvous_->port());
    Report(event);
  } else {
    const v1::Rendezvous address = link_.AwaitRendezvous();
    rendezvous_ = comm::Rendezvous::Join(address.host(), address.port(), run, assignment_.rank(),
                                         mesh_.size());
  }
  groups_.emplace(job(), assignment_.rank(),
                  [&](schedules::Group, const std::string& key, int index, int size) {
                    return size == 1 ? nullptr
                                     : device_->Connect({rendezvous_->Section(key), index, size,
                                                         assignment_.host()});
                  });
}

absl::Status Rank::AnnounceStart() {
  auto& history = *progress_.history.mutable_steps();
  // A job that was stopped, and then shortened to end there, still owes its last evaluation.
  if (progress_.step == job().training().steps() && batches_->ValidationBatches() > 0) {
    ASSIGN_OR_RETURN(const double loss, Evaluate());
    if (!history.empty()) history.rbegin()->set_validation_loss(loss);
  }
  v1::EngineEvent event;
  event.mutable_started()->set_step(progress_.step);
  event.mutable_started()->set_resumed_from(checkpoints_->resumed_from());
  *event.mutable_started()->mutable_runtime() = device_->Describe(mesh_.size());
  Report(event);
  for (int first = 0; first < history.size(); first += kHistoryPage) {
    event.mutable_history()->mutable_steps()->Assign(
        history.begin() + first, history.begin() + std::min(first + kHistoryPage, history.size()));
    Report(event);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Finished> Rank::Train() {
  const int64_t last = job().training().steps();
  timer_.Take();
  for (bool stop = false; !stop && progress_.step < last;) {
    ASSIGN_OR_RETURN(stop, Step());
    if (stop || progress_.step == last || Due(progress_.step, job().checkpoint().interval())) {
      RETURN_IF_ERROR(
          WithContext(Save(), absl::StrCat("saving the checkpoint of step ", progress_.step)));
    }
  }
  rendezvous_->Leave();
  v1::Finished finished;
  finished.set_step(progress_.step);
  finished.set_stopped(progress_.step < last);
  return finished;
}

absl::StatusOr<bool> Rank::Step() {
  const v1::Training& training = job().training();
  const int64_t step = progress_.step + 1;
  timer_.Enter(Phase::kData);
  ASSIGN_OR_RETURN(const model::Samples batch, batches_->NextStep());
  const bool tracing = step == job().trace().step();
  nn::Trace trace = tracing ? nn::Trace(assignment_.rank()) : nn::Trace();
  auto [metrics, stop] =
      trainer_->Step(batch, spec::LearningRate(job().optimizer(), step, training.steps()),
                     WorkerLink::StopRequested, timer_, trace);
  if (tracing) WriteTrace(trace);
  if ((step == training.steps() || Due(step, training.eval_interval())) &&
      batches_->ValidationBatches() > 0) {
    ASSIGN_OR_RETURN(const double loss, Evaluate());
    metrics.set_validation_loss(loss);
  }
  progress_.step = step;
  progress_.samples_consumed = batches_->samples_consumed();

  const nn::PhaseTimer::Seconds phases = timer_.Take();
  const double seconds = std::reduce(phases.begin(), phases.end());
  const int64_t tokens = int64_t{training.global_batch_size()} * job().data().sequence_length();
  metrics.set_step(step);
  metrics.set_step_seconds(seconds);
  metrics.set_tokens_per_second(tokens / seconds);
  v1::EngineEvent event;
  *event.mutable_step() = metrics;
  for (size_t i = 0; i < phases.size(); ++i) {
    (*event.mutable_step()->mutable_phase_seconds())[nn::kPhaseNames[i]] = phases[i];
  }
  Report(event);
  if (assignment_.rank() == 0) {
    metrics.clear_expert_load();
    *progress_.history.add_steps() = metrics;
  }

  skipped_in_a_row_ = metrics.skipped() ? skipped_in_a_row_ + 1 : 0;
  if (skipped_in_a_row_ == 1) {
    Notify(absl::StrCat("step ", step, " was skipped, because its gradient is not finite"));
  }
  const bool ends_untrained = step == training.steps() && trainer_->optimizer().updates() == 0;
  if (skipped_in_a_row_ == kMostSkippedInARow || ends_untrained) {
    // Rank 0 has reported the step before any rank's failure ends the job.
    rendezvous_->Leave();
    return absl::AbortedError(absl::StrCat("the gradient was not finite in steps ",
                                           step - skipped_in_a_row_ + 1, " to ", step,
                                           "; check the initial weights and the learning rate"));
  }
  return stop;
}

absl::StatusOr<double> Rank::Evaluate() {
  timer_.Enter(Phase::kEvaluation);
  return trainer_->Evaluate(batches_->ValidationBatches(),
                            [&](int64_t batch) { return batches_->Validation(batch); });
}

absl::Status Rank::Save() {
  timer_.Enter(Phase::kCheckpoint);
  ASSIGN_OR_RETURN(const std::string path, checkpoints_->Save(trainer_->optimizer(), progress_));
  v1::EngineEvent event;
  event.mutable_checkpoint_saved()->set_step(progress_.step);
  event.mutable_checkpoint_saved()->set_path(path);
  Report(event);
  if (const absl::Status pruned = checkpoints_->Prune(); !pruned.ok()) {
    Notify(absl::StrCat("old checkpoints were not removed: ", pruned.message()));
  }
  return absl::OkStatus();
}

void Rank::WriteTrace(const nn::Trace& trace) {
  const std::vector<std::string> events = rendezvous_->Gather(trace.Events());
  if (assignment_.rank() != 0) return;
  const std::string& path = job().trace().file();
  std::ofstream file(path);
  file << "{\"traceEvents\":[\n" << absl::StrJoin(events, ",\n") << "\n]}\n" << std::flush;
  Notify(
      file ? absl::StrCat("the trace of step ", job().trace().step(), " is in ", path)
           : absl::StrCat("the trace could not be written to ", path, ": ", std::strerror(errno)));
}

void Rank::Report(const v1::EngineEvent& event) {
  if (assignment_.rank() == 0) link_.Send(event);
}

void Rank::Notify(const std::string& text) {
  v1::EngineEvent event;
  event.mutable_notice()->set_text(text);
  Report(event);
}

}  // namespace baton::engine
