#include "cli/checkpoint/report.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "cli/output.h"

namespace baton::cli {
namespace {

std::string_view ConditionName(Condition condition) {
  switch (condition) {
    case Condition::kOk:
      return "ok";
    case Condition::kWeightsOnly:
      return "weights_only";
    case Condition::kDamaged:
      return "damaged";
    case Condition::kUnreadable:
      break;
  }
  return "unreadable";
}

std::string Size(const Inspection& inspection) {
  return inspection.bytes ? FormatBytes(*inspection.bytes) : "-";
}

template <typename Number>
std::string OrDash(const std::optional<Number>& number) {
  return number ? absl::StrCat(*number) : "-";
}

Json Strings(const std::vector<std::string>& texts) {
  return Json::Array(std::vector<Json>(texts.begin(), texts.end()));
}

}  // namespace

std::string CheckpointTable(const std::vector<Inspection>& inspections) {
  Rows rows = {{"STEP", "ATTEMPT", "SAVED", "SIZE", "STATE", "PATH"}};
  for (const Inspection& inspection : inspections) {
    const StepFolder& folder = inspection.folder;
    std::vector<std::string_view> state = {ConditionName(inspection.condition)};
    if (inspection.pinned) state.emplace_back("pinned");
    if (folder.abandoned) state.emplace_back("abandoned");
    const std::optional<absl::Time> time = inspection.save_time;
    rows.push_back(
        {OrDash(folder.step), OrDash(folder.attempt),
         time ? absl::FormatTime("%Y-%m-%d %H:%M:%S", *time, absl::LocalTimeZone()) : "-",
         Size(inspection), absl::StrJoin(state, ","), folder.path});
  }
  return FormatTable(rows);
}

std::string DescribeVerdict(const Inspection& inspection) {
  std::string text =
      absl::StrCat(inspection.folder.path, ": ", ConditionName(inspection.condition));
  if (inspection.errors.empty()) absl::StrAppend(&text, ", ", Size(inspection));
  for (const std::string& error : inspection.errors) {
    absl::StrAppend(&text, "\n", HangingIndent("  ", error));
  }
  return text;
}

Json InspectionToJson(const Inspection& inspection) {
  const StepFolder& folder = inspection.folder;
  const std::optional<absl::Time> time = inspection.save_time;
  return Json::Object(
      {{"step", Json::OrNull(folder.step)},
       {"attempt", Json::OrNull(folder.attempt)},
       {"path", folder.path},
       {"state", ConditionName(inspection.condition)},
       {"errors", Strings(inspection.errors)},
       {"pinned", inspection.pinned},
       {"abandoned", folder.abandoned},
       {"bytes", Json::OrNull(inspection.bytes)},
       {"save_time",
        time ? Json(absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", *time, absl::UTCTimeZone())) : Json()}});
}

Json::Members SelectionToJson(const Selection& selection,
                              const std::vector<Inspection>& inspections) {
  std::vector<Json> checkpoints;
  checkpoints.reserve(inspections.size());
  for (const Inspection& inspection : inspections) {
    checkpoints.push_back(InspectionToJson(inspection));
  }
  return {{"path", selection.root},
          {"checkpoints", Json::Array(checkpoints)},
          {"unfinished", Strings(selection.unfinished)}};
}

}  // namespace baton::cli
