#include "controller/worker_pool.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/terminal_text.h"
#include "spec/names.h"

namespace baton::controller {
namespace {

constexpr int kMaxSlots = 1 << 16;

absl::Status CheckHello(const v1::Hello& hello) {
  if (hello.protocol() != v1::PROTOCOL_V1) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the worker speaks protocol ", static_cast<int>(hello.protocol()), " and the controller ",
        static_cast<int>(v1::PROTOCOL_V1), "; run the same version of Baton on both"));
  }
  if (hello.worker_id().empty() || hello.name().empty() || hello.slots() < 1 ||
      hello.slots() > kMaxSlots ||
      (hello.device() != v1::DEVICE_CPU && hello.device() != v1::DEVICE_CUDA)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker needs an id, a name, a device and 1 to ", kMaxSlots, " slots"));
  }
  return absl::OkStatus();
}

v1::EngineCommand& CommandTo(const RankKey& rank, v1::AttachResponse& message) {
  *message.mutable_command()->mutable_id() = IdOf(rank);
  return *message.mutable_command()->mutable_command();
}

}  // namespace

Worker* WorkerPool::Find(const std::string& id) {
  const auto found = workers_.find(id);
  return found == workers_.end() ? nullptr : &found->second;
}

Worker& WorkerPool::Expect(const std::string& id, const std::string& name, absl::Time now) {
  Worker& worker = workers_[id];
  worker.name = name;
  worker.last_contact = now;
  return worker;
}

absl::Status WorkerPool::Attach(const v1::Hello& hello, WorkerLink* link, absl::Time now) {
  RETURN_IF_ERROR(CheckHello(hello));
  missed_since_.erase(hello.worker_id());
  Worker& worker = workers_[hello.worker_id()];
  if (worker.link != nullptr) worker.link->Close(absl::AbortedError("the worker has reconnected"));
  worker.name = hello.name();
  worker.node = hello.node();
  worker.build = hello.build();
  worker.job_version = hello.job_version();
  worker.can_examine = hello.can_examine();
  worker.device = hello.device();
  worker.slots = hello.slots();
  worker.slot_memory = hello.slot_memory_bytes();
  worker.link = link;
  worker.last_contact = now;
  worker.received = 0;
  worker.counted_lost = false;
  for (const v1::HeldRank& rank : hello.ranks()) worker.ranks[KeyOf(rank.id())] = rank.slot();
  LOG(INFO) << "Worker " << TerminalLine(worker.name) << " connected; "
            << spec::EnumName(worker.device) << " slots: " << worker.slots
            << ", ranks: " << hello.ranks_size();
  v1::AttachResponse welcome;
  welcome.mutable_welcome();
  link->Send(std::move(welcome));
  return absl::OkStatus();
}

void WorkerPool::Detach(const std::string& id, absl::Time now) {
  Worker& worker = workers_.at(id);
  LOG(INFO) << "Worker " << TerminalLine(worker.name)
            << " disconnected; ranks: " << worker.ranks.size();
  worker.link = nullptr;
  // A stream that times out is no sign of life, and must not start the grace again.
  if (now - worker.last_contact < 3 * kHeartbeatPeriod) worker.last_contact = now;
  owed_.erase(id);
  leaving_.erase(id);
  if (!worker.ranks.empty()) return;
  if (!worker.leaving) missed_since_[id] = now;
  workers_.erase(id);
}

std::map<std::string, Worker> WorkerPool::RemoveLost(absl::Duration grace, absl::Time now) {
  losses_ +=
      std::erase_if(missed_since_, [&](const auto& entry) { return now - entry.second >= grace; });
  std::map<std::string, Worker> lost;
  for (auto next = workers_.begin(); next != workers_.end();) {
    const auto entry = next++;
    WorkerLink* link = entry->second.link;
    const absl::Duration limit = link == nullptr ? grace : grace + kHeartbeatPeriod;
    if (now - entry->second.last_contact < limit) continue;
    if (link != nullptr) link->Close(absl::UnavailableError("the worker was silent for too long"));
    CountLoss(entry->first);
    owed_.erase(entry->first);
    leaving_.erase(entry->first);
    lost.insert(workers_.extract(entry));
  }
  return lost;
}

void WorkerPool::CountLoss(const std::string& id) {
  Worker& worker = workers_.at(id);
  if (!worker.leaving && !std::exchange(worker.counted_lost, true)) ++losses_;
}

void WorkerPool::Excuse(absl::Duration pause, absl::Time now) {
  for (auto& [id, worker] : workers_) {
    worker.last_contact = std::min(worker.last_contact + pause, now);
  }
}

void WorkerPool::Received(const std::string& id, const v1::RankEvent& event) {
  Worker& worker = workers_.at(id);
  worker.received = event.sequence();
  owed_.insert(id);
  if (event.has_exit()) worker.ranks.erase(KeyOf(event.id()));
}

void WorkerPool::Leave(const std::string& id) {
  Worker& worker = workers_.at(id);
  LOG(INFO) << "Worker " << TerminalLine(worker.name) << " is shutting down";
  worker.leaving = true;
  leaving_.insert(id);
}

void WorkerPool::Acknowledge(bool all) {
  for (const std::string& id : leaving_) {
    const Worker& worker = workers_.at(id);
    if (worker.ranks.empty()) worker.link->Close(absl::OkStatus());
  }
  if (!all) return;
  for (const std::string& id : std::exchange(owed_, {})) {
    const Worker& worker = workers_.at(id);
    v1::AttachResponse message;
    message.mutable_acknowledgement()->set_sequence(worker.received);
    worker.link->Send(std::move(message));
  }
}

v1::AttachResponse KillCommand(const RankKey& rank) {
  v1::AttachResponse message;
  *message.mutable_kill()->mutable_id() = IdOf(rank);
  return message;
}

v1::AttachResponse StopCommand(const RankKey& rank) {
  v1::AttachResponse message;
  CommandTo(rank, message).mutable_stop();
  return message;
}

v1::AttachResponse SaveCommand(const RankKey& rank, int64_t request) {
  v1::AttachResponse message;
  CommandTo(rank, message).mutable_save()->set_request(request);
  return message;
}

v1::AttachResponse ProfileCommand(const RankKey& rank, const v1::Profile& profile) {
  v1::AttachResponse message;
  *CommandTo(rank, message).mutable_profile() = profile;
  return message;
}

v1::AttachResponse RendezvousCommand(const RankKey& rank, const v1::Rendezvous& rendezvous) {
  v1::AttachResponse message;
  *CommandTo(rank, message).mutable_rendezvous() = rendezvous;
  return message;
}

}  // namespace baton::controller
