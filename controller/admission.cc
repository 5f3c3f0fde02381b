#include "controller/admission.h"

#include <filesystem>
#include <system_error>

#include "base/status_macros.h"
#include "schedules/compile.h"
#include "spec/resolve.h"

namespace baton::controller {
namespace {

std::string CanonicalDirectory(const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::weakly_canonical(directory, error);
  // The workers may see what the controller cannot.
  if (error) path = directory.lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

absl::StatusOr<AdmittedJob> Admit(const v1::JobSpec& spec) {
  AdmittedJob admitted;
  ASSIGN_OR_RETURN(admitted.spec, spec::Resolve(spec));
  if (!admitted.spec.parallelism().automatic()) {
    RETURN_IF_ERROR(
        schedules::CompilePipeline(admitted.spec, schedules::Purpose::kTraining).status());
  }
  admitted.checkpoint_directory = CanonicalDirectory(admitted.spec.checkpoint().directory());
  return admitted;
}

}  // namespace baton::controller
