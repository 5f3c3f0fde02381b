#include "worker/engine/checkpoints.h"

#include <unistd.h>

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "checkpoint/initial_weights.h"
#include "checkpoint/reader.h"
#include "checkpoint/writer.h"
#include "preflight/resume.h"
#include "worker/optimizer/state_io.h"

namespace baton::engine {

absl::Status Checkpoints::Claim() {
  const std::string& directory = job().checkpoint().directory();
  if (assignment_.rank() == 0) {
    const std::string owner = absl::StrFormat("job \"%s\" (process %d on %s)", job().name(),
                                              getpid(), assignment_.host());
    ASSIGN_OR_RETURN(claim_, checkpoint::Claim(directory, assignment_.job_id(), owner));
    ASSIGN_OR_RETURN(const std::optional<std::string> latest, checkpoint::FindLatest(directory));
    attempt_ = claim_->attempt();
    resumed_from_ = latest.value_or("");
  }
  // One rank looks, because others may see a shared file system a moment later.
  attempt_ = std::stoi(rendezvous_.Broadcast(std::to_string(attempt_)));
  resumed_from_ = rendezvous_.Broadcast(resumed_from_);
  return absl::OkStatus();
}

absl::StatusOr<Progress> Checkpoints::Load(optimizer::ShardedAdamW& optimizer) {
  RETURN_IF_ERROR(Claim());
  if (rendezvous_.Broadcast(corpus_.fingerprint().SerializeAsString()) !=
      corpus_.fingerprint().SerializeAsString()) {
    return absl::InvalidArgumentError("the data on this rank's machine differs from rank 0's");
  }
  Progress progress;
  if (resumed_from_.empty()) {
    v1::JobSpec pinned = job();
    if (pinned.model().has_init_from()) {
      pinned.mutable_model()->set_init_from(
          rendezvous_.Broadcast(checkpoint::PinInitFrom(job().model().init_from())));
    }
    ASSIGN_OR_RETURN(const auto source, checkpoint::OpenInitialWeights(pinned));
    RETURN_IF_ERROR(optimizer::LoadWeights(*source, optimizer));
    return progress;
  }
  ASSIGN_OR_RETURN(const auto reader, checkpoint::Reader::Open(resumed_from_));
  RETURN_IF_ERROR(preflight::CheckResumable(job(), corpus_.fingerprint(), reader->manifest()));
  RETURN_IF_ERROR(optimizer::LoadState(*reader, optimizer));
  progress.step = reader->manifest().step();
  progress.samples_consumed = reader->manifest().samples_consumed();
  if (assignment_.rank() == 0) {
    ASSIGN_OR_RETURN(progress.history, reader->ReadHistory());
  }
  return progress;
}

absl::StatusOr<std::string> Checkpoints::Save(const optimizer::ShardedAdamW& optimizer,
                                              const Progress& progress) {
  const checkpoint::CheckpointId id{job().checkpoint().directory(), attempt_, progress.step};
  ASSIGN_OR_RETURN(const v1::RankShards own,
                   optimizer::SaveState(optimizer, id, assignment_.rank()));
  std::vector<v1::RankShards> shards;
  for (const std::string& bytes : rendezvous_.Gather(own.SerializeAsString())) {
    if (!shards.emplace_back().ParseFromString(bytes)) {
      return absl::InternalError("a rank's list of shards arrived damaged");
    }
  }
  if (assignment_.rank() == 0) {
    v1::CheckpointManifest manifest;
    manifest.set_optimizer_steps(optimizer.updates());
    manifest.set_samples_consumed(progress.samples_consumed);
    *manifest.mutable_job() = job();
    *manifest.mutable_data() = corpus_.fingerprint();
    RETURN_IF_ERROR(checkpoint::Commit(id, std::move(manifest), shards, progress.history));
  }
  return id.Path();
}

absl::Status Checkpoints::Prune() {
  return claim_ == nullptr ? absl::OkStatus() : claim_->Prune(job().checkpoint().keep());
}

}  // namespace baton::engine
