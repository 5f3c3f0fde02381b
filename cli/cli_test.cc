#include <cmath>

#include "base/testing.h"
#include "cli/job_report.h"
#include "cli/json.h"
#include "cli/local_machine.h"
#include "cli/output.h"

namespace baton::cli {
namespace {

using testing::FailsWith;
using testing::ParseProto;

TEST(JsonTest, WritesNumbersAsNumbersAndAnyTextSafely) {
  EXPECT_EQ(Json::Object({{"step", int64_t{9'007'199'254'740'993}},
                          {"loss", 0.1},
                          {"norm", std::nan("")},
                          {"text", "é \"q\" \\ \n\x1b \xff."},
                          {"list", Json::Array({true, Json()})}})
                .text(),
            R"({"step": 9007199254740993, "loss": 0.1, "norm": null, )"
            R"("text": "é \"q\" \\ \n\u001b \ufffd.", "list": [true, null]})");
}

TEST(OutputTest, FormatsCountsAndDurations) {
  EXPECT_EQ(FormatCount(950), "950");
  EXPECT_EQ(FormatCount(12'345), "12.3k");
  EXPECT_EQ(FormatCount(999'700), "1M");
  EXPECT_EQ(FormatCount(46.7e9), "46.7B");
  EXPECT_EQ(FormatTimeSpan(absl::Seconds(41.6)), "42s");
  EXPECT_EQ(FormatTimeSpan(absl::Seconds(185)), "3m05s");
  EXPECT_EQ(FormatTimeSpan(absl::Minutes(130)), "2h10m");
  EXPECT_EQ(FormatTimeSpan(absl::Hours(76)), "3d04h");
}

TEST(JobReportTest, SaysWhatAnEndedJobKept) {
  const auto job = ParseProto<v1::Job>(R"pb(
    name: "a"
    state: JOB_STATE_CANCELLED
    step: 12
    total_steps: 20
    latest_metrics { step: 12 lm_loss: 2.5 }
    latest_validation { step: 10 loss: 2.75 }
    last_checkpoint { step: 10 path: "/out/10" }
  )pb");
  EXPECT_EQ(Outcome(job), "a was cancelled at step 12/20, loss 2.5000; checkpoint /out/10");
  EXPECT_FALSE(IsSaved(job));
}

TEST(JobReportTest, ShowsOnlyTheLossesThatWereEvaluated) {
  const auto job = ParseProto<v1::Job>(R"pb(
    name: "a"
    state: JOB_STATE_SUCCEEDED
    step: 2
    total_steps: 2
    latest_metrics { lm_loss: 1 encoder_aux_loss: 0.5 decoder_aux_loss: 0.25 dropped_share: 0.1 }
    latest_validation {
      step: 2
      sources { name: "code" loss: 3 }
      test_loss: 4
    }
  )pb");
  EXPECT_EQ(Outcome(job),
            "a succeeded at step 2/2, loss 1.0000, loss on code 3.0000, test loss 4.0000");
  EXPECT_THAT(
      JobDetails(job),
      ::testing::HasSubstr("routing     aux loss 0.5000 encoder, 0.2500 decoder; 10.0% dropped\n"
                           "validation  3.0000 at step 2 on code\n"
                           "test        4.0000 at step 2\n"));
}

TEST(OutputTest, ForeignTextCannotAddRowsOrEntries) {
  EXPECT_EQ(FormatTable({{"a\nb\x1b[2J", "c"}, {"d", "e"}}), "a\\nb\\x1b[2J  c\nd            e");
  EXPECT_EQ(HangingIndent("note  ", "a\nstate  ok"), "note  a\n      state  ok");
}

TEST(JobReportTest, AFailureShowsTheRankThatDiffers) {
  auto error = ParseProto<v1::JobError>(R"pb(
    message: "made no progress"
    rank: 2
    worker: "w"
    node: "n"
    device: "cuda:2"
    kind: FAILURE_KIND_HANG
    attempt: 3
    step: 12
    log_tail: "one\ntwo\n"
  )pb");
  const auto waiting = ParseProto<v1::Heartbeat>(
      "phase: PHASE_STEP step: 12 waiting: true collectives: 9 last_collective: 'all-to-all'");
  for (int rank = 0; rank < 5; ++rank) *error.add_ranks() = waiting;
  *error.mutable_ranks(2) = ParseProto<v1::Heartbeat>("phase: PHASE_SAVE step: 11 operation: 'x'");
  error.mutable_ranks(4)->Clear();
  EXPECT_EQ(DescribeError(error),
            "rank 2 on w: made no progress\n"
            "(hang, attempt 3, step 12, node n, cuda:2)\n"
            "Last heard:\n"
            "  ranks 0-1, 3: step 12, waiting for other ranks; collective 9: all-to-all\n"
            "  rank 2: save at step 11, x\n"
            "  rank 4: never heard from\n"
            "Its last output:\n"
            "  one\n"
            "  two");
}

TEST(LocalMachineTest, TakesGpusOnlyIfEachRankHasOne) {
  const auto two = ParseProto<v1::DeviceReport>(R"pb(gpus: "H100" gpus: "H100")pb");
  const auto none = ParseProto<v1::DeviceReport>(R"pb(no_gpu_reason: "no driver")pb");
  EXPECT_EQ(ChooseDevice(v1::DEVICE_AUTO, 2, two)->device, v1::DEVICE_CUDA);
  EXPECT_EQ(ChooseDevice(v1::DEVICE_CPU, 2, two)->device, v1::DEVICE_CPU);
  EXPECT_EQ(ChooseDevice(v1::DEVICE_AUTO, 4, two)->device, v1::DEVICE_CPU);
  EXPECT_EQ(ChooseDevice(v1::DEVICE_AUTO, 4, two)->remark,
            "Using the CPU: the job needs 4 GPUs, one a rank, and this machine has 2");
  EXPECT_EQ(ChooseDevice(v1::DEVICE_AUTO, 1, none)->remark, "");
  EXPECT_THAT(ChooseDevice(v1::DEVICE_CUDA, 4, two), FailsWith("needs 4 GPUs"));
  EXPECT_THAT(ChooseDevice(v1::DEVICE_CUDA, 1, none), FailsWith("no GPU can be used: no driver"));
}

TEST(LocalMachineTest, RefusesAModelThatCannotFit) {
  // Mixtral 8x7B: 46.7 billion parameters.
  auto job = ParseProto<v1::JobSpec>(R"pb(
    model {
      num_layers: 32
      hidden_size: 4096
      num_attention_heads: 32
      num_kv_heads: 8
      head_dim: 128
      vocab_size: 32000
      moe { num_experts: 8 top_k: 2 expert_hidden_size: 14336 }
    }
    training { global_batch_size: 2 micro_batch_size: 1 }
    parallelism { data: 1 tensor: 1 pipeline: 1 expert: 1 }
    precision { dtype: DTYPE_FP32 }
  )pb");
  EXPECT_THAT(
      CheckFitsInMemory(job, int64_t{64} << 30),
      FailsWith("needs at least 696.0 GiB to train on 1 CPU rank, and this machine has 64.0"));
  EXPECT_OK(CheckFitsInMemory(job, int64_t{1} << 40));

  // 16 bytes a parameter, of which each ZeRO stage shares more between two ranks.
  v1::Parallelism& layout = *job.mutable_parallelism();
  layout.set_data(2);
  for (int zero = 0; const char* needed : {"1391.9 GiB", "1044.0 GiB", "870.0 GiB", "696.0 GiB"}) {
    layout.set_zero_stage(zero++);
    EXPECT_THAT(CheckFitsInMemory(job, 0), FailsWith(needed));
  }
  // A pipeline and tensor ranks copy next to nothing.
  layout = ParseProto<v1::Parallelism>("data: 1 tensor: 2 pipeline: 4 expert: 2");
  EXPECT_THAT(CheckFitsInMemory(job, 0), FailsWith("696.2 GiB to train on 8 CPU ranks"));
}

}  // namespace
}  // namespace baton::cli
