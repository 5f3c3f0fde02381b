#include "CLI/CLI.hpp"
#include "cli/daemon_arguments.h"
#include "cli/doctor/command.h"
#include "cli/validators.h"

namespace baton::cli {

void AddDoctorOptions(CLI::App& command, DoctorOptions& options) {
  command
      .add_option("PATH", options.paths,
                  "A job file, and folders; by default the current folder. With --workers, their "
                  "names; by default all")
      ->type_name("");
  command.add_option("--timeout", options.timeout_seconds, "When one step counts as a hang")
      ->type_name("SECONDS")
      ->check(Between(1, 86400))
      ->capture_default_str();
  command.add_flag("--verbose", options.verbose, "Show what baton-engine prints");
  command
      .add_flag("--workers", options.workers,
                "Check a cluster's workers, and the network between them")
      ->excludes("--verbose");
  AddConnectionOptions(command, options.controller, options.credentials);
  // Not `needs`, which would also refuse the variables that stand for these options.
  command.parse_complete_callback([&] {
    for (const CLI::Option* given : command.parse_order()) {
      const bool connects = !given->get_envname().empty() || given->check_lname("insecure");
      if (connects && !options.workers) throw CLI::RequiresError(given->get_name(), "--workers");
    }
  });
}

}  // namespace baton::cli
