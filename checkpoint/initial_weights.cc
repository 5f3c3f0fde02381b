#include "checkpoint/initial_weights.h"

#include <string>

#include "base/file_system.h"
#include "base/status_macros.h"
#include "checkpoint/hugging_face.h"
#include "checkpoint/random_weights.h"
#include "checkpoint/reader.h"

namespace baton::checkpoint {

absl::StatusOr<std::unique_ptr<WeightSource>> OpenInitialWeights(const v1::JobSpec& job) {
  const v1::Model& model = job.model();
  if (!model.has_init_from()) return std::make_unique<RandomWeights>(job.seed(), model.init_std());
  if (LocalFileSystem().Exists(JoinPath(model.init_from(), "config.json"))) {
    return OpenHuggingFace(model.init_from(), model);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Reader> reader, Reader::Open(model.init_from()));
  RETURN_IF_ERROR(reader->CheckWeights(model));
  return reader;
}

}  // namespace baton::checkpoint
