#include "CLI/CLI.hpp"
#include "cli/export/command.h"
#include "cli/validators.h"

namespace baton::cli {

void AddExportOptions(CLI::App& command, ExportOptions& options) {
  command
      .add_option("CHECKPOINT", options.path, "A checkpoint directory, a step folder or a job file")
      ->required()
      ->type_name("");
  command.add_option("--out", options.out, "A new or empty folder")->required()->type_name("DIR");
  command.add_option("--step", options.step, "By default, the latest")->check(StepNumber());
  command.add_option("--dtype", options.dtype, "fp32, bf16 or fp16; by default, that of training")
      ->type_name("DTYPE");
  command
      .add_option("--max-shard-size", options.max_shard_size,
                  "Such as 2GB; by default the shards are the source's, or else up to 5GB")
      ->type_name("SIZE");
  command
      .add_option("--source", options.source,
                  "Where the Hugging Face folder that the job started from is now")
      ->type_name("DIR");
  command.add_flag("--without-mtp", options.without_mtp,
                   "Leave out the multi-token prediction modules");
}

}  // namespace baton::cli
