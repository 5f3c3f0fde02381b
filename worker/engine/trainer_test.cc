// Runs the ranks of a job as threads over real Gloo groups, and compares raw gradients.

#include "worker/engine/trainer.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <vector>

#include "base/testing.h"
#include "checkpoint/random_weights.h"
#include "kernels/testing.h"
#include "schedules/compile.h"
#include "worker/comm/recording_backend.h"
#include "worker/engine/device.h"
#include "worker/optimizer/state_io.h"

namespace baton::engine {
namespace {

using ::baton::testing::ParseProto;
using kernels::Matches;
using nn::Tensor;

constexpr int kBatch = 8;
constexpr int kSequence = 8;
constexpr int kVocabulary = 37;

model::Samples MakeBatch() {
  const Tensor stream = at::arange(kBatch * (kSequence + 1), at::kLong)
                            .square()
                            .remainder(101)
                            .remainder(kVocabulary)
                            .view({kBatch, -1});
  return {stream.slice(1, 0, -1).clone(), stream.slice(1, 1).clone()};
}

struct Experiment {
  v1::JobSpec job = ParseProto<v1::JobSpec>(R"pb(
    device: DEVICE_CPU
    model {
      num_layers: 2
      hidden_size: 32
      num_attention_heads: 4
      num_kv_heads: 2
      head_dim: 16
      qk_norm: true
      vocab_size: 37
      norm_epsilon: 1e-6
      rope_theta: 1000
      moe {
        num_experts: 4
        top_k: 2
        expert_hidden_size: 24
        renormalize: true
        aux_loss_coeff: 0.05
        z_loss_coeff: 0.01
      }
    }
    data { sequence_length: 8 }
    training { global_batch_size: 8 micro_batch_size: 1 }
    optimizer { beta1: 0.9 beta2: 0.99 epsilon: 1e-3 weight_decay: 0.1 clip_grad_norm: 0.5 }
    parallelism { data: 1 tensor: 1 pipeline: 1 expert: 1 zero_stage: 1 }
    precision { dtype: DTYPE_FP32 }
  )pb");
  model::Samples batch = MakeBatch();
  // Replaces the compiled program.
  std::optional<v1::Program> program;
  // Changes a rank's slice of the initial weights.
  std::function<void(const optimizer::Slice&)> edit = [](const optimizer::Slice&) {};
  int stopping_rank = -1;
  // Sends everything through the device's own backend, even in groups of one.
  bool connect_single_ranks = false;

  Experiment On(int data, int expert, int zero_stage = 1) const {
    Experiment result = *this;
    result.job.mutable_parallelism()->set_data(data);
    result.job.mutable_parallelism()->set_expert(expert);
    result.job.mutable_parallelism()->set_zero_stage(zero_stage);
    return result;
  }
};

using NamedTensors = std::map<std::string, Tensor>;

struct Observation {
  std::vector<Trainer::Outcome> outcomes;
  std::vector<int64_t> state_elements;
  // Whole tensors, put together from the slices that the ranks own.
  NamedTensors initial, gradients, updated;
  // The loss on the same batch, after the update.
  double evaluation = 0;

  const v1::StepMetrics& metrics() const { return outcomes[0].metrics; }
};

// Adds rather than copies, so an element that two ranks own shows.
void Collect(const optimizer::Slice& slice, const Tensor& values, NamedTensors& tensors) {
  static absl::Mutex mutex;
  absl::MutexLock lock(mutex);
  const spec::ParameterDeclaration& declaration = slice.parameter->declaration;
  Tensor place = tensors.try_emplace(declaration.name, at::zeros(declaration.shape)).first->second;
  const checkpoint::Box& box = slice.parameter->box;
  place.narrow(0, box.offsets[0], box.shape[0])
      .view(-1)
      .slice(0, slice.begin, slice.end)
      .add_(values.cpu());
}

void RunRank(const Experiment& experiment, int rank, const c10::intrusive_ptr<c10d::Store>& store,
             std::vector<schedules::Operation>& log, Observation& seen) {
  const v1::JobSpec& job = experiment.job;
  ASSERT_OK_AND_ASSIGN(const Device device, Device::Open(job, 0));
  const comm::Groups groups(
      schedules::Mesh(job.parallelism()), rank,
      [&](schedules::Group group, const std::string& key, int index,
          int size) -> std::shared_ptr<c10d::Backend> {
        if (size == 1 && !experiment.connect_single_ranks) return nullptr;
        const comm::Membership membership{c10::make_intrusive<c10d::PrefixStore>(key, store), index,
                                          size, "127.0.0.1"};
        // The ranks share one GPU, if any, which only Gloo allows.
        return std::make_shared<comm::RecordingBackend>(
            size == 1 ? device.Connect(membership) : comm::ConnectGloo(membership), group, log);
      });
  ASSERT_OK_AND_ASSIGN(const auto programs, schedules::CompileJob(job));
  Trainer trainer(job, experiment.program.value_or(programs[rank]), device.options(),
                  device.kernels(), groups);
  optimizer::ShardedAdamW& optimizer = trainer.optimizer();
  ASSERT_OK(optimizer::LoadWeights(checkpoint::RandomWeights(5, 0.2), optimizer));
  for (const optimizer::Slice& slice : optimizer.held()) {
    experiment.edit(slice);
    seen.state_elements[rank] += slice.state.exp_avg.numel();
  }
  optimizer.Restore(0);
  for (const auto& slice : optimizer.owned()) Collect(slice, slice.state.master, seen.initial);

  const int ranks = job.parallelism().data();
  model::Samples batch{experiment.batch.tokens.chunk(ranks)[rank],
                       experiment.batch.targets.chunk(ranks)[rank]};
  nn::PhaseTimer timer;
  seen.outcomes[rank] =
      trainer.Step(batch, 0.01, [&] { return rank == experiment.stopping_rank; }, timer);
  for (const optimizer::Slice& slice : optimizer.owned()) {
    Collect(slice, slice.gradient, seen.gradients);
    Collect(slice, slice.state.master, seen.updated);
  }
  ASSERT_OK_AND_ASSIGN(const double loss, trainer.Evaluate(1, [&](int64_t) { return batch; }));
  if (rank == 0) seen.evaluation = loss;
}

// One step and one evaluation. What the ranks issued must also be safe on NCCL.
Observation Observe(const Experiment& experiment) {
  const schedules::Mesh mesh(experiment.job.parallelism());
  Observation seen;
  seen.outcomes.resize(mesh.size());
  seen.state_elements.resize(mesh.size());
  std::vector<std::vector<schedules::Operation>> logs(mesh.size());
  const c10::intrusive_ptr<c10d::Store> store = c10::make_intrusive<c10d::HashStore>();
  {
    std::vector<std::jthread> threads;
    threads.reserve(mesh.size());
    for (int rank = 0; rank < mesh.size(); ++rank) {
      threads.emplace_back([&, rank] { RunRank(experiment, rank, store, logs[rank], seen); });
    }
  }
  EXPECT_EQ(logs[0].empty(), mesh.size() == 1 && !experiment.connect_single_ranks);
  EXPECT_OK(schedules::CheckForDeadlock(mesh, logs));
  return seen;
}

void ExpectSame(const Observation& actual, const Observation& expected, double tolerance = 1e-5) {
  ASSERT_EQ(actual.gradients.size(), expected.gradients.size());
  for (const auto& [name, gradient] : expected.gradients) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(actual.initial.at(name).equal(expected.initial.at(name)));
    EXPECT_TRUE(Matches(actual.gradients.at(name), gradient, tolerance));
    EXPECT_TRUE(Matches(actual.updated.at(name), expected.updated.at(name), tolerance));
  }
  const v1::StepMetrics& right = expected.metrics();
  for (const Trainer::Outcome& outcome : actual.outcomes) {
    EXPECT_NEAR(outcome.metrics.lm_loss(), right.lm_loss(), tolerance * right.lm_loss());
    EXPECT_NEAR(outcome.metrics.aux_loss(), right.aux_loss(), tolerance * right.aux_loss());
    EXPECT_NEAR(outcome.metrics.grad_norm(), right.grad_norm(), tolerance * right.grad_norm());
    for (int layer = 0; layer < right.expert_load_size(); ++layer) {
      EXPECT_THAT(outcome.metrics.expert_load(layer).tokens(),
                  ::testing::ElementsAreArray(right.expert_load(layer).tokens()));
    }
  }
  EXPECT_NEAR(actual.evaluation, expected.evaluation, tolerance * expected.evaluation);
}

// bf16 may flip a near tie between experts, which choosing all of them rules out.
Experiment WithoutTies(Experiment experiment) {
  experiment.job.mutable_model()->mutable_moe()->set_top_k(4);
  return experiment;
}

Experiment InBf16(Experiment experiment) {
  experiment.job.mutable_precision()->set_dtype(v1::DTYPE_BF16);
  return experiment;
}

// Runs on the CPU, and on a GPU where there is one. The expected values are always the CPU's.
class TrainerTest : public ::testing::TestWithParam<v1::Device> {
 protected:
  static Observation ObserveOnDevice(Experiment experiment) {
    experiment.job.set_device(GetParam());
    return Observe(experiment);
  }

  static void ExpectLayoutMatches(const Experiment& experiment) {
    ExpectSame(ObserveOnDevice(experiment), Observe(experiment.On(1, 1)));
  }
};

TEST_P(TrainerTest, EveryLayoutGivesTheGradientsOfOneRank) {
  const Observation expected = Observe({});
  for (const auto& [data, expert] : {std::pair{1, 1}, {2, 1}, {2, 2}, {4, 1}, {4, 2}, {4, 4}}) {
    for (const int zero_stage : {0, 1}) {
      SCOPED_TRACE(absl::StrCat("data ", data, ", expert ", expert, ", ZeRO-", zero_stage));
      ExpectSame(ObserveOnDevice(Experiment().On(data, expert, zero_stage)), expected);
    }
  }
}

TEST_P(TrainerTest, TheDevicesOwnBackendCarriesAStep) {
  Experiment experiment;
  experiment.connect_single_ranks = true;
  ExpectSame(ObserveOnDevice(experiment), Observe({}));
}

TEST_P(TrainerTest, TiedEmbeddingsMatch) {
  Experiment experiment = Experiment().On(2, 2);
  experiment.job.mutable_model()->set_tie_embeddings(true);
  ExpectLayoutMatches(experiment);
}

TEST_P(TrainerTest, TheNormCountsEachElementOnce) {
  const Observation seen = ObserveOnDevice(Experiment().On(4, 2));
  double squares = 0;
  for (const auto& [name, gradient] : seen.gradients) {
    squares += gradient.square().sum().item<double>();
  }
  for (const Trainer::Outcome& outcome : seen.outcomes) {
    EXPECT_NEAR(outcome.metrics.grad_norm(), std::sqrt(squares), 1e-5);
    EXPECT_EQ(outcome.metrics.grad_norm(), seen.metrics().grad_norm());
  }
}

TEST_P(TrainerTest, ZeroOneKeepsEachMomentOnOneRank) {
  const int64_t total = spec::CountParameters(Experiment().job.model()).total;
  const std::vector<int64_t> sharded = ObserveOnDevice(Experiment().On(4, 2)).state_elements;
  EXPECT_EQ(std::reduce(sharded.begin(), sharded.end()), total);
  EXPECT_THAT(sharded, ::testing::Each(::testing::Lt(total * 0.26)));
  EXPECT_THAT(ObserveOnDevice(Experiment().On(2, 1, 0)).state_elements, ::testing::Each(total));
}

TEST_P(TrainerTest, TheRouterLearnsFromTheLanguageModelLossAlone) {
  Experiment experiment = Experiment().On(2, 2);
  experiment.job.mutable_model()->mutable_moe()->set_aux_loss_coeff(0);
  experiment.job.mutable_model()->mutable_moe()->set_z_loss_coeff(0);
  const Observation seen = ObserveOnDevice(experiment);
  ExpectSame(seen, Observe(experiment.On(1, 1)));
  EXPECT_EQ(seen.metrics().aux_loss(), 0);
  EXPECT_GT(seen.gradients.at("layers.0.moe.router").abs().max().item<float>(), 1e-3);
}

TEST_P(TrainerTest, RanksMayHaveUnequalTargets) {
  for (const int on_first_rank : {3, 0}) {
    Experiment experiment = Experiment().On(2, 2);
    const Tensor by_rank = experiment.batch.targets.view({2, -1});
    by_rank[0].slice(0, on_first_rank).fill_(kernels::kIgnoredTarget);
    by_rank[1].slice(0, 16 - on_first_rank).fill_(kernels::kIgnoredTarget);
    ExpectLayoutMatches(experiment);
  }
}

TEST_P(TrainerTest, RanksThatReceiveNoTokensTakePart) {
  for (const int expert_ranks : {2, 4}) {
    Experiment experiment = Experiment().On(4, expert_ranks);
    experiment.job.mutable_model()->mutable_moe()->set_top_k(1);
    experiment.job.mutable_model()->mutable_moe()->set_renormalize(false);
    // Equal scores send every token to expert 0.
    experiment.edit = [](const optimizer::Slice& slice) {
      if (slice.parameter->declaration.role == spec::Role::kRouter) slice.state.master.zero_();
    };
    const Observation seen = ObserveOnDevice(experiment);
    EXPECT_THAT(seen.metrics().expert_load(0).tokens(), ::testing::ElementsAre(64, 0, 0, 0));
    EXPECT_EQ(seen.gradients.at("layers.0.moe.down").slice(0, 1).abs().max().item<float>(), 0);
    ExpectSame(seen, Observe(experiment.On(1, 1)));
  }
}

TEST_P(TrainerTest, OneExpertsOverflowMakesEveryRankSkip) {
  Experiment experiment = Experiment().On(4, 4);
  experiment.edit = [](const optimizer::Slice& slice) {
    const nn::Parameter& parameter = *slice.parameter;
    if (parameter.declaration.name == "layers.1.moe.down" && parameter.box.offsets[0] == 3) {
      slice.state.master.fill_(std::numeric_limits<float>::infinity());
    }
  };
  const Observation seen = ObserveOnDevice(experiment);
  for (const Trainer::Outcome& outcome : seen.outcomes) EXPECT_TRUE(outcome.metrics.skipped());
  for (const auto& [name, weight] : seen.initial) EXPECT_TRUE(seen.updated.at(name).equal(weight));
}

TEST_P(TrainerTest, OneRanksStopReachesAll) {
  Experiment experiment = Experiment().On(4, 2);
  for (const int rank : {-1, 3}) {
    experiment.stopping_rank = rank;
    for (const Trainer::Outcome& outcome : ObserveOnDevice(experiment).outcomes) {
      EXPECT_EQ(outcome.stop, rank == 3);
    }
  }
}

TEST_P(TrainerTest, PairedAndDeferredWorkGivesTheSameGradients) {
  Experiment experiment = Experiment().On(2, 2);
  const Observation expected = Observe(experiment);
  experiment.program = ParseProto<v1::Program>(R"pb(
    instructions { forward { microbatch: 0 } }
    instructions { forward { microbatch: 1 } }
    instructions { input_gradient { microbatch: 0 } }
    instructions {
      pair {
        forward { microbatch: 2 }
        backward { microbatch: 1 }
      }
    }
    instructions { forward { microbatch: 3 } }
    instructions { input_gradient { microbatch: 2 } }
    instructions { weight_gradient { microbatch: 0 } }
    instructions { backward { microbatch: 3 } }
    instructions { weight_gradient { microbatch: 2 } }
    instructions { reduce_gradients {} }
  )pb");
  ExpectSame(ObserveOnDevice(experiment), expected);
}

TEST_P(TrainerTest, AnInputGradientLeavesTheProductsWeightsAlone) {
  Experiment experiment;
  experiment.program = ParseProto<v1::Program>(R"pb(
    instructions { forward {} }
    instructions { input_gradient {} }
    instructions { reduce_gradients {} }
  )pb");
  for (const auto& [name, gradient] : ObserveOnDevice(experiment).gradients) {
    EXPECT_EQ(gradient.any().item<bool>(), name == "embedding" || name.ends_with("norm")) << name;
  }
}

TEST_P(TrainerTest, Bf16StaysCloseToFp32AndKeepsFp32MasterWeights) {
  const Experiment experiment = WithoutTies(Experiment().On(2, 2));
  const Observation seen = ObserveOnDevice(InBf16(experiment));
  ExpectSame(seen, Observe(experiment), /*tolerance=*/0.1);
  const Tensor& master = seen.updated.at("layers.0.moe.down");
  EXPECT_FALSE(master.to(at::kBFloat16).to(at::kFloat).equal(master));
}

TEST_P(TrainerTest, TheSameLayoutGivesTheSameBits) {
  for (const Experiment& experiment : {Experiment().On(4, 2), InBf16({})}) {
    const Observation first = ObserveOnDevice(experiment);
    const Observation second = ObserveOnDevice(experiment);
    for (const auto& [name, gradient] : first.gradients) {
      EXPECT_TRUE(second.gradients.at(name).equal(gradient)) << name;
    }
  }
}

std::vector<v1::Device> Devices() {
  if (ProbeDevices().gpus().empty()) return {v1::DEVICE_CPU};
  return {v1::DEVICE_CPU, v1::DEVICE_CUDA};
}

INSTANTIATE_TEST_SUITE_P(, TrainerTest, ::testing::ValuesIn(Devices()),
                         [](const auto& info) { return v1::Device_Name(info.param); });

}  // namespace
}  // namespace baton::engine
