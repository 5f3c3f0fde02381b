#include "worker/engine/experiment.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <thread>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "absl/synchronization/mutex.h"
#include "base/testing.h"
#include "checkpoint/random_weights.h"
#include "kernels/testing.h"
#include "schedules/compile.h"
#include "worker/comm/recording_backend.h"
#include "worker/optimizer/state_io.h"

namespace baton::engine {
namespace {

using ::baton::testing::ParseProto;
using kernels::Matches;
using nn::Tensor;

constexpr std::string_view kJob = R"pb(
  device: DEVICE_CPU
  model {
    num_layers: 2
    hidden_size: 32
    num_attention_heads: 8
    num_kv_heads: 4
    head_dim: 8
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
  optimizer {
    beta1: 0.9
    beta2: 0.99
    epsilon: 1e-3
    weight_decay: 0.1
    clip_grad_norm: 0.5
    count_zero_gradients: true
  }
  precision { dtype: DTYPE_FP32 }
)pb";

constexpr std::string_view kOneRank = R"pb(
  parallelism {
    data: 1
    tensor: 1
    pipeline: 1
    expert: 1
    schedule: SCHEDULE_1F1B
    zero_stage: 1
    bucket_size: 5000
  }
)pb";

// Adds rather than copies, so an element that two ranks own shows.
void Collect(const optimizer::Slice& slice, const Tensor& values, NamedTensors& tensors) {
  static absl::Mutex mutex;
  absl::MutexLock lock(mutex);
  const ParameterDeclaration& declaration = slice.parameter->declaration;
  const checkpoint::Box& box = slice.parameter->box;
  Tensor place = tensors.try_emplace(declaration.name, at::zeros(declaration.shape)).first->second;
  for (int i = 0; i < place.dim(); ++i) place = place.narrow(i, box.offsets[i], box.shape[i]);
  const Tensor local = at::zeros(box.shape);
  local.view(-1).slice(0, slice.begin, slice.end).copy_(values);
  place.add_(local);
}

void RunRank(const Experiment& experiment, int rank, const c10::intrusive_ptr<c10d::Store>& store,
             Observation& seen, bool own_device = false) {
  const v1::JobSpec& job = experiment.job;
  RankObservation& own = seen.ranks[rank];
  Platform* const platform = experiment.platform;
  ASSERT_OK_AND_ASSIGN(const Device device, platform == nullptr
                                                ? Device::Open(job, own_device ? rank : 0)
                                                : platform->Open(job, rank));
  const comm::Groups groups(
      job, rank,
      [&](schedules::Group group, const std::string& key, int index,
          int size) -> std::shared_ptr<c10d::Backend> {
        if (size == 1 && !experiment.connect_single_ranks) return nullptr;
        const comm::Membership membership{c10::make_intrusive<c10d::PrefixStore>(key, store), index,
                                          size, "127.0.0.1"};
        if (own_device && size > 1) return device.Connect(membership);
        // The ranks share one GPU, if any, which only Gloo allows.
        const auto backend = std::make_shared<comm::RecordingBackend>(
            size == 1 ? device.Connect(membership) : comm::ConnectGloo(membership), group,
            schedules::Mesh(job.parallelism()).Members(group, rank), own.issued);
        return platform == nullptr ? backend : platform->Carry(backend);
      });
  ASSERT_OK_AND_ASSIGN(const auto training,
                       schedules::CompilePipeline(job, schedules::Purpose::kTraining));
  ASSERT_OK_AND_ASSIGN(const auto evaluation,
                       schedules::CompilePipeline(job, schedules::Purpose::kEvaluation));
  const int place = groups[schedules::Group::kPipeline].index();
  Trainer trainer(job, {experiment.program.value_or(training[place]), evaluation[place]}, device,
                  groups);
  optimizer::ShardedAdamW& optimizer = trainer.optimizer();
  const comm::Communicator& data = groups[schedules::Group::kData];
  model::Samples batch = experiment.batch.Map([&](const Tensor& all) {
    return all.unflatten(0, {-1, data.size(), job.training().micro_batch_size()})
        .select(1, data.index())
        .flatten(0, 1);
  });
  const auto wishes = [&] {
    return RankReport{.wishes = {.stop = rank == experiment.stopping_rank,
                                 .save = rank + 1 == experiment.stopping_rank}};
  };
  nn::PhaseTimer timer;
  nn::Trace trace;

  // A skipped step and an evaluation come first, and leave NaN in whatever is wrongly reused.
  for (const optimizer::Slice& slice : optimizer.held()) slice.state.master.fill_(std::nanf(""));
  optimizer.Restore(0);
  EXPECT_TRUE(trainer.Step(0, batch, 0.01, wishes, timer, trace).metrics.skipped());
  ASSERT_OK(trainer.Evaluate(1, [&](int64_t) { return batch; }));

  ASSERT_OK(optimizer::LoadWeights(checkpoint::RandomWeights(5, 0.2), optimizer));
  for (const optimizer::Slice& slice : optimizer.held()) {
    experiment.edit(slice);
    own.moment_elements += slice.state.exp_avg.numel();
  }
  optimizer.Restore(0);
  for (const auto& slice : optimizer.owned()) Collect(slice, slice.state.master, seen.initial);

  own.issued.clear();
  const auto step = [&] {
    own.outcome = trainer.Step(experiment.step, batch, 0.01, wishes, timer, trace);
  };
  platform == nullptr ? step() : platform->Watch(rank, step);
  for (const optimizer::Slice& slice : optimizer.owned()) {
    Collect(slice, slice.gradient.div(std::max(own.outcome.metrics.loss_scale(), 1.0)),
            seen.gradients);
    Collect(slice, slice.state.master, seen.updated);
  }
  ASSERT_OK_AND_ASSIGN(own.evaluation, trainer.Evaluate(1, [&](int64_t) { return batch; }));
}

}  // namespace

Experiment::Experiment() : job(ParseProto<v1::JobSpec>(absl::StrCat(kJob, kOneRank))) {
  const Tensor stream =
      at::arange(job.training().global_batch_size() * (job.data().sequence_length() + 1), at::kLong)
          .square()
          .remainder(101)
          .remainder(job.model().vocab_size())
          .view({job.training().global_batch_size(), -1});
  batch = {stream.slice(1, 0, -1).clone(), stream.slice(1, 1).clone()};
}

Experiment Experiment::With(std::string_view changes) const {
  Experiment result = *this;
  result.job.MergeFrom(ParseProto<v1::JobSpec>(changes));
  return result;
}

Experiment Experiment::AsT5() const {
  Experiment result = With(R"pb(
    model {
      architecture: ARCHITECTURE_T5
      num_decoder_layers: 3
      num_attention_heads: 4
      head_dim: 4
      qk_norm: false
      activation: ACTIVATION_RELU
      ffn_hidden_size: 20
      relative_positions { buckets: 8 max_distance: 6 }
    }
    data { decoder_length: 4 }
  )pb");
  const Tensor sample = at::arange(batch.tokens.size(0), at::kLong).unsqueeze(1);
  const auto padded = [&](const Tensor& tokens, int period) {
    const Tensor lengths = sample.remainder(period).neg().add(tokens.size(1));
    return tokens.masked_fill(at::arange(tokens.size(1), at::kLong).ge(lengths), model::kPadding);
  };
  result.batch = {padded(batch.tokens.slice(1, 4), 4), padded(batch.targets.slice(1, 4), 4),
                  padded(batch.tokens, 7)};
  return result;
}

Experiment Experiment::On(int data, int expert, int zero_stage) const {
  return With(absl::StrCat("parallelism { data: ", data, " expert: ", expert,
                           " zero_stage: ", zero_stage, " }"));
}

Experiment Experiment::Plain() const {
  Experiment result = With("device: DEVICE_CPU training { recompute: RECOMPUTE_NONE }");
  result.job.clear_parallelism();
  result.program.reset();
  result.connect_single_ranks = false;
  result.platform = nullptr;
  return result.With(kOneRank);
}

Observation Observe(const Experiment& experiment) {
  const schedules::Mesh mesh(experiment.job.parallelism());
  Observation seen;
  seen.ranks.resize(mesh.size());
  const c10::intrusive_ptr<c10d::Store> store = c10::make_intrusive<c10d::HashStore>();
  {
    std::vector<std::jthread> threads;
    threads.reserve(mesh.size());
    for (int rank = 0; rank < mesh.size(); ++rank) {
      threads.emplace_back([&, rank] { RunRank(experiment, rank, store, seen); });
    }
  }
  std::vector<std::vector<schedules::Operation>> issued;
  issued.reserve(mesh.size());
  for (const RankObservation& rank : seen.ranks) issued.push_back(rank.issued);
  EXPECT_EQ(issued[0].empty(), mesh.size() == 1 && !experiment.connect_single_ranks);
  EXPECT_OK(schedules::CheckForDeadlock(mesh, issued));
  return seen;
}

Observation ObserveOwnRank(const Experiment& experiment, int rank,
                           const c10::intrusive_ptr<c10d::Store>& store) {
  Observation seen;
  seen.ranks.resize(rank + 1);
  RunRank(experiment, rank, store, seen, /*own_device=*/true);
  seen.ranks.erase(seen.ranks.begin(), seen.ranks.end() - 1);
  return seen;
}

std::vector<v1::Device> OnEachDevice::Devices() {
  if (ProbeDevices().gpus().empty()) return {v1::DEVICE_CPU};
  return {v1::DEVICE_CPU, v1::DEVICE_CUDA};
}

Observation OnEachDevice::ObserveOnDevice(Experiment experiment) {
  experiment.job.set_device(GetParam());
  return Observe(experiment);
}

Observation OnEachDevice::ExpectMatchesOneRank(const Experiment& experiment) {
  SCOPED_TRACE(experiment.job.ShortDebugString());
  Observation seen = ObserveOnDevice(experiment);
  ExpectSame(seen, Observe(experiment.Plain()));
  return seen;
}

double GradientError(const Observation& actual, const Observation& expected) {
  double squares = 0;
  for (const auto& [name, gradient] : expected.gradients) {
    squares += actual.gradients.at(name).sub(gradient).square().sum().item<double>();
  }
  return std::sqrt(squares) / expected.metrics().grad_norm();
}

void ExpectSame(const Observation& actual, const Observation& expected, double tolerance) {
  ASSERT_EQ(actual.gradients.size(), expected.gradients.size());
  for (const auto& [name, gradient] : expected.gradients) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(actual.initial.at(name).equal(expected.initial.at(name)));
    EXPECT_TRUE(Matches(actual.gradients.at(name), gradient, tolerance));
    EXPECT_TRUE(Matches(actual.updated.at(name), expected.updated.at(name), tolerance));
  }
  const v1::StepMetrics& right = expected.metrics();
  const double evaluation = expected.ranks[0].evaluation;
  for (const RankObservation& rank : actual.ranks) {
    const v1::StepMetrics& metrics = rank.outcome.metrics;
    EXPECT_NEAR(metrics.lm_loss(), right.lm_loss(), tolerance * right.lm_loss());
    EXPECT_NEAR(metrics.aux_loss(), right.aux_loss(), tolerance * right.aux_loss());
    EXPECT_NEAR(metrics.encoder_aux_loss(), right.encoder_aux_loss(), tolerance * right.aux_loss());
    EXPECT_EQ(metrics.dropped_share(), right.dropped_share());
    EXPECT_NEAR(metrics.mtp_loss(), right.mtp_loss(), tolerance * right.mtp_loss());
    EXPECT_NEAR(metrics.grad_norm(), right.grad_norm(), tolerance * right.grad_norm());
    EXPECT_NEAR(rank.evaluation, evaluation, tolerance * evaluation);
    for (int layer = 0; layer < right.expert_load_size(); ++layer) {
      EXPECT_THAT(metrics.expert_load(layer).tokens(),
                  ::testing::ElementsAreArray(right.expert_load(layer).tokens()));
    }
  }
}

}  // namespace baton::engine
