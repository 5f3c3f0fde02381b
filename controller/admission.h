#ifndef BATON_CONTROLLER_ADMISSION_H_
#define BATON_CONTROLLER_ADMISSION_H_

#include <string>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"

namespace baton::controller {

struct AdmittedJob {
  // Resolved.
  v1::JobSpec spec;
  // The same text for every spelling of the directory.
  std::string checkpoint_directory;
};

// The checks that need no other job and no worker. They read files, so they may be slow.
absl::StatusOr<AdmittedJob> Admit(const v1::JobSpec& spec);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_ADMISSION_H_
