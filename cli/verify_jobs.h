#ifndef BATON_CLI_VERIFY_JOBS_H_
#define BATON_CLI_VERIFY_JOBS_H_

#include <string>

#include "baton/v1/job.pb.h"

// The jobs that `baton verify` runs. Each function takes a resolved job with a concrete layout, and
// returns one that resolves.

namespace baton::cli {

// Without 8-bit floats, whose scales depend on the layout by design, and without the options that
// only a narrower dtype has.
v1::JobSpec InPlainFp32(v1::JobSpec job);

// One step in plain fp32 that leaves the weights as they were, and the raw gradient as Adam's first
// moment.
v1::JobSpec OneRawStep(v1::JobSpec job);

// Whether the balance loss differs from one process's by design: at global scope, its counts depend
// on which microbatches the data ranks run together.
bool BalancesByLayout(const v1::JobSpec& job);

// The same layout and options, with random weights and with a model and a batch as small as they
// allow. It reads `text_file`, which is to hold the JSON Lines of ShrunkText, as bytes.
v1::JobSpec Shrink(v1::JobSpec job, const std::string& text_file);
std::string ShrunkText(const v1::JobSpec& shrunk);

}  // namespace baton::cli

#endif  // BATON_CLI_VERIFY_JOBS_H_
