#ifndef BATON_BENCHMARKS_SCALE_CONTROLLER_PROCESS_H_
#define BATON_BENCHMARKS_SCALE_CONTROLLER_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace baton::scale {

// A `baton controller` on loopback, held to one core.
class ControllerProcess {
 public:
  // Its state and its log go in `folder`.
  static absl::StatusOr<std::unique_ptr<ControllerProcess>> Start(
      const std::string& baton, const std::string& folder, const std::vector<std::string>& options);

  // Kills it.
  ~ControllerProcess();

  const std::string& address() const { return address_; }

  // Since it started.
  double CpuSeconds() const;
  int64_t PeakResidentBytes() const;

 private:
  explicit ControllerProcess(pid_t pid) : pid_(pid) {}

  const pid_t pid_;
  std::string address_;
};

}  // namespace baton::scale

#endif  // BATON_BENCHMARKS_SCALE_CONTROLLER_PROCESS_H_
