#include "controller/core.h"

#include <utility>

#include "absl/memory/memory.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"

namespace baton::controller {

absl::StatusOr<std::unique_ptr<Core>> Core::Start(const std::string& state_dir,
                                                  const Policy& policy,
                                                  absl::Duration worker_grace) {
  auto core = absl::WrapUnique(new Core());
  ASSIGN_OR_RETURN(std::unique_ptr<JobStore> store, JobStore::Open(state_dir));
  ASSIGN_OR_RETURN(core->jobs_, JobTable::Open(std::move(store), policy, absl::Now()));
  ASSIGN_OR_RETURN(
      core->supervisor_,
      Supervisor::Create(*core->jobs_, {worker_grace, absl::Now, core->OffloadTo(core->compiler_),
                                        core->OffloadTo(core->planner_)}));
  core->compiler_.emplace();
  core->planner_.emplace();
  core->loop_.emplace([core = core.get()] {
    for (const std::string& id : core->supervisor_->Advance()) core->watchers_.Notify(id);
    core->last_round_micros_ = absl::ToUnixMicros(absl::Now());
    return core->supervisor_->UntilDue();
  });
  return core;
}

Core::~Core() {
  if (!loop_) return;
  loop_->Call([this] {
    compiler_.reset();
    planner_.reset();
  });
}

Offload Core::OffloadTo(std::optional<EventLoop>& thread) {
  return [this, &thread](EventLoop::Task work) {
    if (!thread) return work();
    thread->Post([this, work = std::move(work)]() mutable {
      work();
      loop_->Post([] {});
    });
  };
}

}  // namespace baton::controller
