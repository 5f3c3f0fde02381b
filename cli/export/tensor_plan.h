#ifndef BATON_CLI_EXPORT_TENSOR_PLAN_H_
#define BATON_CLI_EXPORT_TENSOR_PLAN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "baton/v1/job.pb.h"
#include "checkpoint/box.h"
#include "checkpoint/hugging_face_folder.h"
#include "cli/export/source.h"
#include "parameters/declaration.h"
#include "spec/hugging_face/config.h"

namespace baton::cli {

struct PlannedTensor {
  struct Zeros {};
  struct Part {
    // In TensorPlan::parameters.
    size_t parameter;
    checkpoint::Box place;
  };

  checkpoint::StoredTensor stored;
  // The last is a tensor of the source that nothing reads.
  std::variant<Zeros, Part, checkpoint::LocatedTensor> values;
  int layer = kNoLayer;

  int64_t elements() const { return checkpoint::Box::Whole(stored.shape).elements(); }
  int64_t bytes() const { return elements() * (stored.dtype == "F32" ? 4 : 2); }
};

struct PlannedShard {
  std::string name;
  std::vector<PlannedTensor> tensors = {};
};

// Every tensor of an export, and the file that it goes to.
struct TensorPlan {
  std::vector<ParameterDeclaration> parameters;
  std::vector<PlannedShard> shards;
};

// The names are those of `source`, which may be null, or else those that the family is published
// with. Without `max_shard_bytes` the shards are the source's too, or else of up to 5 GB.
TensorPlan PlanTensors(const v1::JobSpec& job, spec::Family family, const Source* source,
                       std::optional<int64_t> max_shard_bytes);

}  // namespace baton::cli

#endif  // BATON_CLI_EXPORT_TENSOR_PLAN_H_
