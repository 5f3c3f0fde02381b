#ifndef BATON_CLI_JOB_REPORT_H_
#define BATON_CLI_JOB_REPORT_H_

#include <string>
#include <vector>

#include "baton/v1/client.pb.h"
#include "cli/json.h"

namespace baton::cli {

// What `status --json` prints. Scripts depend on it: add keys, but never change or remove one.
Json JobToJson(const v1::Job& job);

// What `status` and `list` print.
std::string JobDetails(const v1::Job& job);
std::string JobTable(const std::vector<v1::Job>& jobs);

// Whether a checkpoint holds all the steps that the job has finished.
bool IsSaved(const v1::Job& job);
// One line on how an ended job ended.
std::string Outcome(const v1::Job& job);
// Who failed and why, perhaps on several lines.
std::string DescribeError(const v1::JobError& error);
std::string DescribeRuntime(const v1::Job& job);

}  // namespace baton::cli

#endif  // BATON_CLI_JOB_REPORT_H_
