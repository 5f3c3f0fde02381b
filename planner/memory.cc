#include "planner/memory.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "planner/activations.h"
#include "planner/fp8_bytes.h"
#include "planner/ledger.h"
#include "planner/shapes.h"
#include "schedules/mesh.h"
#include "schedules/sharding.h"

namespace baton::planner {
namespace {

// Round figures: the context with its kernels and workspaces, the share of the tensors that the
// caching allocator loses between blocks, and the buffers of one communicator.
constexpr double kCudaContext = 1 * kGiB;
constexpr double kFragmentation = 0.05;
constexpr double kNcclCommunicator = 0.5 * kGiB;

// Plays a rank's order against the ledgers of its stages. The simulator's own count would not do:
// it knows neither what a pass borrows nor that the passes of a pair take turns.
class Playback {
 public:
  // `buckets` is null to leave out ZeRO's transient buckets, which exist only without a pipeline.
  Playback(const v1::JobSpec& job, const Allowances& allowances, const RankState* buckets)
      : job_(job),
        blocks_(CountActivations(job, allowances)),
        buckets_(buckets != nullptr && !buckets->forward_buckets.empty() ? buckets : nullptr),
        ranges_(schedules::StageBlocks(job)),
        stages_(ranges_.size()) {}

  double Peak(const schedules::Order& order) {
    using Kind = schedules::Task::Kind;
    Swing total;
    for (const schedules::Task& task : order) {
      const Stage& stage =
          StageAt(task.kind == Kind::kForward ? task.forward.stage : task.backward.stage);
      if (task.kind == Kind::kForward) total += stage.forward;
      if (task.kind == Kind::kBackward) total += stage.backward;
      if (task.kind == Kind::kInputGradient) total += stage.input_gradient;
      if (task.kind == Kind::kWeightGradient) {
        total.net += stage.backward.net - stage.input_gradient.net;
      }
      if (task.kind == Kind::kPair) total += Pair(task.forward.stage, task.backward.stage);
    }
    return total.peak;
  }

 private:
  struct Stage {
    bool counted = false;
    BlockLedgers ledgers;
    Swing forward;
    Swing backward;
    Swing input_gradient;
  };

  const Stage& StageAt(int index) {
    Stage& stage = stages_[index];
    if (stage.counted) return stage;
    stage.counted = true;
    stage.ledgers = {Join(index, &BlockLedgers::forward), Join(index, &BlockLedgers::backward),
                     Join(index, &BlockLedgers::input_gradient)};
    stage.forward = stage.ledgers.forward.Total();
    stage.backward = stage.ledgers.backward.Total();
    stage.input_gradient = stage.ledgers.input_gradient.Total();
    return stage;
  }

  Ledger Join(int stage, Ledger BlockLedgers::* pass) const {
    const bool forward = pass == &BlockLedgers::forward;
    const schedules::Range range = ranges_[stage];
    const int last = static_cast<int>(range.end) - 1;
    // The ledger of a module has an output even if it is the last.
    const bool has_output = stage + 1 < std::ssize(ranges_) || job_.model().mtp().depth() > 0;
    const double input = stage > 0 ? BytesAfter(job_, static_cast<int>(range.begin) - 1) : 0;
    double output = has_output ? BytesAfter(job_, last) : 0;
    // A stage that attends to the encoder's state keeps it, even as it sends it on.
    if (KindOf(job_.model(), last).type == BlockKind::Type::kLayer) {
      output -= EncoderBytesAfter(job_, last);
    }
    // With attention dropout, the layers of a stage share one mask between documents.
    const Shapes s(job_, KindOf(job_.model(), last));
    const bool masks = job_.data().mask_documents() && job_.model().attention_dropout() > 0;
    const double mask = masks ? s.tokens * s.sequence * s.element : 0;
    Ledger ledger;
    ledger.Take(forward ? input + mask : output);
    for (int i = 0; i < range.size(); ++i) {
      const int block = forward ? range.begin + i : range.end - 1 - i;
      double buckets = 0;
      if (buckets_ != nullptr) {
        buckets = (forward ? buckets_->forward_buckets : buckets_->backward_buckets)[block];
      }
      ledger.Take(buckets);
      ledger.Append(blocks_[block].*pass);
      ledger.Drop(buckets);
    }
    ledger.Drop(forward ? output : input + mask);
    return ledger;
  }

  Swing Pair(int forward, int backward) {
    const auto [entry, is_new] = pairs_.try_emplace({forward, backward});
    if (is_new) {
      entry->second =
          Ledger::InTurns(StageAt(forward).ledgers.forward, StageAt(backward).ledgers.backward);
    }
    return entry->second;
  }

  const v1::JobSpec& job_;
  const ByBlock<BlockLedgers> blocks_;
  const RankState* const buckets_;
  const std::vector<schedules::Range> ranges_;
  std::vector<Stage> stages_;
  std::map<std::pair<int, int>, Swing> pairs_;
};

// The step's tokens and targets, RoPE's tables, and a message on its way in and one on its way out.
double StandingBytes(const v1::JobSpec& job) {
  const v1::Data& data = job.data();
  const bool t5 = IsT5(job.model());
  const double samples =
      schedules::Microbatches(job) * static_cast<double>(job.training().micro_batch_size());
  const double length = data.sequence_length();
  const double ids = t5 ? length + 2.0 * data.decoder_length() : 2 * length;
  const int start = t5 ? Blocks(job.model()).decoder_start() : Blocks::kEmbedding;
  return samples * ids * sizeof(int64_t) +
         (t5 ? 0 : length * job.model().head_dim() * sizeof(float)) +
         (job.parallelism().pipeline() > 1 ? 2 * BytesAfter(job, start) : 0);
}

int Communicators(const v1::JobSpec& job, int pipeline_rank) {
  const schedules::Mesh mesh(job.parallelism());
  const int rank = mesh.PipelinePeer(0, pipeline_rank);
  return std::ranges::count_if(schedules::kAllGroups, [&](schedules::Group group) {
    return schedules::UsesGroup(job, group) && mesh.Members(group, rank).size() > 1;
  });
}

}  // namespace

int MicrobatchesForMemory(const v1::JobSpec& job) {
  // Every schedule repeats itself after a few rounds of one microbatch a rank. An interleaved one
  // spreads those that are left over, so it needs a round for each.
  constexpr int kRounds = 4;
  const int ranks = job.parallelism().pipeline();
  const int left_over = schedules::Microbatches(job) % ranks;
  const bool spreads = job.parallelism().schedule() == v1::SCHEDULE_INTERLEAVED;
  return std::min(schedules::Microbatches(job),
                  std::max(kRounds, spreads ? left_over : 0) * ranks + left_over);
}

Memory EstimateMemory(const v1::JobSpec& job, const Machine& machine,
                      std::span<const RankState* const> states,
                      std::span<const schedules::Order> orders) {
  const bool gpu = machine.device == v1::DEVICE_CUDA;
  Playback with_all(job, {machine.routing_skew, /*kernel_temporaries=*/gpu}, states[0]);
  Memory memory;
  double most = 0;
  double passing = 0;
  for (int rank = 0; rank < std::ssize(states); ++rank) {
    const RankState& state = *states[rank];
    const double peak = with_all.Peak(orders[rank]);
    const double bytes = state.weights + state.gradients + state.optimizer + peak;
    if (bytes <= most) continue;
    most = bytes;
    passing = peak;
    memory = {rank, state.weights, state.gradients, state.optimizer};
  }

  const schedules::Order& order = orders[memory.pipeline_rank];
  const double plain = Playback(job, {}, nullptr).Peak(order);
  const double with_buckets = Playback(job, {}, states[0]).Peak(order);
  const double with_skew = Playback(job, {machine.routing_skew}, states[0]).Peak(order);
  memory.activations = plain + StandingBytes(job);
  memory.transient_buckets = with_buckets - plain;
  memory.routing_skew = with_skew - with_buckets;
  memory.kernel_temporaries =
      passing - with_skew + QuantizedOperandBytes(job, machine.routing_skew);
  if (gpu) {
    memory.cuda_reserve = kCudaContext + kFragmentation * memory.total();
    memory.nccl_reserve = kNcclCommunicator * Communicators(job, memory.pipeline_rank);
  }
  return memory;
}

}  // namespace baton::planner
