#include "worker/engine/rank.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/activity.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "spec/learning_rate.h"
#include "worker/engine/self_check.h"

namespace baton::engine {
namespace {

using nn::Phase;

// One bad batch is worth skipping. This many in a row mean that the weights are at fault.
constexpr int kMostSkippedInARow = 10;
constexpr int kHistoryPage = 4096;

bool Due(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

}  // namespace

Rank::Rank(v1::RankAssignment assignment, WorkerLink& link, Heart& heart)
    : assignment_(std::move(assignment)), mesh_(job().parallelism()), link_(link), heart_(heart) {}

absl::Status Rank::Start() {
  heart_.Enter(v1::PHASE_STARTUP, 0, "opening the device");
  ASSIGN_OR_RETURN(device_, Device::Open(job(), assignment_.device_index()));
  heart_.Enter(v1::PHASE_STARTUP, 0, "opening the data");
  ASSIGN_OR_RETURN(corpus_,
                   data::Corpus::Open(job().data(), job().seed(), job().model().vocab_size()));
  heart_.Enter(v1::PHASE_STARTUP, 0, "meeting the other ranks");
  Connect();
  heart_.Enter(v1::PHASE_STARTUP, 0, "checking the kernels");
  SelfCheck(*device_, assignment_.rank(), *rendezvous_);
  runtime_ = device_->Describe(mesh_.size());
  if (assignment_.rank() == 0) device_->AddPeakFlops(runtime_);
  meter_.emplace(job(), corpus_->sampler().model_tokens(), runtime_.peak_flops() * mesh_.size());
  tracer_.emplace(assignment_, *rendezvous_, link_);
  heart_.Enter(v1::PHASE_LOAD, 0, "building the model");
  trainer_.emplace(job(), Trainer::Programs{assignment_.program(), assignment_.evaluation()},
                   *device_, *groups_);
  ASSIGN_OR_RETURN(StartPoint start, LoadStartPoint(assignment_, *corpus_, *rendezvous_,
                                                    trainer_->optimizer(), link_));
  progress_ = start.progress;
  trainer_->RestoreScaling(progress_.scaling());
  batches_.emplace(*corpus_, job(), data_index(), progress_, device_->options().device());
  RETURN_IF_ERROR(EvaluateIfOwed(start.history));
  saver_.emplace(assignment_, start, rendezvous_->Branch("saves"), trainer_->optimizer(), link_,
                 heart_);
  if (start.rolled_back) {
    RETURN_IF_ERROR(Save(Saver::Kind::kEssential));
    start.resumed_from = checkpoint::CheckpointId{job().checkpoint().directory(),
                                                  progress_.attempt(), progress_.step()}
                             .Path();
  }
  AnnounceStart(start);
  return absl::OkStatus();
}

void Rank::Release() {
  if (saver_) saver_->Release();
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

// A job that was stopped, and then shortened to end there, still owes its last evaluation.
absl::Status Rank::EvaluateIfOwed(v1::MetricsHistory& history) {
  if (progress_.step() < job().training().steps()) return absl::OkStatus();
  v1::StepMetrics unused;
  return Evaluate(progress_.step(),
                  history.steps().empty() ? unused : *history.mutable_steps()->rbegin());
}

void Rank::AnnounceStart(const StartPoint& start) {
  if (assignment_.rank() != 0) return;
  for (const std::string& notice : start.notices) Notify(notice);
  v1::EngineEvent event;
  v1::Started& started = *event.mutable_started();
  started.set_step(progress_.step());
  started.set_resumed_from(start.resumed_from);
  *started.mutable_runtime() = runtime_;
  started.set_can_profile(true);
  for (const int64_t step : saver_->KeptSteps()) started.add_kept_steps(step);
  Report(event);

  // The last step is always sent: it is the job's latest, and may have gained an evaluation.
  const int64_t known = std::min(assignment_.history_after(), progress_.step() - 1);
  const auto& history = start.history.steps();
  for (auto first = std::ranges::upper_bound(history, known, {}, &v1::StepMetrics::step);
       first != history.end();) {
    const auto end = first + std::min<int64_t>(kHistoryPage, history.end() - first);
    event.mutable_history()->mutable_steps()->Assign(std::exchange(first, end), end);
    Report(event);
  }
}

absl::StatusOr<v1::Finished> Rank::Train() {
  const int64_t last = job().training().steps();
  timer_.Take();
  for (bool ends = progress_.step() >= last; !ends;) {
    ASSIGN_OR_RETURN(const Wishes wishes, Step());
    RETURN_IF_ERROR(saver_->Check());
    ends = wishes.stop || progress_.step() == last;
    tracer_->EndStep(progress_.step(), ends);
    if (wishes.profile) tracer_->BeginProfile();
    if (ends || wishes.save || Due(progress_.step(), job().checkpoint().interval()) ||
        Due(progress_.step(), job().checkpoint().keep_every())) {
      RETURN_IF_ERROR(Save(ends ? Saver::Kind::kEssential : Saver::Kind::kRoutine));
    }
  }
  rendezvous_->Leave();
  v1::Finished finished;
  finished.set_step(progress_.step());
  finished.set_stopped(progress_.step() < last);
  return finished;
}

absl::StatusOr<Wishes> Rank::Step() {
  const v1::Training& training = job().training();
  const int64_t step = progress_.step() + 1;
  const WorkClock work;
  timer_.Enter(Phase::kData);
  heart_.Enter(v1::PHASE_STEP, step, "reading the batch");
  nn::Trace trace = tracer_->BeginStep(step);
  nn::Trace::Span whole = trace.Mark(absl::StrCat("step ", step));
  nn::Trace::Span reading = trace.Mark("reading the batch");
  ASSIGN_OR_RETURN(const model::DeviceBatch batch, batches_->NextStep());
  reading.reset();
  const double learning_rate =
      spec::LearningRate(job().optimizer(), step - progress_.schedule_start(),
                         training.steps() - progress_.schedule_start());
  const auto report = [&] {
    return RankReport{{WorkerLink::StopRequested(), saver_->Wanted(), link_.has_profile_request()},
                      work.Seconds(),
                      ResidentBytes()};
  };
  auto [metrics, wishes] = trainer_->Step(step, batch, learning_rate, report, timer_, trace);
  whole.reset();
  tracer_->WriteJobTrace(step, trace);
  if (step == training.steps() || Due(step, training.eval_interval())) {
    const nn::Trace::Span evaluating = trace.Mark("evaluation");
    RETURN_IF_ERROR(Evaluate(step, metrics));
  }
  progress_.set_step(step);
  progress_.set_samples_consumed(batches_->samples_consumed());

  metrics.set_step(step);
  meter_->Fill(timer_.Take(), metrics);
  if (assignment_.rank() == 0) link_.SendStep(metrics);
  saver_->Record(metrics);
  RETURN_IF_ERROR(CheckSkipped(metrics));
  return wishes;
}

absl::Status Rank::CheckSkipped(const v1::StepMetrics& metrics) {
  const int64_t step = progress_.step();
  skipped_in_a_row_ = metrics.skipped() ? skipped_in_a_row_ + 1 : 0;
  // While the loss scale can still fall, an overflow is how the right one is found.
  const bool lowers_scale = metrics.loss_scale() > job().precision().loss_scale().minimum();
  skipped_without_remedy_ = metrics.skipped() && !lowers_scale ? skipped_without_remedy_ + 1 : 0;
  if (skipped_in_a_row_ == 1) {
    Notify(absl::StrCat("step ", step, " was skipped, because its gradient is not finite",
                        lowers_scale ? "; the loss scale is halved until it is" : ""));
  }
  const bool ends_untrained =
      step == job().training().steps() && trainer_->optimizer().updates() == 0;
  if (skipped_without_remedy_ == kMostSkippedInARow || ends_untrained) {
    // Rank 0 has reported the steps, which go with a beat, and any save before a rank's failure
    // ends the job.
    heart_.Beat();
    RETURN_IF_ERROR(saver_->Finish());
    rendezvous_->Leave();
    return absl::AbortedError(absl::StrCat(
        "the gradient was not finite in steps ", step - skipped_in_a_row_ + 1, " to ", step,
        lowers_scale ? "; lower precision.loss_scale.initial"
                     : "; check the initial weights and the learning rate"));
  }
  return absl::OkStatus();
}

absl::Status Rank::Evaluate(int64_t step, v1::StepMetrics& metrics) {
  if (corpus_->validation().size() > 0) {
    ASSIGN_OR_RETURN(const double loss, Loss(corpus_->validation(), step));
    metrics.set_validation_loss(loss);
  }
  metrics.clear_validation_losses();
  for (const std::unique_ptr<data::SampleSet>& source : corpus_->validation_sources()) {
    ASSIGN_OR_RETURN(const double loss, Loss(*source, step));
    v1::SourceLoss& entry = *metrics.add_validation_losses();
    entry.set_name(source->name());
    entry.set_loss(loss);
  }
  if (step == job().training().steps() && corpus_->test().size() > 0) {
    ASSIGN_OR_RETURN(const double loss, Loss(corpus_->test(), step));
    metrics.set_test_loss(loss);
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Rank::Loss(const data::SampleSet& set, int64_t step) {
  timer_.Enter(Phase::kEvaluation);
  heart_.Enter(v1::PHASE_EVALUATION, step, "reading the batch");
  const EvaluationBatches batches(set, job(), data_index());
  return trainer_->Evaluate(batches.count(), [&](int64_t batch) {
    Activity::Current().Begin("reading the batch");
    return batches.Read(batch);
  });
}

absl::Status Rank::Save(Saver::Kind kind) {
  timer_.Enter(Phase::kCheckpoint);
  heart_.Enter(v1::PHASE_SAVE, progress_.step(), "copying its state");
  *progress_.mutable_scaling() = trainer_->SaveScaling();
  if (progress_.scaling().ByteSizeLong() == 0) progress_.clear_scaling();
  return saver_->Save(progress_, kind);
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
