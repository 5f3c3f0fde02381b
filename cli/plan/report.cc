#include "cli/plan/report.h"

#include <cmath>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "cli/output.h"
#include "data/sampler.h"
#include "parameters/declaration.h"
#include "planner/describe.h"
#include "schedules/mesh.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

using planner::Estimate;

constexpr std::string_view kCaveat =
    "Times come from a model that is not calibrated on GPUs: use them to compare layouts.";

struct MemoryPart {
  std::string_view key;
  std::string_view label;
  double planner::Memory::* bytes;
};

constexpr MemoryPart kMemoryParts[] = {
    {"weights", "weights", &planner::Memory::weights},
    {"gradients", "gradients", &planner::Memory::gradients},
    {"optimizer", "master weights and moments", &planner::Memory::optimizer},
    {"activations", "activations", &planner::Memory::activations},
    {"transient_buckets", "whole ZeRO buckets", &planner::Memory::transient_buckets},
    {"routing_skew", "allowance for skewed routing", &planner::Memory::routing_skew},
    {"kernel_temporaries", "kernels' temporaries", &planner::Memory::kernel_temporaries},
    {"cuda_reserve", "CUDA reserve", &planner::Memory::cuda_reserve},
    {"nccl_reserve", "NCCL reserve", &planner::Memory::nccl_reserve}};

int Ranks(const Estimate& estimate) { return schedules::WorldSize(estimate.job.parallelism()); }

bool Fits(const Estimate& estimate, const planner::Machine& machine) {
  return estimate.memory.total() <= static_cast<double>(machine.memory) &&
         Ranks(estimate) <= machine.devices;
}

// As the metric counts them.
double TokensPerSecond(const Estimate& estimate) {
  const v1::JobSpec& job = estimate.job;
  const int64_t tokens = data::Sampler(job.data()).model_tokens();
  return static_cast<double>(tokens * job.training().global_batch_size()) /
         estimate.step.seconds.total();
}

// The best layout, or the one that misses by the least.
const Estimate& Foremost(const planner::Plan& plan) {
  return plan.closest ? *plan.closest : plan.fitting.front();
}

std::vector<std::string> Row(std::string_view name, const Estimate& estimate) {
  const v1::Parallelism& layout = estimate.job.parallelism();
  const double seconds = estimate.step.seconds.total();
  return {
      std::string(name),
      absl::StrCat(layout.data()),
      absl::StrCat(layout.tensor()),
      absl::StrCat(layout.pipeline()),
      absl::StrCat(layout.expert()),
      layout.pipeline() > 1 ? planner::DescribeSchedule(layout) : "-",
      absl::StrCat(layout.zero_stage()),
      spec::EnumName(estimate.job.training().recompute()),
      FormatBytes(estimate.memory.total()),
      FormatBytes(estimate.step.sent.total()),
      absl::StrFormat("%.1f%%", 100 * estimate.step.bubble_fraction()),
      seconds < 1 ? absl::StrFormat("%.3g ms", seconds * 1000) : absl::StrFormat("%.2f s", seconds),
      FormatCount(TokensPerSecond(estimate))};
}

std::string Heading(const PlanReport& report) {
  const planner::Machine& machine = report.machine;
  const v1::JobSpec& job = Foremost(report.plan).job;
  const ParameterCount count = CountParameters(job.model());
  return absl::StrFormat(
      "Model: %s parameters, %s active a token, in %s; global batch %d, micro batch %d\n"
      "Machine: %s of %s, %d a node; %g TFLOP/s; %g GB/s inside a node, %g between",
      FormatCount(static_cast<double>(count.total)), FormatCount(static_cast<double>(count.active)),
      spec::EnumName(job.precision().dtype()), job.training().global_batch_size(),
      job.training().micro_batch_size(),
      Plural(machine.devices, spec::EnumName(machine.device) + " device"),
      FormatBytes(machine.memory), machine.devices_per_node, machine.flops / 1e12,
      machine.node_bandwidth / 1e9, machine.network_bandwidth / 1e9);
}

std::string Table(const PlanReport& report) {
  Rows rows = {{"", "DATA", "TENSOR", "PIPELINE", "EXPERT", "SCHEDULE", "ZERO", "RECOMPUTE",
                "MEMORY", "SENT", "BUBBLE", "STEP", "TOKENS/S"}};
  for (const Estimate& estimate : report.plan.fitting) {
    rows.push_back(Row(absl::StrCat(rows.size()), estimate));
  }
  if (report.plan.closest) rows.push_back(Row("closest", *report.plan.closest));
  std::string notes = absl::StrCat("MEMORY and SENT (a step) are for one rank.\n", kCaveat);
  if (report.own) {
    rows.push_back(Row("job", *report.own));
    absl::StrAppend(&notes, "\nThe row `job` is the job file's own layout, on ",
                    Plural(Ranks(*report.own), "device"),
                    Fits(*report.own, report.machine) ? "." : ". It does not fit.");
  }
  if (const int used = Ranks(Foremost(report.plan));
      used < report.machine.devices && !report.plan.closest) {
    absl::StrAppend(&notes, "\nThese use ", Plural(used, "device"),
                    ": no layout on more both divides the job and fits.");
  }
  return absl::StrCat(FormatTable(rows), "\n\n", notes);
}

std::string MemoryTable(std::string_view name, const planner::Memory& memory) {
  Rows rows;
  for (const MemoryPart& part : kMemoryParts) {
    if (memory.*part.bytes < 1) continue;
    rows.push_back({absl::StrCat("  ", part.label), FormatBytes(memory.*part.bytes)});
  }
  return absl::StrCat("Memory of the ", name, " layout's fullest rank:\n", FormatTable(rows));
}

// With the batch sizes, since their defaults follow the layout.
std::string JobFileKeys(const v1::JobSpec& job) {
  const v1::Parallelism& layout = job.parallelism();
  std::string text =
      absl::StrFormat("parallelism:\n  data: %d\n  tensor: %d\n  pipeline: %d\n  expert: %d\n",
                      layout.data(), layout.tensor(), layout.pipeline(), layout.expert());
  if (layout.pipeline() > 1) {
    absl::StrAppend(&text, "  schedule: ", spec::EnumName(layout.schedule()), "\n");
  }
  if (layout.has_chunks()) absl::StrAppend(&text, "  chunks: ", layout.chunks(), "\n");
  if (layout.dw_detach()) text += "  dw_detach: true\n";
  if (layout.has_encoder_stages()) {
    absl::StrAppend(&text, "  encoder_stages: ", layout.encoder_stages(), "\n");
  }
  absl::StrAppendFormat(
      &text,
      "  zero_stage: %d\ntraining:\n  global_batch_size: %d\n  micro_batch_size: %d\n"
      "  recompute: %s",
      layout.zero_stage(), job.training().global_batch_size(), job.training().micro_batch_size(),
      spec::EnumName(job.training().recompute()));
  return text;
}

Json Bytes(double bytes) { return bytes < 0x1p62 ? Json(std::llround(bytes)) : Json(bytes); }

Json EstimateToJson(const Estimate& estimate, const planner::Machine& machine) {
  const planner::Memory& memory = estimate.memory;
  Json::Members parts = {{"total", Bytes(memory.total())}, {"tensors", Bytes(memory.tensors())}};
  for (const MemoryPart& part : kMemoryParts) {
    parts.emplace_back(part.key, Bytes(memory.*part.bytes));
  }
  const auto& [flops, sent, seconds] = estimate.step;
  return Json::Object(
      {{"parallelism", Json::FromMessage(estimate.job.parallelism())},
       {"recompute", spec::EnumName(estimate.job.training().recompute())},
       {"world_size", Ranks(estimate)},
       {"fits", Fits(estimate, machine)},
       {"fullest_pipeline_rank", memory.pipeline_rank},
       {"memory_bytes", Json::Object(parts)},
       {"sent_bytes", Json::Object({{"total", Bytes(sent.total())},
                                    {"tensor", Bytes(sent.tensor)},
                                    {"expert", Bytes(sent.expert)},
                                    {"pipeline", Bytes(sent.pipeline)},
                                    {"data", Bytes(sent.data)}})},
       {"step_seconds", Json::Object({{"total", seconds.total()},
                                      {"compute", seconds.compute},
                                      {"layer_communication", seconds.layer_communication},
                                      {"bubble", seconds.bubble},
                                      {"data_communication", seconds.data_communication},
                                      {"optimizer", seconds.optimizer}})},
       {"bubble_fraction", estimate.step.bubble_fraction()},
       {"step_flops", flops},
       {"tokens_per_second", TokensPerSecond(estimate)}});
}

}  // namespace

std::string PlanToText(const PlanReport& report) {
  const Estimate& foremost = Foremost(report.plan);
  std::vector<std::string> sections = {
      Heading(report), Table(report),
      MemoryTable(report.plan.closest ? "closest" : "best", foremost.memory)};
  if (!report.plan.closest) {
    sections.push_back(absl::StrCat(
        "To use it, replace `parallelism` in the job file, and set these keys of `training`:\n\n",
        JobFileKeys(foremost.job)));
  }
  return absl::StrJoin(sections, "\n\n");
}

Json PlanToJson(const PlanReport& report) {
  const planner::Machine& machine = report.machine;
  std::vector<Json> layouts;
  layouts.reserve(report.plan.fitting.size());
  for (const Estimate& estimate : report.plan.fitting) {
    layouts.push_back(EstimateToJson(estimate, machine));
  }
  const auto or_null = [&](const std::optional<Estimate>& estimate) {
    return estimate ? EstimateToJson(*estimate, machine) : Json();
  };
  const v1::JobSpec& job = Foremost(report.plan).job;
  return Json::Object(
      {{"machine", Json::Object({{"device", spec::EnumName(machine.device)},
                                 {"devices", machine.devices},
                                 {"devices_per_node", machine.devices_per_node},
                                 {"device_memory_bytes", machine.memory},
                                 {"tflops", machine.flops / 1e12},
                                 {"memory_bandwidth", machine.memory_bandwidth / 1e9},
                                 {"node_bandwidth", machine.node_bandwidth / 1e9},
                                 {"network_bandwidth", machine.network_bandwidth / 1e9},
                                 {"latency", machine.latency * 1e6},
                                 {"routing_skew", machine.routing_skew}})},
       {"dtype", spec::EnumName(job.precision().dtype())},
       {"global_batch_size", job.training().global_batch_size()},
       {"micro_batch_size", job.training().micro_batch_size()},
       {"layouts", Json::Array(layouts)},
       {"closest", or_null(report.plan.closest)},
       {"job", or_null(report.own)},
       {"note", kCaveat}});
}

}  // namespace baton::cli
