#ifndef BATON_CONTROLLER_JOURNAL_H_
#define BATON_CONTROLLER_JOURNAL_H_

#include <cstdint>
#include <string_view>

#include "absl/time/time.h"
#include "baton/v1/worker.pb.h"
#include "controller/history_store.h"
#include "controller/policy.h"
#include "controller/tracked_record.h"

namespace baton::controller {

// Numbers a live job's steps, events and log lines, holds them until they are saved, and shows the
// newest in the job. For one thread at a time.
class Journal {
 public:
  // `record` and `policy` must outlive it.
  Journal(TrackedRecord& record, const Policy& policy, HistoryEnds ends);

  // A step that it has already is ignored.
  void AddStep(const v1::StepMetrics& step);
  // Shows a stored step in the job, unless a later one is shown.
  void ShowStep(const v1::StepMetrics& step);
  // Forgets the steps after `step`.
  void Rewind(int64_t step);
  int64_t last_step() const { return ends_.step; }
  // No step up to this one is missing, other than by the retention limit.
  int64_t complete_steps() const;

  void AddEvent(v1::EventKind kind, std::string_view text, absl::Time now,
                const v1::JobError* failure = nullptr);
  // An event that the job's owner should see at once.
  void AddNotice(v1::EventKind kind, std::string_view text, absl::Time now,
                 const v1::JobError* failure = nullptr);
  void AddOutput(int rank, const v1::RankOutput& output, absl::Time now);

  const HistoryChanges& unsaved() const { return unsaved_; }
  void MarkSaved();
  // Drops the oldest unsaved entries until the rest fit `bytes`: first log lines, then steps, which
  // a checkpoint also has, and events last.
  void Shed(size_t bytes);

 private:
  void Add(ListChanges& list, ListChanges::Entry entry, int64_t keep);
  void DropOldest(ListChanges& list);
  void NoteGapAfter(int64_t step);

  TrackedRecord& record_;
  const Policy& policy_;
  HistoryEnds ends_;
  HistoryChanges unsaved_;
  size_t unsaved_bytes_ = 0;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOURNAL_H_
