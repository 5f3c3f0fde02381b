#ifndef BATON_CHECKPOINT_READER_H_
#define BATON_CHECKPOINT_READER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "baton/v1/checkpoint.pb.h"
#include "baton/v1/metrics.pb.h"
#include "checkpoint/weight_source.h"

namespace baton::checkpoint {

// Reads any box of a checkpoint, whatever layout saved it, and verifies all that it reads. The
// checkpoint is not pruned while this object lives. Thread-safe.
class Reader : public WeightSource {
 public:
  // `path` is a step folder, or a checkpoint directory for its latest. Reads only the manifest.
  static absl::StatusOr<std::unique_ptr<Reader>> Open(const std::string& path,
                                                      FileSystem& files = LocalFileSystem());

  // The step folder.
  virtual const std::string& path() const = 0;
  virtual const v1::CheckpointManifest& manifest() const = 0;

  // Whether every file that a resume needs is there with its full size. Reads none of them.
  virtual absl::Status CheckFiles(bool with_optimizer) const = 0;
  // Reads every byte, a piece at a time. Returns one error for each file that is not whole.
  virtual std::vector<absl::Status> Verify() const = 0;
  // Whether the weights are exactly the parameters of `model`, and their files are there.
  virtual absl::Status CheckWeights(const v1::Model& model) const = 0;

  virtual absl::Status ReadTensor(const ParameterDeclaration& parameter, v1::TensorKind kind,
                                  const Box& box, float* destination) const = 0;
  virtual absl::StatusOr<v1::MetricsHistory> ReadHistory() const = 0;

  absl::Status Read(const ParameterDeclaration& parameter, const Box& box,
                    float* destination) const final {
    return ReadTensor(parameter, v1::TENSOR_KIND_WEIGHT, box, destination);
  }
};

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_READER_H_
