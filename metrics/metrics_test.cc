#include <limits>
#include <string>

#include "base/testing.h"
#include "metrics/exporter.h"
#include "metrics/families.h"
#include "metrics/step_json.h"
#include "prometheus/text_serializer.h"

namespace baton::metrics {
namespace {

using testing::FailsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::ParseProto;

TEST(StepToJson, WritesTheShortestExactNumbers) {
  auto step = ParseProto<v1::StepMetrics>(R"pb(
    step: 3
    grad_norm: 2
    learning_rate: 1e-05
    step_seconds: 0.25
    tokens_per_second: 1234.5
    expert_load { tokens: 1 }
  )pb");
  step.set_lm_loss(0.1 + 0.2);
  EXPECT_EQ(StepToJson(step),
            R"({"step":3,"lm_loss":0.30000000000000004,"aux_loss":0.0,"grad_norm":2.0,)"
            R"("learning_rate":1e-05,"step_seconds":0.25,"tokens_per_second":1234.5,)"
            R"("skipped":false})");
  step.set_lm_loss(-std::numeric_limits<double>::min());
  EXPECT_THAT(StepToJson(step), HasSubstr(R"("lm_loss":-2.2250738585072014e-308,)"));
}

TEST(StepToJson, WritesNullAndTheOptionalMembers) {
  EXPECT_EQ(StepToJson(ParseProto<v1::StepMetrics>(R"pb(
              step: 1
              lm_loss: nan
              grad_norm: inf
              validation_loss: 0
              skipped: true
              phase_seconds { key: "z" value: 1 }
              phase_seconds { key: "a\"" value: 0.5 }
            )pb")),
            R"({"step":1,"lm_loss":null,"aux_loss":0.0,"grad_norm":null,"learning_rate":0.0,)"
            R"("step_seconds":0.0,"tokens_per_second":0.0,"validation_loss":0.0,"skipped":true,)"
            R"("phase_seconds":{"a\"":0.5,"z":1.0}})");
}

TEST(StepToJson, WritesCountsAsIntegers) {
  const std::string json = StepToJson(
      ParseProto<v1::StepMetrics>("mtp_loss: 1.5 zero_gradients: 0 peak_tensor_bytes: 5000000000"));
  EXPECT_THAT(json, HasSubstr(R"("mtp_loss":1.5,)"));
  EXPECT_THAT(json, HasSubstr(R"("zero_gradients":0,"peak_tensor_bytes":5000000000,)"));
}

TEST(StepToJson, WritesEachLossUnderItsName) {
  const std::string json = StepToJson(ParseProto<v1::StepMetrics>(R"pb(
    encoder_aux_loss: 0.5
    decoder_aux_loss: 0.25
    dropped_share: 0
    validation_losses { name: "web" loss: 2 }
    validation_losses { name: "code" loss: nan }
    test_loss: 3
  )pb"));
  EXPECT_THAT(json, HasSubstr(R"("encoder_aux_loss":0.5,"decoder_aux_loss":0.25,)"));
  EXPECT_THAT(json, HasSubstr(R"("validation_losses":{"web":2.0,"code":null},"test_loss":3.0,)"
                              R"("dropped_share":0.0,)"));
}

TEST(StepToJson, WritesTheLossScaleAndEachWeightsErrors) {
  EXPECT_THAT(StepToJson(ParseProto<v1::StepMetrics>(R"pb(
                loss_scale: 1024
                fp8_errors { weight: "a" output: 0.5 input_gradient: 0.25 weight_gradient: nan }
                fp8_errors { weight: "b" }
              )pb")),
              HasSubstr(R"("loss_scale":1024.0,"fp8_errors":{)"
                        R"("a":{"output":0.5,"input_gradient":0.25,"weight_gradient":null},)"
                        R"("b":{"output":0.0,"input_gradient":0.0,"weight_gradient":0.0}},)"));
}

std::string Scrape(const Snapshot& snapshot) {
  return prometheus::TextSerializer().Serialize(ToFamilies(snapshot));
}

TEST(Families, DescribeTheClusterAndItsLiveJobs) {
  Snapshot snapshot;
  Snapshot::Job& job = snapshot.jobs.emplace_back();
  job.status = ParseProto<v1::Job>(R"pb(
    name: "a"
    restarts: 2
    warnings: "full"
    state: JOB_STATE_RUNNING
    step: 7
    latest_validation {
      loss: 3
      sources { name: "code" loss: 4 }
      test_loss: 5
    }
    latest_metrics {
      encoder_aux_loss: 0.5
      decoder_aux_loss: 0.25
      dropped_share: 0.125
      lm_loss: 2.5
      mtp_loss: 3.5
      zero_gradients: 0
      peak_tensor_bytes: 4096
      tokens_per_second: 900
      phase_seconds { key: "forward" value: 0.25 }
      expert_load {
        layer: 4
        tokens: [ 10, 22 ]
      }
    }
  )pb");
  job.failed_saves = 4;
  job.checkpoint_time = snapshot.time - absl::Seconds(90);
  snapshot.jobs_by_state[v1::JOB_STATE_RUNNING] = 1;
  snapshot.connected_workers = 2;
  snapshot.slots[v1::DEVICE_CUDA] = {.free = 5, .busy = 3, .cordoned = 2, .quarantined = 1};
  for (const char* line : {
           R"(baton_job_step{job_name="a"} 7)",
           R"(baton_job_lm_loss{job_name="a"} 2.5)",
           R"(baton_job_mtp_loss{job_name="a"} 3.5)",
           R"(baton_job_zero_gradients{job_name="a"} 0)",
           R"(baton_job_peak_tensor_bytes{job_name="a"} 4096)",
           R"(baton_job_validation_loss{job_name="a"} 3)",
           R"(baton_job_source_validation_loss{job_name="a",source="code"} 4)",
           R"(baton_job_test_loss{job_name="a"} 5)",
           R"(baton_job_encoder_aux_loss{job_name="a"} 0.5)",
           R"(baton_job_decoder_aux_loss{job_name="a"} 0.25)",
           R"(baton_job_dropped_share{job_name="a"} 0.125)",
           R"(baton_job_tokens_per_second{job_name="a"} 900)",
           R"(baton_job_phase_seconds{job_name="a",phase="forward"} 0.25)",
           R"(baton_job_expert_tokens{job_name="a",layer="4",expert="1"} 22)",
           R"(baton_job_restarts{job_name="a"} 2)",
           R"(baton_job_warnings{job_name="a"} 1)",
           R"(baton_job_failed_saves{job_name="a"} 4)",
           R"(baton_job_checkpoint_age_seconds{job_name="a"} 90)",
           R"(baton_slots{device="cuda",state="cordoned"} 2)",
           R"(baton_slots{device="cuda",state="quarantined"} 1)",
           R"(baton_database_failing 0)",
           R"(baton_jobs{state="running"} 1)",
           R"(baton_jobs{state="cancelled"} 0)",
           R"(baton_workers{state="connected"} 2)",
           R"(baton_slots{device="cuda",state="busy"} 3)",
       }) {
    EXPECT_THAT(Scrape(snapshot), HasSubstr(absl::StrCat("\n", line, "\n")));
  }
  job.status.set_state(v1::JOB_STATE_PENDING);
  EXPECT_THAT(Scrape(snapshot), Not(HasSubstr("tokens_per_second")));
}

TEST(Families, ShowTheLossScaleTheErrorsAndTheFallbacks) {
  Snapshot snapshot;
  v1::Job& job = snapshot.jobs.emplace_back().status;
  job = ParseProto<v1::Job>("name: 'a' state: JOB_STATE_RUNNING runtime {} latest_metrics {}");
  EXPECT_THAT(Scrape(snapshot), HasSubstr(R"(baton_job_kernel_fallbacks{job_name="a"} 0)"));
  EXPECT_THAT(Scrape(snapshot), Not(HasSubstr("loss_scale")));
  job.MergeFrom(ParseProto<v1::Job>(R"pb(
    runtime { kernel_fallbacks { kernel: "rms_norm" rank: 3 reason: "differs" } }
    latest_metrics {
      loss_scale: 512
      fp8_errors { weight: "w" output: 0.5 input_gradient: 0.25 weight_gradient: 0.125 }
    }
  )pb"));
  for (const char* line : {
           R"(baton_job_kernel_fallbacks{job_name="a"} 1)",
           R"(baton_job_kernel_fallback{job_name="a",kernel="rms_norm"} 1)",
           R"(baton_job_loss_scale{job_name="a"} 512)",
           R"(baton_job_fp8_error{job_name="a",weight="w",product="output"} 0.5)",
           R"(baton_job_fp8_error{job_name="a",weight="w",product="input_gradient"} 0.25)",
           R"(baton_job_fp8_error{job_name="a",weight="w",product="weight_gradient"} 0.125)",
       }) {
    EXPECT_THAT(Scrape(snapshot), HasSubstr(absl::StrCat("\n", line, "\n")));
  }
}

TEST(Families, KeepALabelsTextInsideItsQuotes) {
  Snapshot snapshot;
  v1::Job& job = snapshot.jobs.emplace_back().status;
  (*job.mutable_latest_metrics()->mutable_phase_seconds())["x\"} 1\nforged"] = 2;
  EXPECT_THAT(Scrape(snapshot), HasSubstr(R"(phase="x\"} 1\nforged"} 2)"));
}

TEST(Exporter, PicksAPortAndNamesOneThatIsTaken) {
  const auto nothing = [] { return Snapshot(); };
  ASSERT_OK_AND_ASSIGN(const auto exporter, Exporter::Start(ParseAddress("0").value(), nothing));
  EXPECT_THAT(Exporter::Start(exporter->address(), nothing),
              FailsWith(absl::StrCat("cannot listen on 127.0.0.1:", exporter->address().port,
                                     ": Address already in use")));
}

}  // namespace
}  // namespace baton::metrics
