#ifndef BATON_WORKER_AGENT_OUTPUT_LOG_H_
#define BATON_WORKER_AGENT_OUTPUT_LOG_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "baton/v1/worker.pb.h"

namespace baton::agent {

// Cuts a child's output into lines that are safe to print. It logs them all, keeps the last, and
// picks those that the controller gets. For one thread at a time.
class OutputLog {
 public:
  static constexpr size_t kTailBytes = 8 << 10;
  // A longer line is split. Escaped, it still fits the tail.
  static constexpr size_t kLineBytes = 2000;
  // For the controller. Each line also costs kLineOverhead.
  static constexpr double kBurstBytes = 128 << 10;
  static constexpr double kBytesPerSecond = 8 << 10;
  static constexpr size_t kLineOverhead = 32;

  // Each logged line starts with `prefix`.
  explicit OutputLog(std::string prefix);

  // Returns the lines for the controller. Call it in silence too, so that it can report a gap.
  v1::RankOutput Append(std::string_view bytes, absl::Duration now);
  // The same for any unfinished line.
  v1::RankOutput Finish();

  // The last whole lines.
  std::string Tail() const;

 private:
  void EndLine(v1::RankOutput& output);
  void ReportGap(v1::RankOutput& output);

  const std::string prefix_;
  std::string line_;
  // At least the tail.
  std::string recent_;
  double allowance_ = kBurstBytes;
  absl::Duration refilled_;
  int64_t dropped_lines_ = 0;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_OUTPUT_LOG_H_
