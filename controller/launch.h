#ifndef BATON_CONTROLLER_LAUNCH_H_
#define BATON_CONTROLLER_LAUNCH_H_

#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/program.pb.h"
#include "controller/live_job.h"
#include "controller/worker_pool.h"

namespace baton::controller {

// What the ranks of one attempt have been told. None of it is stored: commands follow from the
// job's record, so after any reconnection they are simply sent again.
class Launch {
 public:
  // Compiles the programs of a resolved job with a concrete layout.
  static absl::StatusOr<Launch> Compile(const v1::JobSpec& job);

  // The rank's worker has reconnected. It `holds` the rank if the start arrived.
  void Reconnect(int rank, bool holds);

  // Sends each rank whose worker is connected what it still lacks.
  void Instruct(const LiveJob& job, WorkerPool& workers);

 private:
  struct Sent {
    bool start = false;
    bool rendezvous = false;
    bool stop = false;
    bool kill = false;
  };

  Launch() = default;

  v1::AttachResponse StartCommand(const v1::Job& job, int rank) const;

  // One for each place in the pipeline.
  std::vector<v1::Program> programs_;
  std::vector<v1::Program> evaluations_;
  std::vector<Sent> sent_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_LAUNCH_H_
