#ifndef BATON_DATA_CORPUS_H_
#define BATON_DATA_CORPUS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "baton/v1/checkpoint.pb.h"
#include "baton/v1/job.pb.h"

namespace baton::data {

enum class Split { kTrain, kValidation, kTest };

// A job's data as numbered samples. Immutable and thread-safe; it writes no files.
class Corpus {
 public:
  // `data` is resolved. The error has one line for each source with a problem; `source_statuses`,
  // if given, receives one status a source, in order, whether or not opening succeeds.
  static absl::StatusOr<std::unique_ptr<Corpus>> Open(
      const v1::Data& data, int64_t seed, int32_t vocab_size,
      std::vector<absl::Status>* source_statuses = nullptr);

  virtual ~Corpus() = default;

  // The sequence length plus one: the size of every `tokens` below.
  virtual int64_t tokens_per_sample() const = 0;
  // Summed over the sources; 0 for a split whose share is 0.
  virtual int64_t samples(Split split) const = 0;
  virtual const v1::DataFingerprint& fingerprint() const = 0;

  // Sample `position` of the endless training stream, counted from 0, whether skipped or not.
  virtual absl::Status ReadTraining(const v1::StreamChanges& changes, int64_t position,
                                    absl::Span<int64_t> tokens) const = 0;
  // `index` is below samples(Split::kValidation). Never shuffled.
  virtual absl::Status ReadValidation(int64_t index, absl::Span<int64_t> tokens) const = 0;
};

// One line for each way in which the content of the sources differs from a checkpoint's; none if it
// is the same. The settings of v1::Data are not part of a fingerprint.
std::vector<std::string> FingerprintDifferences(const v1::DataFingerprint& saved,
                                                const v1::DataFingerprint& current);

}  // namespace baton::data

#endif  // BATON_DATA_CORPUS_H_
