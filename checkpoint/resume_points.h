#ifndef BATON_CHECKPOINT_RESUME_POINTS_H_
#define BATON_CHECKPOINT_RESUME_POINTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "checkpoint/directory.h"
#include "checkpoint/reader.h"

namespace baton::checkpoint {

// The checkpoints that a job could resume from, best first. For one thread.
class ResumePoints {
 public:
  struct Damage {
    std::string step_folder;
    // Names the file.
    std::string reason;
  };

  static absl::StatusOr<ResumePoints> List(const v1::Checkpointing& settings,
                                           FileSystem& files = LocalFileSystem());

  // Leaves only those of this step, and starts again. NotFound if there are none.
  absl::Status KeepOnly(int64_t step);

  // The next whose manifest is sound and whose files have their sizes. Null if there never was a
  // checkpoint, and DataLoss if all are damaged: a job must not then start afresh.
  absl::StatusOr<std::unique_ptr<Reader>> Next();
  // Records that reading the last one showed damage.
  void Reject(const absl::Status& damage);

  const std::vector<CheckpointId>& candidates() const { return candidates_; }
  const std::vector<Damage>& damaged() const { return damaged_; }

 private:
  ResumePoints(v1::Checkpointing settings, std::vector<CheckpointId> candidates, FileSystem& files);

  v1::Checkpointing settings_;
  std::vector<CheckpointId> candidates_;
  FileSystem* files_;
  size_t next_ = 0;
  std::vector<Damage> damaged_;
};

// Whether `settings` leave that state out of this checkpoint. What was saved under the same setting
// is loaded whole, or every restart would lose the state again.
bool LeavesOutOptimizer(const v1::Checkpointing& settings, const Reader& reader);
bool LeavesOutSchedule(const v1::Checkpointing& settings, const Reader& reader);

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_RESUME_POINTS_H_
