#include "benchmarks/scale/simulated_cluster.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "baton/v1/worker.grpc.pb.h"
#include "proto/rank_key.h"
#include "spec/version.h"

namespace baton::scale {
namespace {

constexpr int kStepsInAMessage = 2000;
constexpr int kLayers = 24;
constexpr int kExperts = 64;

void FillStep(int64_t number, bool live, v1::StepMetrics& step) {
  step.set_step(number);
  step.set_lm_loss(2 + 1.0 / number);
  step.set_aux_loss(0.01);
  step.set_grad_norm(0.5);
  step.set_learning_rate(1e-4);
  step.set_step_seconds(1);
  step.set_tokens_per_second(1e6);
  for (const char* phase : {"data", "forward", "backward", "optimizer"}) {
    (*step.mutable_phase_seconds())[phase] = 0.25;
  }
  for (int layer = 0; live && layer < kLayers; ++layer) {
    v1::ExpertLoad& load = *step.add_expert_load();
    load.set_layer(layer);
    load.mutable_tokens()->Resize(kExperts, 65'536);
  }
}

}  // namespace

class SimulatedCluster::Worker final
    : public grpc::ClientBidiReactor<v1::AttachRequest, v1::AttachResponse> {
 public:
  Worker(const agent::Dialer& dialer, int number, int slots)
      : stub_(v1::WorkerService::NewStub(dialer.Dial())) {
    v1::Hello& hello = *outgoing_.emplace_back().mutable_hello();
    hello.set_protocol(v1::PROTOCOL_V1);
    hello.set_job_version(spec::kJobVersion);
    hello.set_worker_id(absl::StrCat("id-", number));
    hello.set_name(absl::StrCat("node-", number));
    hello.set_node(hello.name());
    hello.set_build("simulated");
    hello.set_device(v1::DEVICE_CUDA);
    hello.set_slots(slots);
    hello.set_slot_memory_bytes(int64_t{80} << 30);
    // The listen queue may overflow when all connect at once.
    context_.set_wait_for_ready(true);
    stub_->async()->Attach(&context_, this);
    // The ticker writes too, so the call must not end before it has seen the stream break.
    AddHold();
    StartWrite(&outgoing_.front());
    StartRead(&incoming_);
    StartCall();
  }

  ~Worker() override {
    context_.TryCancel();
    done_.WaitForNotification();
  }

  bool welcomed() const {
    absl::MutexLock lock(mutex_);
    return welcomed_;
  }

  absl::Status health() const { return done_.HasBeenNotified() ? ending_ : absl::OkStatus(); }

  // Once a second.
  void Tick() {
    absl::MutexLock lock(mutex_);
    if (!welcomed_) return;
    v1::WorkerHeartbeat& beats = *outgoing_.emplace_back().mutable_heartbeat();
    for (auto& [key, rank] : ranks_) {
      v1::RankHeartbeat& beat = *beats.add_ranks();
      *beat.mutable_id() = IdOf(key);
      beat.set_silent_seconds(0.1);
      v1::Heartbeat& state = *beat.mutable_heartbeat();
      state.set_phase(v1::PHASE_STEP);
      state.set_step(rank.step + 1);
      state.set_progress(rank.step * 1000);
      state.set_operation("forward of microbatch 3");
      state.set_last_collective("all-to-all on the expert group");
      state.set_collectives(rank.step * 200);
      if (rank.last_step != kEndless) continue;
      ++rank.step;
      if (key.rank != 0) continue;
      FillStep(rank.step, /*live=*/true, *NewEvent(key).mutable_engine()->mutable_step());
      NewEvent(key).mutable_output()->add_lines(absl::StrCat("finished step ", rank.step));
    }
    Write();
  }

  void OnReadDone(bool ok) override {
    {
      absl::MutexLock lock(mutex_);
      broken_ = broken_ || !ok;
      welcomed_ = welcomed_ || incoming_.has_welcome();
      if (ok && incoming_.has_start()) Start(incoming_.start().assignment());
      if (ok && incoming_.has_kill()) Kill(KeyOf(incoming_.kill().id()));
      Write();
    }
    ok ? StartRead(&incoming_) : RemoveHold();
  }

  void OnWriteDone(bool ok) override {
    absl::MutexLock lock(mutex_);
    broken_ = broken_ || !ok;
    writing_ = false;
    outgoing_.pop_front();
    Write();
  }

  void OnDone(const grpc::Status& status) override {
    ending_ = absl::UnavailableError("a worker's stream ended: " + status.error_message());
    done_.Notify();
  }

 private:
  struct Rank {
    int64_t step = 0;
    int64_t last_step = 0;
  };

  v1::RankEvent& NewEvent(const RankKey& key) {
    v1::RankEvent& event = *events_.add_events();
    event.set_sequence(++sequence_);
    *event.mutable_id() = IdOf(key);
    return event;
  }

  void Start(const v1::RankAssignment& assignment) {
    const RankKey key = {assignment.job_id(), assignment.attempt(), assignment.rank()};
    const bool is_new = ranks_.emplace(key, Rank{0, assignment.spec().training().steps()}).second;
    if (!is_new || key.rank != 0) return;
    v1::Rendezvous& rendezvous = *NewEvent(key).mutable_engine()->mutable_rendezvous();
    rendezvous.set_host("simulated");
    rendezvous.set_port(1);
    NewEvent(key).mutable_engine()->mutable_started()->mutable_runtime()->set_backend("simulated");
  }

  void Kill(const RankKey& key) {
    if (ranks_.erase(key) > 0) NewEvent(key).mutable_exit()->set_killed(true);
  }

  // Returns whether the rank has ended.
  bool Rush(const RankKey& key, Rank& rank) {
    while (rank.step < rank.last_step && events_.events_size() < kStepsInAMessage) {
      FillStep(++rank.step, /*live=*/false, *NewEvent(key).mutable_engine()->mutable_step());
    }
    if (rank.step < rank.last_step) return false;
    NewEvent(key).mutable_engine()->mutable_checkpoint_saved()->set_step(rank.step);
    NewEvent(key).mutable_engine()->mutable_finished()->set_step(rank.step);
    NewEvent(key).mutable_exit()->set_clean(true);
    return true;
  }

  void Write() {
    if (writing_ || broken_) return;
    if (outgoing_.empty()) {
      for (auto next = ranks_.begin(); next != ranks_.end();) {
        const bool ended = next->second.last_step != kEndless && Rush(next->first, next->second);
        next = ended ? ranks_.erase(next) : std::next(next);
      }
      if (events_.events().empty()) return;
      outgoing_.emplace_back().mutable_events()->Swap(&events_);
    }
    writing_ = true;
    StartWrite(&outgoing_.front());
  }

  const std::unique_ptr<v1::WorkerService::Stub> stub_;
  grpc::ClientContext context_;
  v1::AttachResponse incoming_;
  absl::Status ending_;
  absl::Notification done_;

  // Guards the rest.
  mutable absl::Mutex mutex_;
  std::map<RankKey, Rank> ranks_;
  v1::RankEvents events_;
  int64_t sequence_ = 0;
  std::deque<v1::AttachRequest> outgoing_;
  bool writing_ = true;
  bool welcomed_ = false;
  bool broken_ = false;
};

SimulatedCluster::SimulatedCluster(const agent::Dialer& dialer, int workers, int slots) {
  for (int number = 0; number < workers; ++number) {
    workers_.push_back(std::make_unique<Worker>(dialer, number, slots));
  }
  ticker_ = std::thread(&SimulatedCluster::Tick, this);
}

SimulatedCluster::~SimulatedCluster() {
  stopping_.Notify();
  ticker_.join();
}

int SimulatedCluster::CountWelcomed() const {
  return std::ranges::count_if(workers_, &Worker::welcomed);
}

absl::Status SimulatedCluster::Health() const {
  for (const auto& worker : workers_) RETURN_IF_ERROR(worker->health());
  return absl::OkStatus();
}

// Spread over the second as real workers are, which gives the controller the least to batch.
void SimulatedCluster::Tick() {
  const absl::Duration spacing = absl::Seconds(1) / workers_.size();
  absl::Time due = absl::Now();
  for (size_t turn = 0; !stopping_.WaitForNotificationWithDeadline(due += spacing); ++turn) {
    workers_[turn % workers_.size()]->Tick();
  }
}

}  // namespace baton::scale
