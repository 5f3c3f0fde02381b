#include "cli/job_report.h"

#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/terminal_text.h"
#include "base/timestamps.h"
#include "cli/output.h"
#include "cli/precision_report.h"
#include "metrics/totals.h"
#include "schedules/mesh.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

std::string Steps(const v1::Job& job) { return absl::StrCat(job.step(), "/", job.total_steps()); }

std::string State(const v1::Job& job) {
  return absl::StrCat(spec::EnumName(job.state()), job.stopping() ? " (stopping)" : "");
}

std::string Loss(const v1::Job& job) {
  return job.has_latest_metrics() ? absl::StrFormat("%.4f", job.latest_metrics().lm_loss()) : "";
}

int RanksInUse(const v1::Job& job) {
  return job.has_layout() ? schedules::WorldSize(job.layout()) : job.world_size();
}

std::string Workers(const v1::Job& job) {
  std::map<std::string, int> ranks;
  for (const v1::RankPlacement& placement : job.ranks()) ++ranks[placement.worker()];
  return absl::StrJoin(ranks, ", ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, TerminalLine(entry.first), " (", Plural(entry.second, "rank"), ")");
  });
}

std::string DescribeMfu(const v1::Job& job) {
  return absl::StrCat(FormatShare(job.latest_metrics().mfu()), " of ",
                      FormatRate(job.runtime().peak_flops(), "FLOP/s"), " a rank (",
                      job.runtime().peak_flops_measured() ? "measured" : "rated", ")");
}

std::string KeptSteps(const v1::Job& job) {
  constexpr size_t kMost = 10;
  const std::span<const int64_t> steps = job.checkpoint_steps();
  if (steps.size() <= kMost) return absl::StrJoin(steps, ", ");
  return absl::StrCat(steps.size() - kMost, " earlier ones, ",
                      absl::StrJoin(steps.last(kMost), ", "));
}

// The most pressing thing that the job's state leaves unsaid.
std::string Remark(const v1::Job& job) {
  if (!job.warnings().empty()) return absl::StrCat("warning: ", job.warnings(0));
  if (job.has_error()) return job.error().message().substr(0, job.error().message().find('\n'));
  const int fallbacks = job.runtime().kernel_fallbacks_size();
  if (job.pending_reason().empty() && fallbacks > 0) {
    return absl::StrCat("warning: ", Plural(fallbacks, "kernel"), " fell back to the reference");
  }
  return job.pending_reason();
}

// Such as "0-2, 5", for ascending numbers.
std::string Ranges(const std::vector<int>& numbers) {
  std::string text;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    absl::StrAppend(&text, first == 0 ? "" : ", ", numbers[first]);
    if (last > first) absl::StrAppend(&text, "-", numbers[last]);
  }
  return text;
}

std::string LastHeard(const v1::Heartbeat& heartbeat) {
  if (heartbeat.phase() == v1::PHASE_UNSPECIFIED) return "never heard from";
  if (heartbeat.last_collective().empty()) return DescribeActivity(heartbeat);
  return absl::StrCat(DescribeActivity(heartbeat), "; collective ", heartbeat.collectives(), ": ",
                      heartbeat.last_collective());
}

// Ranks that were doing the same share a line, so that the odd one out shows in a large job.
std::string RankLines(const v1::JobError& error) {
  std::map<std::string, std::vector<int>> ranks_by_text;
  for (int rank = 0; rank < error.ranks_size(); ++rank) {
    ranks_by_text[LastHeard(error.ranks(rank))].push_back(rank);
  }
  std::map<int, std::string> lines;
  for (const auto& [text, ranks] : ranks_by_text) {
    lines[ranks.front()] = absl::StrCat("\n  ", ranks.size() == 1 ? "rank " : "ranks ",
                                        Ranges(ranks), ": ", TerminalLine(text));
  }
  std::string joined;
  for (const auto& [rank, line] : lines) joined += line;
  return joined;
}

std::string Circumstances(const v1::JobError& error) {
  std::vector<std::string> parts;
  if (error.kind() != v1::FAILURE_KIND_UNSPECIFIED) parts.push_back(spec::EnumName(error.kind()));
  if (error.attempt() > 0) parts.push_back(absl::StrCat("attempt ", error.attempt()));
  if (error.step() > 0) parts.push_back(absl::StrCat("step ", error.step()));
  if (!error.node().empty()) parts.push_back(absl::StrCat("node ", error.node()));
  if (!error.device().empty()) parts.push_back(error.device());
  if (error.has_time()) parts.push_back(LocalTime(error.time()));
  return TerminalLine(absl::StrJoin(parts, ", "));
}

}  // namespace

std::string JobDetails(const v1::Job& job) {
  std::vector<std::string> lines;
  const auto add = [&](const char* label, const std::string& value) {
    if (!value.empty()) lines.push_back(HangingIndent(absl::StrFormat("%-12s", label), value));
  };
  add("name", job.name());
  add("id", job.id());
  add("state", State(job));
  add("waiting", job.pending_reason());
  for (const std::string& warning : AllWarnings(job)) add("warning", warning);
  add("step", Steps(job));
  add("loss", Loss(job));
  add("routing", DescribeRouting(job.latest_metrics()));
  add("loss scale", LossScaleText(job.latest_metrics()));
  add("fp8 errors", DescribeFp8Errors(job));
  const v1::Validation& validation = job.latest_validation();
  const auto at_step = [&](double loss) {
    return absl::StrFormat("%.4f at step %d", loss, validation.step());
  };
  if (validation.has_loss()) add("validation", at_step(validation.loss()));
  for (const v1::SourceLoss& source : validation.sources()) {
    add("validation", absl::StrCat(at_step(source.loss()), " on ", source.name()));
  }
  if (validation.has_test_loss()) add("test", at_step(validation.test_loss()));
  if (job.has_latest_metrics()) {
    add("tokens/s", FormatCount(job.latest_metrics().tokens_per_second()));
  }
  if (job.latest_metrics().has_mfu() && job.has_runtime()) add("mfu", DescribeMfu(job));
  if (job.totals().steps() > 0) {
    add("goodput",
        FormatShare(metrics::Goodput(job.totals(), ToTime(job.totals().progress_time()))));
  }
  if (job.has_runtime()) add("runtime", DescribeRuntime(job));
  if (job.has_layout()) add("layout", DescribeLayoutInUse(job));
  add("workers", Workers(job));
  if (job.priority() != 0) add("priority", absl::StrCat(job.priority()));
  if (job.restarts() > 0) add("restarts", absl::StrCat(job.restarts()));
  add("resumed", job.resumed_from());
  add("checkpoint", job.last_checkpoint().path());
  add("kept steps", KeptSteps(job));
  add("submitted", LocalTime(job.submit_time()));
  add("started", LocalTime(job.start_time()));
  add("ended", LocalTime(job.end_time()));
  for (const v1::JobNotice& notice : job.notices()) add("notice", notice.text());
  if (job.has_error()) {
    add("error", DescribeError(job.error()));
  } else if (job.has_last_failure()) {
    add("last fault", DescribeError(job.last_failure()));
  }
  return absl::StrJoin(lines, "\n");
}

std::string RanksText(const v1::Job& job) {
  const bool shrunk = RanksInUse(job) < job.world_size();
  return absl::StrCat(shrunk ? absl::StrCat(RanksInUse(job), "/") : "", job.world_size());
}

std::string JobTable(const std::vector<v1::Job>& jobs) {
  Rows rows = {{"NAME", "STATE", "STEP", "LOSS", "RANKS", "PRIORITY", "RESTARTS", "SUBMITTED", "ID",
                "NOTE"}};
  for (const v1::Job& job : jobs) {
    rows.push_back({job.name(), State(job), Steps(job), job.has_latest_metrics() ? Loss(job) : "-",
                    RanksText(job), absl::StrCat(job.priority()), absl::StrCat(job.restarts()),
                    LocalTime(job.submit_time()), job.id(), Remark(job)});
  }
  return FormatTable(rows);
}

bool IsSaved(const v1::Job& job) { return job.last_checkpoint().step() == job.step(); }

std::string Outcome(const v1::Job& job) {
  const char* verb = job.state() == v1::JOB_STATE_CANCELLED ? "was "
                     : job.state() == v1::JOB_STATE_PAUSED  ? "is "
                                                            : "";
  std::string text = absl::StrCat(job.name(), " ", verb, State(job), " at step ", Steps(job));
  if (job.restarts() > 0) absl::StrAppend(&text, " after ", Plural(job.restarts(), "restart"));
  if (job.has_latest_metrics()) absl::StrAppend(&text, ", loss ", Loss(job));
  if (job.has_latest_validation() && job.latest_validation().step() == job.step()) {
    absl::StrAppend(&text, ", ", DescribeEvaluation(job.latest_validation()));
  }
  if (job.has_last_checkpoint()) {
    absl::StrAppend(&text, "; checkpoint ", job.last_checkpoint().path());
  } else if (job.has_runtime()) {
    // A job that never started has not looked, and its directory may well hold one.
    absl::StrAppend(&text, "; no checkpoint");
  }
  return text;
}

std::string DescribeEvaluation(const v1::Validation& evaluation) {
  std::vector<std::string> parts;
  if (evaluation.has_loss()) {
    parts.push_back(absl::StrFormat("validation loss %.4f", evaluation.loss()));
  }
  for (const v1::SourceLoss& source : evaluation.sources()) {
    parts.push_back(absl::StrFormat("loss on %s %.4f", TerminalLine(source.name()), source.loss()));
  }
  if (evaluation.has_test_loss()) {
    parts.push_back(absl::StrFormat("test loss %.4f", evaluation.test_loss()));
  }
  return absl::StrJoin(parts, ", ");
}

std::string DescribeRouting(const v1::StepMetrics& step) {
  std::vector<std::string> parts;
  if (step.has_encoder_aux_loss() || step.has_decoder_aux_loss()) {
    parts.push_back(absl::StrFormat("aux loss %.4f encoder, %.4f decoder", step.encoder_aux_loss(),
                                    step.decoder_aux_loss()));
  }
  if (step.has_dropped_share()) {
    parts.push_back(absl::StrFormat("%.1f%% dropped", 100 * step.dropped_share()));
  }
  return absl::StrJoin(parts, "; ");
}

std::string DescribeRuntime(const v1::Job& job) {
  const v1::Runtime& runtime = job.runtime();
  return absl::StrCat(Plural(RanksInUse(job), "rank"), " on ", runtime.device(), ", ",
                      Plural(runtime.threads_per_rank(), "thread"), " a rank; precision ",
                      runtime.precision(), "; kernels ", runtime.kernels(), "; backend ",
                      runtime.backend());
}

std::string DescribeLayoutInUse(const v1::Job& job) {
  const v1::Parallelism& layout = job.layout();
  const v1::Parallelism& wanted = job.spec().parallelism();
  const bool shrunk = wanted.has_min_data() && layout.data() < wanted.data();
  return absl::StrFormat("data %d, tensor %d, pipeline %d, expert %d%s", layout.data(),
                         layout.tensor(), layout.pipeline(), layout.expert(),
                         shrunk ? absl::StrCat(" (shrunk from data ", wanted.data(), ")") : "");
}

std::string SummarizeError(const v1::JobError& error) {
  if (!error.has_rank()) return error.message();
  return absl::StrCat("rank ", error.rank(), error.worker().empty() ? "" : " on ",
                      TerminalLine(error.worker()), ": ", error.message());
}

std::string DescribeError(const v1::JobError& error) {
  std::string text = SummarizeError(error);
  // The rest would only bury a message about the job's own files.
  if (!error.invalid_input()) {
    if (const std::string where = Circumstances(error); !where.empty()) {
      absl::StrAppend(&text, "\n(", where, ")");
    }
    if (!error.ranks().empty()) absl::StrAppend(&text, "\nLast heard:", RankLines(error));
  }
  if (!error.log_tail().empty()) {
    absl::StrAppend(&text, "\nIts last output:\n",
                    HangingIndent("  ", absl::StripTrailingAsciiWhitespace(error.log_tail())));
  }
  return text;
}

std::string DescribeActivity(const v1::Heartbeat& heartbeat) {
  std::string text = spec::EnumName(heartbeat.phase());
  if (heartbeat.step() > 0) {
    absl::StrAppend(&text, heartbeat.phase() == v1::PHASE_STEP ? " " : " at step ",
                    heartbeat.step());
  }
  if (!heartbeat.operation().empty()) absl::StrAppend(&text, ", ", heartbeat.operation());
  if (heartbeat.waiting()) absl::StrAppend(&text, ", waiting for other ranks");
  if (heartbeat.has_saving_step() && heartbeat.phase() != v1::PHASE_SAVE) {
    absl::StrAppend(&text, ", saving step ", heartbeat.saving_step());
  }
  return text;
}

std::string LocalTime(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(time.seconds()),
                          absl::LocalTimeZone());
}

void PrintError(const v1::Job& job) {
  if (job.has_error()) PrintMessage(absl::StrCat("baton: ", DescribeError(job.error())));
}

void PrintPendingReason(const v1::Job& job) {
  if (!job.pending_reason().empty()) PrintMessage(absl::StrCat("Waiting: ", job.pending_reason()));
}

void PrintLostSteps(const v1::Job& job) {
  std::string text = absl::StrCat("baton: steps ", job.last_checkpoint().step() + 1, " to ",
                                  job.step(), " were not saved");
  if (job.has_last_failure() && job.last_failure().attempt() == job.attempt()) {
    absl::StrAppend(&text, "; ", DescribeError(job.last_failure()));
  }
  PrintMessage(text);
}

}  // namespace baton::cli
