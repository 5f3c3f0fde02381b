#ifndef BATON_CONTROLLER_TRACKED_RECORD_H_
#define BATON_CONTROLLER_TRACKED_RECORD_H_

#include <set>
#include <utility>

#include "baton/v1/store.pb.h"

namespace baton::controller {

// A job's record, which remembers what the store and the job's watchers have yet to learn.
class TrackedRecord {
 public:
  explicit TrackedRecord(v1::JobRecord record) : record_(std::move(record)) {}

  const v1::JobRecord* operator->() const { return &record_; }
  const v1::JobRecord& operator*() const { return record_; }

  v1::JobRecord& Change() {
    changed_ = news_ = true;
    return record_;
  }
  v1::Job& ChangeJob() { return *Change().mutable_job(); }
  v1::AttemptRecord& ChangeAttempt() { return *Change().mutable_attempt(); }
  // Watchers see nothing of a rank's record, and the store writes it alone.
  v1::RankRecord& ChangeRank(int rank) {
    changed_ranks_.insert(rank);
    return *record_.mutable_attempt()->mutable_ranks(rank);
  }
  // For what a restarted controller works out again, such as the newest step.
  v1::Job& Show() {
    news_ = true;
    return *record_.mutable_job();
  }

  bool changed() const { return changed_; }
  const std::set<int>& changed_ranks() const { return changed_ranks_; }
  void MarkSaved() {
    changed_ = false;
    changed_ranks_.clear();
  }
  // Whether the job looks different since the last call.
  bool TakeNews() { return std::exchange(news_, false); }

 private:
  v1::JobRecord record_;
  bool changed_ = false;
  bool news_ = false;
  std::set<int> changed_ranks_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_TRACKED_RECORD_H_
