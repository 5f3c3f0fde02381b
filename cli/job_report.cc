#include "cli/job_report.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "cli/output.h"
#include "metrics/step_json.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

using google::protobuf::Timestamp;

Json TimeToJson(const Timestamp& time) {
  if (time.seconds() == 0) return {};
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ",
                          absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos()),
                          absl::UTCTimeZone());
}

std::string LocalTime(const Timestamp& time) {
  if (time.seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(time.seconds()),
                          absl::LocalTimeZone());
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json ErrorToJson(const v1::JobError& error) {
  return Json::Object({{"message", error.message()},
                       {"rank", error.has_rank() ? Json(error.rank()) : Json()},
                       {"worker", TextOrNull(error.worker())},
                       {"invalid_input", error.invalid_input()},
                       {"log_tail", TextOrNull(error.log_tail())}});
}

Json StepAnd(int64_t step, const char* key, const Json& value) {
  return Json::Object({{"step", step}, {key, value}});
}

std::string Steps(const v1::Job& job) { return absl::StrCat(job.step(), "/", job.total_steps()); }

std::string State(const v1::Job& job) {
  return absl::StrCat(spec::EnumName(job.state()), job.stopping() ? " (stopping)" : "");
}

std::string Loss(const v1::Job& job) {
  return job.has_latest_metrics() ? absl::StrFormat("%.4f", job.latest_metrics().lm_loss()) : "";
}

std::string Workers(const v1::Job& job) {
  std::map<std::string, int> ranks;
  for (const v1::RankPlacement& placement : job.ranks()) ++ranks[placement.worker()];
  return absl::StrJoin(ranks, ", ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first, " (", Plural(entry.second, "rank"), ")");
  });
}

}  // namespace

Json JobToJson(const v1::Job& job) {
  std::vector<Json> notices;
  for (const v1::JobNotice& notice : job.notices()) {
    notices.push_back(Json::Object({{"time", TimeToJson(notice.time())}, {"text", notice.text()}}));
  }
  std::vector<Json> ranks;
  for (const v1::RankPlacement& rank : job.ranks()) {
    ranks.push_back(
        Json::Object({{"rank", rank.rank()}, {"worker", rank.worker()}, {"slot", rank.slot()}}));
  }
  const v1::CheckpointSaved& saved = job.last_checkpoint();
  const v1::Validation& validation = job.latest_validation();
  Json::Members members = {
      {"name", job.name()},
      {"id", job.id()},
      {"state", spec::EnumName(job.state())},
      {"step", job.step()},
      {"total_steps", job.total_steps()},
      {"stopping", job.stopping()},
      {"pending_reason", TextOrNull(job.pending_reason())},
      {"error", job.has_error() ? ErrorToJson(job.error()) : Json()},
      {"metrics", job.has_latest_metrics()
                      ? Json::Verbatim(metrics::StepToJson(job.latest_metrics()))
                      : Json()},
      {"validation", job.has_latest_validation()
                         ? StepAnd(validation.step(), "loss", validation.loss())
                         : Json()},
      {"checkpoint",
       job.has_last_checkpoint() ? StepAnd(saved.step(), "path", saved.path()) : Json()},
      {"resumed_from", job.resumed_from().empty()
                           ? Json()
                           : StepAnd(job.resumed_step(), "path", job.resumed_from())},
      {"runtime", job.has_runtime() ? Json::FromMessage(job.runtime()) : Json()},
      {"world_size", job.world_size()},
      {"attempt", job.attempt()},
      {"submit_time", TimeToJson(job.submit_time())},
      {"start_time", TimeToJson(job.start_time())},
      {"end_time", TimeToJson(job.end_time())}};
  // A job in a list has none of these.
  if (job.has_spec()) {
    members.insert(members.end(), {{"ranks", Json::Array(ranks)},
                                   {"notices", Json::Array(notices)},
                                   {"job", Json::FromMessage(job.spec())}});
  }
  return Json::Object(members);
}

std::string JobDetails(const v1::Job& job) {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const char* label, const std::string& value) {
    if (!value.empty()) rows.push_back({label, value});
  };
  add("name", job.name());
  add("id", job.id());
  add("state", State(job));
  add("waiting", job.pending_reason());
  add("step", Steps(job));
  add("loss", Loss(job));
  if (job.has_latest_validation()) {
    add("validation", absl::StrFormat("%.4f at step %d", job.latest_validation().loss(),
                                      job.latest_validation().step()));
  }
  if (job.has_latest_metrics())
    add("tokens/s", FormatCount(job.latest_metrics().tokens_per_second()));
  if (job.has_runtime()) add("runtime", DescribeRuntime(job));
  add("workers", Workers(job));
  add("resumed", job.resumed_from());
  add("checkpoint", job.last_checkpoint().path());
  add("submitted", LocalTime(job.submit_time()));
  add("started", LocalTime(job.start_time()));
  add("ended", LocalTime(job.end_time()));
  for (const v1::JobNotice& notice : job.notices()) add("notice", notice.text());
  if (job.has_error()) add("error", DescribeError(job.error()));
  return FormatTable(rows);
}

std::string JobTable(const std::vector<v1::Job>& jobs) {
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "STATE", "STEP", "LOSS", "RANKS", "SUBMITTED", "ID"}};
  for (const v1::Job& job : jobs) {
    rows.push_back({job.name(), State(job), Steps(job), job.has_latest_metrics() ? Loss(job) : "-",
                    absl::StrCat(job.world_size()), LocalTime(job.submit_time()), job.id()});
  }
  return FormatTable(rows);
}

bool IsSaved(const v1::Job& job) { return job.last_checkpoint().step() == job.step(); }

std::string Outcome(const v1::Job& job) {
  std::string text = absl::StrCat(
      job.name(), " ", job.state() == v1::JOB_STATE_CANCELLED ? "was cancelled" : State(job),
      " at step ", Steps(job));
  if (job.has_latest_metrics()) absl::StrAppend(&text, ", loss ", Loss(job));
  if (job.has_latest_validation() && job.latest_validation().step() == job.step()) {
    absl::StrAppendFormat(&text, ", validation loss %.4f", job.latest_validation().loss());
  }
  if (job.has_last_checkpoint()) {
    absl::StrAppend(&text, "; checkpoint ", job.last_checkpoint().path());
  } else if (job.has_runtime()) {
    // A job that never started has not looked, and its directory may well hold one.
    absl::StrAppend(&text, "; no checkpoint");
  }
  return text;
}

std::string DescribeError(const v1::JobError& error) {
  std::string text;
  if (error.has_rank()) {
    text = absl::StrCat("rank ", error.rank(), error.worker().empty() ? "" : " on ", error.worker(),
                        ": ");
  }
  text += error.message();
  if (!error.log_tail().empty()) {
    absl::StrAppend(&text, "\nIts last output:\n",
                    absl::StripTrailingAsciiWhitespace(error.log_tail()));
  }
  return text;
}

std::string DescribeRuntime(const v1::Job& job) {
  const v1::Runtime& runtime = job.runtime();
  return absl::StrCat(Plural(job.world_size(), "rank"), " on ", runtime.device(), ", ",
                      Plural(runtime.threads_per_rank(), "thread"), " a rank; precision ",
                      runtime.precision(), "; kernels ", runtime.kernels(), "; backend ",
                      runtime.backend());
}

}  // namespace baton::cli
