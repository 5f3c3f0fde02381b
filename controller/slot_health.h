#ifndef BATON_CONTROLLER_SLOT_HEALTH_H_
#define BATON_CONTROLLER_SLOT_HEALTH_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "baton/v1/store.pb.h"
#include "controller/job_store.h"
#include "controller/policy.h"

namespace baton::controller {

// Which slots are kept from jobs, by hand or because they keep failing. It goes by workers' names,
// which outlast their processes. For one thread at a time.
class SlotHealth {
 public:
  // A failure counts against its slot for this long.
  static constexpr absl::Duration kMemory = absl::Hours(1);

  struct State {
    bool cordoned = false;
    bool quarantined = false;
    std::string reason;

    bool usable() const { return !cordoned && !quarantined; }
  };

  // `policy` must outlive it.
  SlotHealth(std::vector<v1::WorkerRecord> records, const Policy& policy);

  const std::map<std::string, v1::WorkerRecord>& records() const { return records_; }
  State StateOf(const std::string& worker, int slot) const;

  // No slot means all.
  void Cordon(const std::string& worker, std::optional<int> slot, std::string_view reason);
  // Also forgets failures. The worker has `slots` in all.
  void Uncordon(const std::string& worker, std::optional<int> slot, int slots);

  // Returns whether that quarantined the slot, which it does only if `may_quarantine`.
  bool AddStrike(const std::string& worker, int slot, v1::Strike strike, bool may_quarantine);
  // The job has turned out to be at fault: its slots are cleared of what it may have caused.
  void Acquit(std::string_view job_id);
  // Ends the quarantines that have run their time, and forgets old failures.
  void Expire(absl::Time now);

  absl::Status Save(JobStore& store);

 private:
  v1::WorkerRecord& Change(const std::string& worker);

  const Policy& policy_;
  std::map<std::string, v1::WorkerRecord> records_;
  std::set<std::string> unsaved_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_SLOT_HEALTH_H_
