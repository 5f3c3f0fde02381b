#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "checkpoint/reader.h"
#include "cli/checked_job.h"
#include "cli/commands.h"
#include "cli/gradient_comparison.h"
#include "cli/job_report.h"
#include "cli/local_cluster.h"
#include "cli/local_machine.h"
#include "cli/signals.h"
#include "cli/verify_jobs.h"
#include "cli/verify_report.h"
#include "planner/describe.h"
#include "spec/job_file.h"
#include "spec/one_process.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

absl::StatusOr<std::string> MakeTemporaryFolder() {
  std::error_code error;
  const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  if (error) return absl::FailedPreconditionError("TMPDIR does not name a folder");
  std::string path = std::filesystem::absolute(parent, error) / "baton-verify-XXXXXX";
  if (mkdtemp(path.data()) != nullptr) return path;
  return absl::FailedPreconditionError(absl::StrCat("cannot make a folder in ", parent.string(),
                                                    ": ", std::generic_category().message(errno),
                                                    "; set TMPDIR to another place"));
}

absl::Status ShrinkInto(const std::string& folder, v1::JobSpec& job) {
  const std::string text = folder + "/text.jsonl";
  PrintMessage(absl::StrCat(
      "Shrinking the model and the batch, and using random text",
      job.model().has_init_from() ? " and, instead of init_from, random weights" : ""));
  job = Shrink(std::move(job), text);
  if (!(std::ofstream(text) << ShrunkText(job) << std::flush)) {
    return absl::DataLossError(absl::StrCat("cannot write to ", text));
  }
  ASSIGN_OR_RETURN(job, spec::Resolve(job));
  return absl::OkStatus();
}

// Makes `job` the step to run on the layout, with all its output in `folder`. What is wrong with
// the job goes into its problems.
absl::Status Prepare(const VerifyOptions& options, const std::string& folder, CheckedJob& job,
                     v1::DeviceReport& devices) {
  job.spec = spec::ReadJobFile(job.problems);
  job.spec.mutable_checkpoint()->set_directory(folder + "/layout");
  job.spec.clear_trace();
  job.spec = spec::Resolve(job.spec, job.problems);
  if (!job.valid()) return absl::OkStatus();
  ASSIGN_OR_RETURN(devices, DevicesFor(job.spec));
  ChooseLayout(job, options.devices, devices);
  if (!job.valid()) return absl::OkStatus();
  if (job.spec.precision().has_fp8()) {
    job.problems.Note("precision.fp8",
                      "is not checked: 8-bit scales depend on the layout, so both runs use plain "
                      "fp32; precision.fp8.compare measures the 8-bit products during training");
  }
  if (options.shrink) RETURN_IF_ERROR(ShrinkInto(folder, job.spec));
  if (BalancesByLayout(job.spec)) {
    job.problems.Note("model.moe.balance_scope",
                      "global depends on parallelism.data, so both runs use microbatch");
    job.spec.mutable_model()->mutable_moe()->set_balance_scope(v1::BALANCE_SCOPE_MICROBATCH);
  }
  job.spec = OneRawStep(std::move(job.spec));
  job.findings = preflight::CheckFiles(job.spec, job.problems);
  if (!job.valid()) return absl::OkStatus();
  FitToMachine(job, devices);
  if (!options.shrink && !job.valid()) {
    job.problems.Note("model", "--shrink checks the same layout with a small model");
  }
  return absl::OkStatus();
}

// Runs both steps and compares them. A signal ends whichever part is under way.
class Verifier {
 public:
  Verifier(const LocalCluster& cluster, const v1::JobSpec& job)
      : cluster_(cluster), job_(job), signals_([this](Request) { Interrupt(); }) {}

  absl::StatusOr<Comparison> Run(const std::string& reference_directory) {
    v1::JobSpec alone = spec::OnOneProcess(job_);
    alone.mutable_checkpoint()->set_directory(reference_directory);
    ASSIGN_OR_RETURN(const Step layout, RunStep(job_, "the layout"));
    ASSIGN_OR_RETURN(const Step reference, RunStep(alone, "one process"));
    Comparison comparison = {layout.metrics, reference.metrics, {}};
    if (comparison.skipped()) return comparison;
    ASSIGN_OR_RETURN(comparison.parameters,
                     CompareGradients(job_.model(), std::bind_front(&Verifier::Read, this, &layout),
                                      std::bind_front(&Verifier::Read, this, &reference)));
    return comparison;
  }

 private:
  struct Step {
    v1::StepMetrics metrics;
    std::unique_ptr<checkpoint::Reader> saved;
  };

  absl::Status CheckInterrupt() const {
    return interrupted_ ? absl::CancelledError("interrupted") : absl::OkStatus();
  }

  // Both runs have the job's name.
  void Interrupt() {
    interrupted_ = true;
    cluster_.Stop(job_.name(), /*force=*/true);
  }

  absl::StatusOr<Step> RunStep(const v1::JobSpec& spec, std::string_view where) {
    RETURN_IF_ERROR(CheckInterrupt());
    PrintMessage(absl::StrCat("Running one step on ", where));
    ASSIGN_OR_RETURN(const v1::Job submitted, cluster_.client->Submit(spec, /*request_id=*/""));
    // A signal just before the submission found no job to cancel.
    if (interrupted_) Interrupt();
    ASSIGN_OR_RETURN(const v1::Job job,
                     cluster_.client->WatchUntil(submitted.id(), absl::InfiniteFuture(),
                                                 [](const v1::Job&) { return false; }));
    RETURN_IF_ERROR(CheckInterrupt());
    // A skipped step fails its job and leaves no gradient, but is still a result.
    if (job.latest_metrics().skipped()) return Step{job.latest_metrics(), nullptr};
    if (job.state() != v1::JOB_STATE_SUCCEEDED) {
      return absl::Status(
          job.error().invalid_input() ? absl::StatusCode::kInvalidArgument
                                      : absl::StatusCode::kAborted,
          absl::StrCat("on ", where, ": ",
                       job.has_error() ? DescribeError(job.error()) : Outcome(job)));
    }
    Step step = {job.latest_metrics(), nullptr};
    ASSIGN_OR_RETURN(step.saved, checkpoint::Reader::Open(spec.checkpoint().directory()));
    return step;
  }

  absl::Status Read(const Step* step, const ParameterDeclaration& parameter,
                    const checkpoint::Box& box, float* destination) const {
    RETURN_IF_ERROR(CheckInterrupt());
    return step->saved->ReadTensor(parameter, v1::TENSOR_KIND_EXP_AVG, box, destination);
  }

  const LocalCluster& cluster_;
  const v1::JobSpec& job_;
  std::atomic<bool> interrupted_ = false;
  // Last, since its thread uses the others.
  const SignalWatcher signals_;
};

absl::StatusOr<Exit> VerifyOrFail(const VerifyOptions& options) {
  // Before there is a folder to leave behind.
  CatchSignals();
  ASSIGN_OR_RETURN(const std::string folder, MakeTemporaryFolder());
  const absl::Cleanup remove_folder = [&] {
    std::error_code error;
    std::filesystem::remove_all(folder, error);
    if (error) PrintMessage(absl::StrCat("Warning: cannot remove ", folder, ": ", error.message()));
  };

  CheckedJob job = {.problems = spec::Problems(options.job_file), .spec = {}, .findings = {}};
  v1::DeviceReport devices;
  RETURN_IF_ERROR(Prepare(options, folder, job, devices));
  PrintProblems(job.problems);
  if (!job.valid()) {
    if (options.json) PrintResult(CheckToJson(job).text());
    return Exit::kInvalidInput;
  }

  PrintMessage(absl::StrCat(DescribeModel(job.spec.model()),
                            "\nLayout: ", planner::DescribeLayout(job.spec)));
  ASSIGN_OR_RETURN(const LocalCluster cluster, LocalCluster::Start({}, job.spec, devices));
  ASSIGN_OR_RETURN(const Comparison comparison,
                   Verifier(cluster, job.spec).Run(folder + "/one-process"));
  PrintResult(options.json ? ComparisonToJson(comparison, job.spec, options.shrink).text()
                           : DescribeComparison(comparison));
  return comparison.matches() ? Exit::kSuccess : Exit::kFailed;
}

}  // namespace

Exit Verify(const VerifyOptions& options) {
  const absl::StatusOr<Exit> exit = VerifyOrFail(options);
  return exit.ok() ? *exit : Fail(exit.status());
}

}  // namespace baton::cli
