#ifndef BATON_CONTROLLER_SPEC_CHANGE_H_
#define BATON_CONTROLLER_SPEC_CHANGE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/store.pb.h"
#include "controller/admission.h"

namespace baton::controller {

struct SpecChange {
  // What the job runs with from now on.
  v1::JobSpec spec;
  // Such as "training.steps: 100 -> 200". Empty if nothing changes.
  std::vector<std::string> differences;
};

// Checks that the job's checkpoints can follow it to the `wanted` spec. InvalidArgument names each
// change that they cannot.
absl::StatusOr<SpecChange> ChangeSpec(const v1::JobRecord& record, AdmittedJob wanted);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_SPEC_CHANGE_H_
