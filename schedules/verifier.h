#ifndef BATON_SCHEDULES_VERIFIER_H_
#define BATON_SCHEDULES_VERIFIER_H_

#include <span>

#include "absl/status/status.h"
#include "baton/v1/program.pb.h"
#include "schedules/mesh.h"

namespace baton::schedules {

// Evaluation runs forwards only.
enum class Purpose { kTraining, kEvaluation };

// Proves that the programs, one a pipeline rank, do each piece of a step's work once, on its
// stage's rank and after what it needs; that each stage's reduction starts with its last weight
// gradient; and that the whole mesh runs them without deadlock.
absl::Status VerifyPrograms(const Mesh& mesh, std::span<const v1::Program> programs,
                            int microbatches, Purpose purpose = Purpose::kTraining);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_VERIFIER_H_
