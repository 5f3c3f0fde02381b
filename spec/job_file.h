#ifndef BATON_SPEC_JOB_FILE_H_
#define BATON_SPEC_JOB_FILE_H_

#include "baton/v1/job.pb.h"
#include "spec/problems.h"

namespace baton::spec {

// Reads the job file `problems.file()`, makes its paths absolute and gives the checkpoint directory
// its default. It adds no other default and checks no rule: pass both results on to Resolve.
v1::JobSpec ReadJobFile(Problems& problems);

}  // namespace baton::spec

#endif  // BATON_SPEC_JOB_FILE_H_
