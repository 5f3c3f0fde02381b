#include "planner/describe.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "spec/names.h"

namespace baton::planner {

std::string DescribeSchedule(const v1::Parallelism& layout) {
  return absl::StrCat(spec::EnumName(layout.schedule()),
                      layout.has_chunks() ? absl::StrCat(" x", layout.chunks()) : "",
                      layout.dw_detach() ? " + dw_detach" : "",
                      layout.has_encoder_stages()
                          ? absl::StrCat(", encoder_stages ", layout.encoder_stages())
                          : "");
}

std::string DescribeLayout(const v1::JobSpec& job) {
  const v1::Parallelism& layout = job.parallelism();
  return absl::StrFormat(
      "data %d, tensor %d, pipeline %d%s, expert %d, ZeRO %d, recompute %s", layout.data(),
      layout.tensor(), layout.pipeline(),
      layout.pipeline() > 1 ? absl::StrCat(" (", DescribeSchedule(layout), ")") : "",
      layout.expert(), layout.zero_stage(), spec::EnumName(job.training().recompute()));
}

std::string DescribeMiss(const Estimate& closest, const Machine& machine) {
  const auto memory = static_cast<double>(machine.memory);
  return absl::StrFormat(
      "no layout fits %d %s device%s of %s: the closest (%s) needs %s a rank, which is %s too much",
      machine.devices, spec::EnumName(machine.device), machine.devices == 1 ? "" : "s",
      FormatBytes(memory), DescribeLayout(closest.job), FormatBytes(closest.memory.total()),
      FormatBytes(closest.memory.total() - memory));
}

}  // namespace baton::planner
