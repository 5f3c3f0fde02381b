// Hand-worked cases of what spans ranks, below the level of a step.

#include <ATen/ops/arange.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/tensor.h>

#include <functional>
#include <thread>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "base/testing.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/testing.h"
#include "spec/logits.h"
#include "worker/comm/error.h"
#include "worker/comm/pairwise.h"
#include "worker/comm/rendezvous.h"
#include "worker/engine/experiment.h"
#include "worker/engine/step_totals.h"
#include "worker/moe/dispatch.h"

namespace baton::engine {
namespace {

using kernels::Matches;
using nn::Tensor;

void OnBackends(int count, const std::function<void(std::shared_ptr<c10d::Backend>, int)>& body) {
  const c10::intrusive_ptr<c10d::Store> store = c10::make_intrusive<c10d::HashStore>();
  std::vector<std::jthread> ranks(count);
  for (int rank = 0; rank < count; ++rank) {
    ranks[rank] = std::jthread(
        [&, rank] { body(comm::ConnectGloo({store, rank, count, "127.0.0.1"}), rank); });
  }
}

void OnRanks(int count, const std::function<void(const comm::Communicator&)>& body) {
  OnBackends(count, [&](std::shared_ptr<c10d::Backend> backend, int) {
    body(comm::Communicator("test", std::move(backend)));
  });
}

struct LossAndGradients {
  Tensor loss, of_input, of_weight;
};

// `weight` is the whole vocabulary's. Its gradient is that of this rank's part.
LossAndGradients OutputLoss(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const comm::Communicator& group) {
  const kernels::cpu::CpuKernels kernels;
  nn::Operations operations(kernels);
  nn::Parameter output;
  output.weight = group.OwnPart(weight);
  output.gradient = output.weight.clone();
  output.box.offsets = {group.index() * output.weight.size(0), 0};
  const Tensor input = x.detach().requires_grad_();
  const Tensor loss = x.new_zeros({}, at::kDouble);
  operations.OutputLoss(input, output, targets, group, loss).backward();
  return {loss.to(at::kFloat), input.grad(), output.gradient};
}

TEST(CollectivesTest, TheLossSpansAVocabularySplitInTwo) {
  OnRanks(2, [](const comm::Communicator& group) {
    const Tensor loss =
        OutputLoss(at::tensor({1.F}).view({1, 1}), at::tensor({0.F, 1.F, 2.F, 3.F}).view({4, 1}),
                   at::tensor({int64_t{3}}), group)
            .loss;
    EXPECT_NEAR(loss.item<float>(), 0.44019, 1e-5);
  });
}

TEST(CollectivesTest, TheLossInPartsEqualsLibTorchs) {
  constexpr int64_t kTokens = 1100;
  ASSERT_EQ(spec::LogitRowsAtOnce(kTokens, 8), 367);
  const Tensor x = at::arange(kTokens * 8, at::kFloat).sin().view({kTokens, 8}).requires_grad_();
  const Tensor weight = at::arange(80, at::kFloat).square().cos().view({10, 8}).requires_grad_();
  const Tensor targets = at::arange(kTokens).remainder(11).add(nn::kIgnoredTarget);
  const Tensor loss =
      at::cross_entropy_loss(x.mm(weight.t()), targets, {}, at::Reduction::Sum, nn::kIgnoredTarget);
  loss.backward();
  OnRanks(2, [&](const comm::Communicator& group) {
    const LossAndGradients actual = OutputLoss(x, weight.detach(), targets, group);
    group.AllReduce(actual.of_input).Wait();
    EXPECT_TRUE(Matches(actual.loss, loss));
    EXPECT_TRUE(Matches(actual.of_input, x.grad()));
    EXPECT_TRUE(Matches(actual.of_weight, group.OwnPart(weight.grad())));
  });
}

TEST(CollectivesTest, ARankGetsATokenOnceForAllItsExperts) {
  OnRanks(2, [](const comm::Communicator& group) {
    // On both ranks, token 0 chooses both of rank 0's experts, and token 1 one of each rank's.
    moe::Decision decision;
    decision.experts = at::tensor(std::vector<int64_t>{1, 0, 0, 3}).view({2, 2});
    decision.token_of_slot = at::tensor(std::vector<int64_t>{0, 1, 0, 1});
    decision.slot_of_choice = at::tensor(std::vector<int64_t>{2, 0, 1, 3}).view({2, 2});
    decision.counts = at::tensor(std::vector<int64_t>{2, 1, 0, 1});
    moe::Dispatch dispatch(group, decision);
    nn::Tensors rows = {at::tensor({1, 2}).add(10 * group.index()).take(dispatch.copies().source)};
    dispatch.ToExperts(rows).Wait();
    const bool first = group.index() == 0;
    EXPECT_TRUE(Matches(rows[0], first ? at::tensor({1, 2, 11, 12}) : at::tensor({2, 12})));
    EXPECT_TRUE(Matches(rows[0].take(dispatch.FromCopies().source),
                        first ? at::tensor({1, 2, 11, 12, 1, 11}) : at::tensor({2, 12})));
  });
}

TEST(CollectivesTest, ReduceScatterAndAllGatherTakeAnySizeInOrderByEitherRoute) {
  for (const bool share : {false, true}) {
    OnBackends(3, [&](const std::shared_ptr<c10d::Backend>& backend, int rank) {
      comm::PairwiseCollectives collectives(*backend, share);
      nn::Tensors expected;
      nn::Tensors tensors;
      std::vector<comm::PairwiseCollectives::WorkPointer> works;
      // The largest has three pieces for each rank.
      for (const int64_t part : {0, 1, 1'100'001, 5, 40'000}) {
        const Tensor values = at::arange(3 * part, at::kFloat).remainder(100'003);
        expected.push_back(values.mul(1 + 2 + 3));
        const Tensor& all = tensors.emplace_back(values.mul(1 + rank));
        const Tensor own = all.narrow(0, rank * part, part);
        works.push_back(collectives.ReduceScatter(own, all));
        works.push_back(collectives.AllGather(all, own));
      }
      for (const auto& work : works) work->wait();
      EXPECT_EQ(collectives.shares_memory(), share);
      for (size_t i = 0; i < tensors.size(); ++i) EXPECT_TRUE(tensors[i].equal(expected[i])) << i;
    });
  }
}

TEST(CollectivesTest, ASmallSumHasTheSameBitsOnEveryRankByEitherRoute) {
  // Adding the middle term last would give 1 in the first element.
  const Tensor terms = at::tensor({1e8F, 2.F, 1.F, 3.F, -1e8F, 5.F}).view({3, 2});
  for (const bool share : {false, true}) {
    OnBackends(3, [&](const std::shared_ptr<c10d::Backend>& backend, int rank) {
      comm::PairwiseCollectives collectives(*backend, share);
      const Tensor sum = terms[rank].clone();
      const Tensor count = at::scalar_tensor(rank + 1, at::kLong);
      for (const Tensor& tensor : {sum, sum.narrow(0, 0, 0), count}) {
        collectives.SmallSum(tensor)->wait();
      }
      EXPECT_TRUE(sum.equal(at::tensor({0.F, 10.F})));
      EXPECT_EQ(count.item<int64_t>(), 6);
    });
  }
}

TEST(CollectivesTest, AgreementsLeaveNoKeysInTheRendezvous) {
  comm::Rendezvous host = comm::Rendezvous::Host("127.0.0.1", "run", 2);
  constexpr int kRounds = 50;
  const auto agree = [](comm::Rendezvous& own) {
    for (int round = 0; round < kRounds; ++round) EXPECT_TRUE(own.Agree(absl::OkStatus()).ok());
  };
  const std::jthread other([&] {
    comm::Rendezvous own = comm::Rendezvous::Join("127.0.0.1", host.port(), "run", 1, 2);
    agree(own);
  });
  agree(host);
  EXPECT_LT(host.Section("")->getNumKeys(), 5);
}

TEST(CollectivesTest, SharedPagesOpenOnlyWithTheirToken) {
  const auto pages = comm::SharedPages::Create(1);
  *pages->data() = 'x';
  comm::SharedPages::Address address = pages->address();
  EXPECT_EQ(*comm::SharedPages::Open(address, 1)->data(), 'x');
  address.token ^= 1;
  EXPECT_EQ(comm::SharedPages::Open(address, 1), nullptr);
}

TEST(CollectivesTest, AReduceScatterFailsWhenAPeerIsGone) {
  // After the first, the ranks no longer use their sockets.
  for (const bool has_shared : {false, true}) {
    OnRanks(2, [&](const comm::Communicator& group) {
      const Tensor x = at::tensor({1.F, 2.F});
      (has_shared ? group.ReduceScatter(x) : group.AllReduceMax(x)).Wait();
      if (group.index() == 1) return;
      EXPECT_THROW(group.ReduceScatter(x).Wait(), comm::Error);
    });
  }
}

TEST(CollectivesTest, SquaredNormsAddOverRanks) {
  OnRanks(2, [](const comm::Communicator& world) {
    const v1::JobSpec job = Experiment().job;
    StepTotals totals(job, world, at::kCPU);
    totals.gradient().squared_norm.fill_(world.index() == 0 ? 20 : 100);
    totals.SumOverRanks();
    EXPECT_NEAR(totals.Metrics(/*loss_scale=*/1).grad_norm(), 10.954, 5e-4);
  });
}

TEST(CollectivesTest, MessagesOfOneSizePairByOrder) {
  OnRanks(2, [](const comm::Communicator& group) {
    const int peer = 1 - group.index();
    const Tensor sent = at::tensor({1.F, 2.F, 3.F}).add(10 * group.index());
    const Tensor received = sent.mul(0);
    comm::Pending pending = group.Exchange({{peer, sent[0]}, {peer, sent[1]}},
                                           {{peer, received[0]}, {peer, received[1]}});
    pending.Add(group.Exchange({{peer, sent[2]}}, {{peer, received[2]}}));
    pending.Wait();
    EXPECT_TRUE(Matches(received, at::tensor({1.F, 2.F, 3.F}).add(10 * peer)));
  });
}

// NCCL refuses two ranks on one GPU, but lets a rank send to itself within a group of messages.
TEST(CollectivesTest, NcclGroupsMessagesAndPairsThemByOrder) {
  if (ProbeDevices().gpus().empty()) GTEST_SKIP() << "needs a GPU";
  ASSERT_OK_AND_ASSIGN(const Device device,
                       Device::Open(Experiment().With("device: DEVICE_CUDA").job, 0));
  const comm::Communicator group(
      "test", device.Connect({c10::make_intrusive<c10d::HashStore>(), 0, 1, "127.0.0.1"}));
  const Tensor sent = at::tensor({1.F, 2.F}).to(device.options().device());
  const Tensor received = sent.mul(0);
  group.Exchange({{0, sent[0]}, {0, sent[1]}}, {{0, received[0]}, {0, received[1]}}).Wait();
  EXPECT_TRUE(Matches(received, sent));
}

}  // namespace
}  // namespace baton::engine
