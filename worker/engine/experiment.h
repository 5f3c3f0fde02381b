#ifndef BATON_WORKER_ENGINE_EXPERIMENT_H_
#define BATON_WORKER_ENGINE_EXPERIMENT_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/v1/job.pb.h"
#include "gtest/gtest.h"
#include "schedules/deadlock.h"
#include "worker/engine/trainer.h"

// For tests: runs the ranks of a tiny job as threads over real Gloo groups, and watches one step.

namespace baton::engine {

// Takes the place of the job's device. Each rank calls it from its own thread.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual Device Open(const v1::JobSpec& job, int rank) = 0;
  // The device's backend, on top of one for host tensors.
  virtual std::shared_ptr<c10d::Backend> Carry(std::shared_ptr<c10d::Backend> host) = 0;
  // Calls `step`, which is the one that is observed.
  virtual void Watch(int rank, const std::function<void()>& step) = 0;
};

struct Experiment {
  Experiment();

  // A copy with the fields of a JobSpec in text format laid over its job.
  Experiment With(std::string_view changes) const;
  // Two encoder and three decoder layers, and samples with different amounts of padding.
  Experiment AsT5() const;
  Experiment On(int data, int expert, int zero_stage = 1) const;
  // The same job on one CPU rank, without recomputation.
  Experiment Plain() const;

  v1::JobSpec job;
  model::Samples batch;
  // Chooses the random numbers.
  int64_t step = 1;
  // Replaces the compiled program.
  std::optional<v1::Program> program;
  // Changes a rank's slice of the initial weights.
  std::function<void(const optimizer::Slice&)> edit = [](const optimizer::Slice&) {};
  // The rank before it wishes for a save.
  int stopping_rank = -1;
  // Sends everything through the device's own backend, even in groups of one.
  bool connect_single_ranks = false;
  Platform* platform = nullptr;
};

using NamedTensors = std::map<std::string, nn::Tensor>;

struct RankObservation {
  Trainer::Outcome outcome;
  int64_t moment_elements = 0;
  // The loss on the same batch, after the update.
  double evaluation = 0;
  std::vector<schedules::Operation> issued;
};

struct Observation {
  std::vector<RankObservation> ranks;
  // Whole tensors, put together from the slices that the ranks own.
  NamedTensors initial, gradients, updated;

  const v1::StepMetrics& metrics() const { return ranks[0].outcome.metrics; }
};

// Also expects that what the ranks issued is safe on NCCL.
Observation Observe(const Experiment& experiment);
// Runs one rank, with the device of its number and that device's backend, while other processes run
// the rest. It is the result's only rank, and the tensors are zero outside its slices.
Observation ObserveOwnRank(const Experiment& experiment, int rank,
                           const c10::intrusive_ptr<c10d::Store>& store);

// Runs on the CPU, and on a GPU where there is one. The expected values are always the CPU's.
class OnEachDevice : public ::testing::TestWithParam<v1::Device> {
 public:
  static std::vector<v1::Device> Devices();

 protected:
  static Observation ObserveOnDevice(Experiment experiment);
  static Observation ExpectMatchesOneRank(const Experiment& experiment);
};

inline constexpr std::string_view kDropout =
    "model { dropout: 0.1 attention_dropout: 0.2 activation_dropout: 0.15 }";
inline constexpr std::string_view kLayers = "training { recompute: RECOMPUTE_LAYERS }";
inline constexpr std::string_view kExperts = "training { recompute: RECOMPUTE_EXPERTS }";
inline constexpr std::string_view kDelayed =
    "recipe: FP8_RECIPE_DELAYED format: FP8_FORMAT_HYBRID amax_history: 3";
inline constexpr std::string_view kBlockwise = "recipe: FP8_RECIPE_BLOCKWISE";
inline constexpr std::string_view kBf16 = "precision { dtype: DTYPE_BF16 }";
inline constexpr std::string_view kTied = "model { tie_embeddings: true }";
inline constexpr std::string_view kTensor = "parallelism { tensor: 2 }";
inline constexpr std::string_view kLatent = R"pb(
  model {
    num_kv_heads: 8
    qk_norm: false
    latent_attention { query_rank: 12 kv_rank: 10 rope_dim: 4 value_dim: 6 interleaved: true }
  }
)pb";
// Each is for two pipeline ranks, and four layers or more.
inline constexpr std::string_view kSchedules[] = {
    "parallelism { pipeline: 2 schedule: SCHEDULE_1F1B }",
    "parallelism { pipeline: 2 schedule: SCHEDULE_INTERLEAVED chunks: 2 }",
    "parallelism { pipeline: 2 schedule: SCHEDULE_ZERO_BUBBLE }",
    "parallelism { pipeline: 2 schedule: SCHEDULE_DUALPIPEV }",
    "parallelism { pipeline: 2 schedule: SCHEDULE_DUALPIPEV dw_detach: true }",
};

// The norm of the difference of all gradients, over that of the expected ones.
double GradientError(const Observation& actual, const Observation& expected);

// Compares every raw gradient, the weights before and after, and what each rank reports.
void ExpectSame(const Observation& actual, const Observation& expected, double tolerance = 1e-5);

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_EXPERIMENT_H_
