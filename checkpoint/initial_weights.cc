#include "checkpoint/initial_weights.h"

#include <string>
#include <utility>

#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "checkpoint/hugging_face.h"
#include "checkpoint/hugging_face_folder.h"
#include "checkpoint/random_weights.h"
#include "checkpoint/reader.h"
#include "checkpoint/upcycled_weights.h"

namespace baton::checkpoint {
namespace {

absl::StatusOr<std::unique_ptr<WeightSource>> OpenUpcycled(const v1::JobSpec& job) {
  const v1::Model& model = job.model();
  v1::Model dense = DenseModelOf(model);
  std::unique_ptr<WeightSource> weights;
  if (IsHuggingFaceFolder(model.init_from())) {
    ASSIGN_OR_RETURN(weights, OpenHuggingFace(model.init_from(), dense));
  } else {
    ASSIGN_OR_RETURN(std::unique_ptr<Reader> reader, Reader::Open(model.init_from()));
    if (reader->manifest().job().model().mtp().depth() > 0) *dense.mutable_mtp() = model.mtp();
    RETURN_IF_ERROR(reader->CheckWeights(dense));
    weights = std::move(reader);
  }
  return std::make_unique<UpcycledWeights>(dense, std::move(weights),
                                           RandomWeights(job.seed(), model.init_std()));
}

}  // namespace

std::string PinInitFrom(const std::string& init_from) {
  return IsHuggingFaceFolder(init_from) ? init_from : FindCheckpoint(init_from).value_or(init_from);
}

absl::StatusOr<std::unique_ptr<WeightSource>> OpenInitialWeights(const v1::JobSpec& job) {
  const v1::Model& model = job.model();
  if (!model.has_init_from()) return std::make_unique<RandomWeights>(job.seed(), model.init_std());
  if (model.upcycle()) return OpenUpcycled(job);
  if (IsHuggingFaceFolder(model.init_from())) return OpenHuggingFace(model.init_from(), model);
  ASSIGN_OR_RETURN(std::unique_ptr<Reader> reader, Reader::Open(model.init_from()));
  RETURN_IF_ERROR(reader->CheckWeights(model));
  return reader;
}

}  // namespace baton::checkpoint
