#include "worker/agent/agent.h"

#include <unistd.h>

#include <utility>

#include "absl/base/call_once.h"
#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/machine.h"
#include "base/status_macros.h"
#include "base/terminal_text.h"
#include "proto/message_limits.h"
#include "spec/version.h"
#include "worker/agent/connection.h"
#include "worker/agent/outbox.h"
#include "worker/agent/ranks.h"

namespace baton::agent {
namespace {

// How long a stopping worker tries to deliver its last events.
constexpr absl::Duration kReleaseTimeout = absl::Seconds(5);
// A message wakes a dozen threads on its way to the controller's clients. For each of many short
// steps, that would take several percent of the machine.
constexpr absl::Duration kStepPace = absl::Milliseconds(500);

v1::Hello Introduce(const std::string& name, const std::string& node, const SlotPlan& plan,
                    const EngineFile& engine) {
  v1::Hello hello;
  hello.set_protocol(v1::PROTOCOL_V1);
  hello.set_job_version(spec::kJobVersion);
  hello.set_worker_id(
      absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(absl::BitGen()), absl::kZeroPad16)));
  hello.set_can_examine(true);
  hello.set_name(name);
  hello.set_node(TerminalLine(node.empty() ? HostName() : node));
  hello.set_build(engine.build());
  hello.set_device(plan.device);
  hello.set_slots(plan.slots);
  hello.set_slot_memory_bytes(plan.memory);
  return hello;
}

// Finds a wrong address now, rather than in the first job.
absl::Status CheckAdvertised(const std::string& host) {
  if (host.empty()) return absl::OkStatus();
  const absl::Status usable = host == "0.0.0.0" || host == "::"
                                  ? absl::UnavailableError("other ranks could not dial it")
                                  : CheckCanListen({host, 0});
  if (usable.ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the advertised address must be one name or IP address of this machine, without a port, but ",
      host, " is not: ", usable.message()));
}

}  // namespace

struct Agent::Parts {
  Parts(const Options& options, const std::string& name, Dialer controller, EngineFile engine,
        const SlotPlan& plan)
      : hello(Introduce(name, options.node, plan, engine)),
        plan(plan),
        stop_timeout(options.stop_timeout),
        ranks(std::move(engine), plan, outbox),
        connection(std::move(controller), hello, options.advertise_address, outbox, ranks) {}

  const v1::Hello hello;
  const SlotPlan plan;
  const absl::Duration stop_timeout;
  absl::once_flag stopped;
  Outbox outbox{{}, kStepPace};
  Ranks ranks;
  Connection connection;
};

absl::StatusOr<std::unique_ptr<Agent>> Agent::Start(const Options& options) {
  ASSIGN_OR_RETURN(Dialer controller, Dialer::Create(options.controller, options.credentials));
  RETURN_IF_ERROR(CheckAdvertised(options.advertise_address));
  const std::string name =
      TerminalLine(options.name.empty() ? absl::StrCat(HostName(), "-", getpid()) : options.name);
  if (name.size() > kMaxNameBytes || TerminalLine(options.node).size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker's name or node has at most ", kMaxNameBytes, " bytes"));
  }
  ASSIGN_OR_RETURN(const std::string engine_path, FindEngine(options.engine_path));
  ASSIGN_OR_RETURN(EngineFile engine, EngineFile::Open(engine_path));
  v1::DeviceReport devices = options.devices.value_or(v1::DeviceReport());
  if (!options.devices && options.device != v1::DEVICE_CPU) {
    ASSIGN_OR_RETURN(devices, ProbeDevices(engine_path));
    LOG_IF(INFO, devices.gpus().empty()) << "No GPU: " << devices.no_gpu_reason();
  }
  ASSIGN_OR_RETURN(const SlotPlan plan, PlanSlots(options.device, options.slots, options.threads,
                                                  devices, UsableCores()));
  return absl::WrapUnique(new Agent(
      std::make_unique<Parts>(options, name, std::move(controller), std::move(engine), plan)));
}

Agent::Agent(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Agent::~Agent() { Stop(); }

absl::Status Agent::WaitUntilRegistered(absl::Duration timeout) {
  return parts_->connection.WaitUntilRegistered(timeout);
}

void Agent::Stop() {
  absl::call_once(parts_->stopped, [this] {
    parts_->outbox.Leave();
    parts_->ranks.StopAll();
    if (!parts_->ranks.AwaitExits(absl::Now() + parts_->stop_timeout)) {
      LOG(WARNING) << "Killing the ranks that did not stop within " << parts_->stop_timeout;
      Kill();
      parts_->ranks.AwaitExits(absl::InfiniteFuture());
    }
    parts_->connection.AwaitRelease(kReleaseTimeout);
    parts_->connection.Close();
  });
}

void Agent::Kill() {
  parts_->outbox.Leave();
  parts_->ranks.KillAll();
}

const std::string& Agent::name() const { return parts_->hello.name(); }
const std::string& Agent::build() const { return parts_->hello.build(); }
const SlotPlan& Agent::plan() const { return parts_->plan; }

}  // namespace baton::agent
