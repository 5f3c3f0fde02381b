#ifndef BATON_CHECKPOINT_INITIAL_WEIGHTS_H_
#define BATON_CHECKPOINT_INITIAL_WEIGHTS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "checkpoint/weight_source.h"

namespace baton::checkpoint {

// The weights that a resolved job starts from when it does not resume: those of model.init_from, a
// Hugging Face folder or a Baton checkpoint, and only without that setting random ones. Checks that
// init_from holds exactly the model's parameters, which is cheap enough for a preflight.
absl::StatusOr<std::unique_ptr<WeightSource>> OpenInitialWeights(const v1::JobSpec& job);

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_INITIAL_WEIGHTS_H_
