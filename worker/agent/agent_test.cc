// A real worker and a real controller over gRPC, with fake_engine.cc for the ranks.

#include "worker/agent/agent.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "base/child_process.h"
#include "base/machine.h"
#include "base/testing.h"
#include "baton/v1/client.grpc.pb.h"
#include "controller/server.h"
#include "controller/testing.h"
#include "worker/agent/dial.h"

namespace baton::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using testing::FailsWith;

constexpr absl::Duration kPatience = absl::Seconds(40);
constexpr int kEndless = 100'000'000;

bool IsRunning(const std::string& pid) {
  std::string id, name, state;
  return std::ifstream("/proc/" + pid + "/stat") >> id >> name >> state && state != "Z";
}

// A call that waits for the controller, but not for ever.
struct Call : grpc::ClientContext {
  Call() {
    set_wait_for_ready(true);
    set_deadline(absl::ToChronoTime(absl::Now() + kPatience));
  }
};

class AgentTest : public ::testing::Test {
 protected:
  AgentTest() {
    server_options_.state_dir = folder_.Path("state");
    StartServer();
    server_options_.listen = server_->address();
    options_.controller = server_->address();
    options_.engine_path = "worker/agent/fake_engine";
    options_.device = v1::DEVICE_CPU;
    options_.slots = 2;
    options_.name = "node";
    stub_ = v1::JobService::NewStub(Dialer::Create(server_->address(), {}).value().Dial());
  }

  void StartServer() { server_ = controller::Server::Start(server_options_).value(); }

  void StartAgent() {
    agent_ = Agent::Start(options_).value();
    ASSERT_OK(agent_->WaitUntilRegistered(kPatience));
  }

  void Submit(const std::string& name, int ranks, int steps) {
    v1::SubmitJobRequest request;
    *request.mutable_spec() = controller::TestJob(folder_, name, ranks);
    request.mutable_spec()->mutable_training()->set_steps(steps);
    request.mutable_spec()->mutable_recovery()->set_max_restarts(0);
    v1::SubmitJobResponse response;
    Call call;
    const grpc::Status status = stub_->SubmitJob(&call, request, &response);
    ASSERT_TRUE(status.ok()) << status.error_message();
  }

  void Cancel(const std::string& name) {
    v1::CancelJobRequest request;
    request.set_job(name);
    v1::CancelJobResponse response;
    Call call;
    ASSERT_TRUE(stub_->CancelJob(&call, request, &response).ok());
  }

  // Watches until `done`, or else until the job has ended.
  v1::Job Await(const std::string& name, const std::function<bool(const v1::Job&)>& done = {}) {
    v1::WatchJobRequest request;
    request.set_job(name);
    v1::WatchJobResponse response;
    Call call;
    const auto reader = stub_->WatchJob(&call, request);
    while (reader->Read(&response)) {
      if (!done || !done(response.job())) continue;
      call.TryCancel();
      return response.job();
    }
    EXPECT_TRUE(reader->Finish().ok());
    return response.job();
  }

  std::unique_ptr<grpc::ClientReader<v1::StreamMetricsResponse>> Follow(Call& call,
                                                                        const std::string& name) {
    v1::StreamMetricsRequest request;
    request.set_job(name);
    request.set_follow(true);
    return stub_->StreamMetrics(&call, request);
  }

  static void ExpectEveryStep(grpc::ClientReader<v1::StreamMetricsResponse>& reader, int64_t last) {
    int64_t previous = 0;
    for (v1::StreamMetricsResponse response; reader.Read(&response);) {
      for (const v1::StepMetrics& step : response.steps()) ASSERT_EQ(step.step(), ++previous);
    }
    EXPECT_TRUE(reader.Finish().ok());
    EXPECT_EQ(previous, last);
  }

  const testing::ScratchDirectory folder_;
  controller::Server::Options server_options_;
  Agent::Options options_;
  std::unique_ptr<controller::Server> server_;
  std::unique_ptr<Agent> agent_;
  std::unique_ptr<v1::JobService::Stub> stub_;
};

TEST_F(AgentTest, AFollowerGetsEveryStepEvenIfItReadsOnlyAfterTheEnd) {
  Submit("job", 2, 2500);
  Call call;
  const auto reader = Follow(call, "job");
  StartAgent();
  EXPECT_EQ(Await("job").state(), v1::JOB_STATE_SUCCEEDED);
  ExpectEveryStep(*reader, 2500);

  Call unknown;
  EXPECT_EQ(Follow(unknown, "nobody")->Finish().error_code(), grpc::NOT_FOUND);
}

TEST_F(AgentTest, ARankStartsWithACleanSlate) {
  const OwnedFd inheritable(dup(0));
  signal(SIGUSR1, SIG_IGN);
  setenv("KMP_BLOCKTIME", "7", 1);
  setenv("BATON_TOKEN", "secret", 1);
  setenv("BATON_TOKEN_FILE", "/secret", 1);
  unsetenv("OMP_WAIT_POLICY");
  options_.device = v1::DEVICE_AUTO;
  options_.devices = RunProbe(options_.engine_path).value();
  options_.threads = UsableCores();
  StartAgent();
  Submit("first", 1, kEndless);
  Submit("describe", 1, 1);
  const v1::Job job = Await("describe");
  std::vector<std::string> notices;
  for (const v1::JobNotice& notice : job.notices()) notices.push_back(notice.text());
  const std::string threads = absl::StrCat(options_.threads);
  EXPECT_THAT(notices, ElementsAre("host 127.0.0.1, device 1, threads " + threads,
                                   "OMP_NUM_THREADS=" + threads, "MKL_NUM_THREADS=" + threads,
                                   "OMP_WAIT_POLICY=passive", "KMP_BLOCKTIME=7",
                                   "BATON_TOKEN=", "BATON_TOKEN_FILE=", "descriptors 0 1 2 3",
                                   "default signals", "own group"));
}

TEST_F(AgentTest, ACrashFailsTheJobWithItsOutputAndLeavesNoProcess) {
  StartAgent();
  Submit("crash", 2, 1);
  const v1::Job job = Await("crash");
  EXPECT_EQ(job.error().message(), "baton-engine was killed by signal 6 (Aborted)");
  EXPECT_EQ(job.error().rank(), 1);
  EXPECT_EQ(job.error().worker(), "node");
  EXPECT_THAT(job.error().log_tail(), EndsWith("chatter 19999\nlast words \\xff\n"));
  EXPECT_LE(job.error().log_tail().size(), 8192U);
  const absl::Time deadline = absl::Now() + kPatience;
  while (IsRunning(job.notices(0).text())) {
    ASSERT_LT(absl::Now(), deadline);
    absl::SleepFor(absl::Milliseconds(1));
  }
  Submit("next", 2, 1);
  EXPECT_EQ(Await("next").state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(AgentTest, NoStepIsLostWhileTheControllerRestarts) {
  StartAgent();
  Submit("job", 2, kEndless);
  int64_t step = 0;
  for (int restart = 0; restart < 3; ++restart) {
    step = Await("job", [&](const v1::Job& job) { return job.step() > step + 50; }).step();
    server_.reset();
    StartServer();
  }
  Cancel("job");
  const v1::Job job = Await("job");
  EXPECT_EQ(job.state(), v1::JOB_STATE_CANCELLED) << job.error().message();
  EXPECT_EQ(job.attempt(), 1);
  Call call;
  ExpectEveryStep(*Follow(call, "job"), job.step());
}

TEST_F(AgentTest, StoppingRequeuesJobsAndKillsRanksThatWillNotStop) {
  options_.stop_timeout = absl::Milliseconds(300);
  StartAgent();
  for (const char* name : {"job", "stubborn"}) {
    Submit(name, 1, kEndless);
    Await(name, [](const v1::Job& job) { return job.has_runtime(); });
  }
  agent_.reset();
  for (const char* name : {"job", "stubborn"}) {
    const v1::Job job = Await(name, [](const v1::Job&) { return true; });
    EXPECT_EQ(job.pending_reason(), "needs 1 cpu slot, but no worker is connected");
  }
}

TEST_F(AgentTest, BadAddressesAreNamed) {
  server_options_.state_dir.clear();
  EXPECT_THAT(controller::Server::Start(server_options_),
              FailsWith(server_->address() + ": Address already in use"));
  options_.advertise_address = "0.0.0.0";
  EXPECT_THAT(Agent::Start(options_), FailsWith("other ranks could not dial it"));
}

}  // namespace
}  // namespace baton::agent
