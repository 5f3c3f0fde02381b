#include "cli/checkpoint/commands.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "checkpoint/pin.h"
#include "cli/checkpoint/inspection.h"
#include "cli/checkpoint/report.h"
#include "cli/checkpoint/selection.h"

namespace baton::cli {
namespace {

absl::Status NothingFound(const Selection& selection) {
  return absl::NotFoundError(absl::StrCat(selection.root, " holds no checkpoint"));
}

void MentionUnfinished(const Selection& selection) {
  for (const std::string& folder : selection.unfinished) {
    PrintMessage(absl::StrCat(folder, " has no manifest: its save is under way or was cut short"));
  }
}

absl::StatusOr<Inspection> ChangePin(const CheckpointOptions& options) {
  ASSIGN_OR_RETURN(const Selection selection, SelectCheckpoints(options.path, options.step));
  if (selection.folders.empty()) return NothingFound(selection);
  // Several attempts may have saved one step, and the last is the one that the job went on from.
  const StepFolder& chosen = selection.folders.back();
  if (!options.remove) {
    RETURN_IF_ERROR(checkpoint::Pin(chosen.path));
  } else {
    for (const StepFolder& folder : selection.folders) {
      if (!checkpoint::IsPinned(folder.path)) continue;
      if (folder.step == chosen.step) {
        RETURN_IF_ERROR(checkpoint::Unpin(folder.path));
      } else {
        PrintMessage(absl::StrCat(folder.path, " stays pinned; name it with --step"));
      }
    }
  }
  std::optional<Inspection> inspection = Inspect(chosen, Depth::kSizes);
  if (!inspection) return absl::NotFoundError(absl::StrCat(chosen.path, " has been pruned"));
  return *std::move(inspection);
}

}  // namespace

Exit ListCheckpoints(const CheckpointOptions& options, bool json) {
  const absl::StatusOr<Selection> selection = SelectCheckpoints(options.path, options.step);
  if (!selection.ok()) return Fail(selection.status());
  std::vector<Inspection> inspections;
  for (const StepFolder& folder : selection->folders) {
    if (auto inspection = Inspect(folder, Depth::kSizes)) inspections.push_back(*inspection);
  }
  if (json) {
    PrintResult(Json::Object(SelectionToJson(*selection, inspections)).text());
    return Exit::kSuccess;
  }
  if (inspections.empty()) {
    PrintMessage(NothingFound(*selection).message());
  } else {
    PrintResult(CheckpointTable(inspections));
  }
  for (const Inspection& inspection : inspections) {
    for (const std::string& error : inspection.errors) PrintMessage(error);
  }
  MentionUnfinished(*selection);
  return Exit::kSuccess;
}

Exit VerifyCheckpoints(const CheckpointOptions& options, bool json) {
  const absl::StatusOr<Selection> selection = SelectCheckpoints(options.path, options.step);
  if (!selection.ok()) return Fail(selection.status());
  std::vector<Inspection> inspections;
  for (const StepFolder& folder : selection->folders) {
    std::optional<Inspection> inspection = Inspect(folder, Depth::kEveryByte);
    if (!inspection) continue;
    if (!json) PrintResult(DescribeVerdict(*inspection));
    inspections.push_back(*std::move(inspection));
  }
  MentionUnfinished(*selection);
  if (inspections.empty()) return Fail(NothingFound(*selection));

  const int64_t failed = std::ranges::count_if(
      inspections, [](const Inspection& inspection) { return !inspection.errors.empty(); });
  if (json) {
    Json::Members members = SelectionToJson(*selection, inspections);
    members.emplace(members.begin(), "ok", failed == 0);
    PrintResult(Json::Object(members).text());
  }
  if (failed == 0) return Exit::kSuccess;
  const std::string summary = absl::StrCat(
      failed, " of ", Plural(std::ssize(inspections), "checkpoint"), " failed verification");
  return Fail(absl::DataLossError(summary));
}

Exit PinCheckpoint(const CheckpointOptions& options, bool json) {
  const absl::StatusOr<Inspection> inspection = ChangePin(options);
  if (!inspection.ok()) return Fail(inspection.status());
  for (const std::string& error : inspection->errors) {
    PrintMessage(absl::StrCat("Warning: ", error));
  }
  PrintResult(
      json ? InspectionToJson(*inspection).text()
           : absl::StrCat(options.remove ? "Unpinned " : "Pinned ", inspection->folder.path));
  return Exit::kSuccess;
}

}  // namespace baton::cli
