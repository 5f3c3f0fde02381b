#ifndef BATON_SPEC_ONE_PROCESS_H_
#define BATON_SPEC_ONE_PROCESS_H_

#include "baton/v1/job.pb.h"

namespace baton::spec {

// A resolved job, with the plainest layout and no recomputation.
inline v1::JobSpec OnOneProcess(v1::JobSpec job) {
  v1::Parallelism& layout = *job.mutable_parallelism();
  layout.Clear();
  layout.set_data(1);
  layout.set_tensor(1);
  layout.set_pipeline(1);
  layout.set_expert(1);
  layout.set_schedule(v1::SCHEDULE_1F1B);
  layout.set_zero_stage(0);
  job.mutable_training()->set_recompute(v1::RECOMPUTE_NONE);
  return job;
}

}  // namespace baton::spec

#endif  // BATON_SPEC_ONE_PROCESS_H_
