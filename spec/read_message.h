#ifndef BATON_SPEC_READ_MESSAGE_H_
#define BATON_SPEC_READ_MESSAGE_H_

#include "baton/v1/job.pb.h"
#include "spec/problems.h"
#include "spec/yaml.h"

namespace baton::spec {

// Turns a job file's tree into a JobSpec by reflection, so that a new field is a new key. It
// records each key's line. A value that it cannot read is reported and left unset.
v1::JobSpec ReadJobMessage(const YamlNode& root, Problems& problems);

}  // namespace baton::spec

#endif  // BATON_SPEC_READ_MESSAGE_H_
