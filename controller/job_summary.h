#ifndef BATON_CONTROLLER_JOB_SUMMARY_H_
#define BATON_CONTROLLER_JOB_SUMMARY_H_

#include "baton/v1/store.pb.h"
#include "metrics/snapshot.h"

namespace baton::controller {

// A job as ListJobs gives it: without the parts that grow with its size or its age.
v1::Job Summary(v1::Job job);

// What Prometheus shows of a job.
metrics::Snapshot::Job ForPrometheus(const v1::JobRecord& record);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOB_SUMMARY_H_
