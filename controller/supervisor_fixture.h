#ifndef BATON_CONTROLLER_SUPERVISOR_FIXTURE_H_
#define BATON_CONTROLLER_SUPERVISOR_FIXTURE_H_

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/testing.h"
#include "controller/job_queries.h"
#include "controller/supervisor.h"
#include "controller/testing.h"
#include "spec/version.h"

namespace baton::controller {

// Records what the controller tells a worker.
struct FakeWorker final : WorkerLink {
  void Send(v1::AttachResponse message) override {
    if (message.has_acknowledgement()) acknowledged = message.acknowledgement().sequence();
    if (message.has_start()) {
      assignment = message.start().assignment();
      commands.push_back(absl::StrCat("start ", assignment.rank(), " in ", message.start().slot()));
    } else if (message.has_kill()) {
      commands.push_back(absl::StrCat("kill ", message.kill().id().rank()));
    } else if (message.has_examine()) {
      commands.push_back(absl::StrCat(message.examine().has_request() ? "examine " : "dismiss ",
                                      message.examine().session()));
    } else if (message.command().command().has_profile()) {
      commands.push_back(absl::StrCat("profile ", message.command().command().profile().steps()));
    } else if (message.has_command()) {
      const v1::EngineCommand& command = message.command().command();
      const int rank = message.command().id().rank();
      commands.push_back(command.has_stop() ? absl::StrCat("stop ", rank)
                         : command.has_save()
                             ? absl::StrCat("save ", command.save().request())
                             : absl::StrCat("send ", rank, " to ", command.rendezvous().port()));
    }
  }
  void Close(const absl::Status& reason) override { closed = reason; }

  // The commands since the last call.
  std::vector<std::string> Take() { return std::exchange(commands, {}); }

  v1::Hello hello;
  int64_t sequence = 0;
  int64_t acknowledged = 0;
  std::vector<std::string> commands;
  // The latest. Events are for its job and attempt.
  v1::RankAssignment assignment;
  std::optional<absl::Status> closed;
  // It sends no heartbeats.
  bool frozen = false;
};

// A supervisor with a store on disk and a clock that the test moves. Each helper ends with Advance.
class SupervisorTest : public ::testing::Test {
 protected:
  static constexpr absl::Duration kGrace = absl::Seconds(30);

  SupervisorTest() { Restart(); }

  // As after kill -9: nothing is saved on the way out.
  void Restart(std::string_view state = "state") {
    supervisor_.reset();
    jobs_.reset();
    jobs_ = JobTable::Open(JobStore::Open(folder_.Path(state)).value(), policy_, now_).value();
    const Offload offload = [this](absl::AnyInvocable<void()> work) {
      if (defer_work_) return deferred_.push_back(std::move(work));
      work();
    };
    supervisor_ =
        Supervisor::Create(*jobs_, {kGrace, [this] { return now_; }, offload, offload}).value();
  }

  // Workers send heartbeats meanwhile, which say nothing of their ranks.
  void Pass(absl::Duration time) {
    for (const absl::Time end = now_ + time; now_ < end;) {
      now_ = std::min(now_ + absl::Seconds(1), end);
      for (FakeWorker& worker : workers_) {
        if (!worker.frozen) supervisor_->Receive(worker.hello.worker_id(), &worker, {});
      }
      supervisor_->Advance();
    }
  }
  void Sweep() { Pass(Supervisor::kSweepPeriod); }

  FakeWorker& AddWorker(const std::string& name, int slots, v1::Device device = v1::DEVICE_CPU,
                        std::string_view build = "one") {
    FakeWorker& worker = workers_.emplace_back();
    worker.hello.set_protocol(v1::PROTOCOL_V1);
    worker.hello.set_job_version(spec::kJobVersion);
    worker.hello.set_worker_id(name + "-id");
    worker.hello.set_can_examine(true);
    worker.hello.set_name(name);
    worker.hello.set_node(name + "-node");
    worker.hello.set_build(build);
    worker.hello.set_device(device);
    worker.hello.set_slots(slots);
    worker.hello.set_slot_memory_bytes(1 << 30);
    Attach(worker, {});
    return worker;
  }

  // The worker holds `ranks`, each in the slot of that number.
  void Attach(FakeWorker& worker, const std::vector<int>& ranks) {
    v1::Hello hello = worker.hello;
    for (const int rank : ranks) {
      v1::HeldRank& held = *hello.add_ranks();
      *held.mutable_id() = Id(worker, rank);
      held.set_slot(rank);
    }
    ASSERT_OK(supervisor_->Attach(hello, &worker));
    supervisor_->Advance();
  }

  void Detach(FakeWorker& worker) {
    supervisor_->Detach(worker.hello.worker_id(), &worker);
    supervisor_->Advance();
  }

  absl::StatusOr<v1::Job> Submit(const v1::JobSpec& spec) {
    ASSIGN_OR_RETURN(AdmittedJob admitted, Admit(spec));
    absl::StatusOr<v1::Job> job = supervisor_->Submit(std::move(admitted));
    supervisor_->Advance();
    return job;
  }
  // `extra` is a JobSpec that is merged in.
  v1::JobSpec Spec(std::string_view name, int ranks, std::string_view extra = "") {
    v1::JobSpec spec = TestJob(folder_, name, ranks);
    spec.MergeFrom(testing::ParseProto<v1::JobSpec>(extra));
    return spec;
  }
  v1::Job Submit(std::string_view name, int ranks, std::string_view extra = "") {
    return Submit(Spec(name, ranks, extra)).value();
  }

  Steering& steering() { return supervisor_->steering(); }
  // Passes on the answer to a request.
  template <typename Answer>
  Answer Then(Answer answer) {
    supervisor_->Advance();
    return answer;
  }
  void Cancel(std::string_view name, bool force) {
    ASSERT_OK(Then(steering().Cancel(name, force)));
  }
  absl::StatusOr<v1::WorkerStatus> Cordon(std::string_view request) {
    return Then(steering().Cordon(testing::ParseProto<v1::CordonWorkerRequest>(request)));
  }
  absl::StatusOr<v1::WorkerStatus> Uncordon(std::string_view request) {
    auto worker = steering().Uncordon(testing::ParseProto<v1::UncordonWorkerRequest>(request));
    Sweep();
    return worker;
  }

  void Tell(FakeWorker& worker, const v1::AttachRequest& message) {
    supervisor_->Receive(worker.hello.worker_id(), &worker, message);
    supervisor_->Advance();
  }
  void Leave(FakeWorker& worker) {
    Tell(worker, testing::ParseProto<v1::AttachRequest>("leaving {}"));
  }

  // `text` is a RankEvent. Returns the message, for repeating.
  v1::AttachRequest Report(FakeWorker& worker, int rank, std::string_view text) {
    v1::AttachRequest message;
    v1::RankEvent& event = *message.mutable_events()->add_events();
    event = testing::ParseProto<v1::RankEvent>(text);
    event.set_sequence(++worker.sequence);
    *event.mutable_id() = Id(worker, rank);
    Tell(worker, message);
    return message;
  }
  v1::AttachRequest Emit(FakeWorker& worker, int rank, std::string_view engine_event) {
    return Report(worker, rank, absl::StrCat("engine {", engine_event, "}"));
  }
  v1::AttachRequest Step(FakeWorker& worker, int step) {
    return Emit(worker, 0, absl::StrCat("step { step: ", step, " expert_load { tokens: 9 } }"));
  }
  void Finish(FakeWorker& worker, int rank, bool stopped = false) {
    Emit(worker, rank, stopped ? "finished { stopped: true }" : "finished {}");
    Report(worker, rank, "exit { clean: true }");
  }
  void ReportKilled(FakeWorker& worker, int rank) { Report(worker, rank, "exit { killed: true }"); }

  void Crash(FakeWorker& worker, int rank, int signal) {
    Report(worker, rank, absl::StrCat("exit { description: 'died' signal: ", signal, " }"));
  }
  // Rank 0 loads the checkpoint of step `from`, if that is not 0, and trains to step `to`.
  void Train(FakeWorker& worker, int from, int to) {
    Emit(worker, 0,
         absl::StrCat("started { step: ", from, " resumed_from: '",
                      from > 0 ? absl::StrCat(from) : "", "' }"));
    for (int step = from + 1; step <= to; ++step) Step(worker, step);
  }
  void Saved(FakeWorker& worker, int step, std::string_view extra = "") {
    Emit(worker, 0, absl::Substitute("checkpoint_saved { step: $0 path: '$0' $1 }", step, extra));
  }
  // `text` is a RankHeartbeat. The next sweep judges it.
  void Beat(FakeWorker& worker, int rank, std::string_view text) {
    v1::AttachRequest message;
    v1::RankHeartbeat& report = *message.mutable_heartbeat()->add_ranks();
    report = testing::ParseProto<v1::RankHeartbeat>(text);
    *report.mutable_id() = Id(worker, rank);
    Tell(worker, message);
  }

  // The texts of the job's events of one kind.
  std::vector<std::string> Events(v1::EventKind kind, std::string_view name = "job") {
    v1::ListEventsRequest request;
    request.set_job(name);
    const v1::ListEventsResponse response = ListEvents(*jobs_, request).value();
    std::vector<std::string> texts;
    for (const v1::JobEvent& event : response.events()) {
      if (event.kind() == kind) texts.push_back(event.text());
    }
    return texts;
  }

  v1::Job Get(std::string_view name = "job") { return jobs_->Get(name).value(); }

  std::vector<int> StoredSteps() {
    std::vector<int> numbers;
    const StepPage page = ReadSteps(*jobs_, Get().id(), 0).value();
    numbers.reserve(page.steps.size());
    for (const v1::StepMetrics& step : page.steps) numbers.push_back(step.step());
    return numbers;
  }

  const testing::ScratchDirectory folder_;
  absl::Time now_ = absl::FromUnixSeconds(1000);
  // Takes effect at the next Restart.
  Policy policy_;
  // Leaves compiling and planning to the test.
  bool defer_work_ = false;
  std::vector<absl::AnyInvocable<void()>> deferred_;
  std::deque<FakeWorker> workers_;
  std::unique_ptr<JobTable> jobs_;
  std::unique_ptr<Supervisor> supervisor_;

 private:
  static v1::RankId Id(const FakeWorker& worker, int rank) {
    return IdOf({worker.assignment.job_id(), worker.assignment.attempt(), rank});
  }
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_SUPERVISOR_FIXTURE_H_
