#ifndef BATON_CHECKPOINT_HISTORY_H_
#define BATON_CHECKPOINT_HISTORY_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/crc/crc32c.h"
#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "base/scratch_file.h"
#include "baton/v1/metrics.pb.h"

namespace baton::checkpoint {

// Every step's metrics, as a checkpoint keeps them. Only the newest are in memory. The others are
// in a ScratchFile, or in memory too while that cannot be written. For one thread at a time.
class History {
 public:
  History() = default;
  explicit History(const v1::MetricsHistory& steps, std::string scratch_folder = "");
  History(History&&) = default;

  // Leaves out the live-only fields.
  void Add(v1::StepMetrics step);

  // The steps so far, which another thread may write while this one adds more.
  std::unique_ptr<const History> Snapshot() const;

  // Appends them as a binary MetricsHistory, and returns its checksum.
  absl::StatusOr<uint32_t> WriteTo(WritableFile& file) const;

  int64_t bytes() const { return spilled_bytes_ + memory_bytes(); }
  int64_t memory_bytes() const { return std::ssize(newest_); }

 private:
  static constexpr int64_t kPageBytes = 16 << 10;

  // Two that both added steps would overwrite each other's.
  History(const History&) = default;

  absl::Status Spill();

  std::string scratch_folder_;
  std::shared_ptr<const ScratchFile> scratch_;
  int64_t spilled_bytes_ = 0;
  absl::crc32c_t spilled_checksum_{0};
  std::string newest_;
  // Above a page only while the file fails.
  int64_t spill_at_ = kPageBytes;
};

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_HISTORY_H_
