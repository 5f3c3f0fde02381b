#ifndef BATON_CLI_JOB_REPORT_H_
#define BATON_CLI_JOB_REPORT_H_

#include <string>
#include <vector>

#include "baton/v1/client.pb.h"

// Jobs as text for people.
namespace baton::cli {

// What `status` and `list` print.
std::string JobDetails(const v1::Job& job);
std::string JobTable(const std::vector<v1::Job>& jobs);

// Whether a checkpoint holds all the steps that the job has finished.
bool IsSaved(const v1::Job& job);
// One line on where a paused or ended job stands.
std::string Outcome(const v1::Job& job);
// Such as "validation loss 2.5000, loss on code 3.1000, test loss 2.6000".
std::string DescribeEvaluation(const v1::Validation& evaluation);
// Such as "aux loss 0.0200 encoder, 0.0210 decoder; 1.5% dropped", or empty.
std::string DescribeRouting(const v1::StepMetrics& step);
std::string DescribeRuntime(const v1::Job& job);
// The layout in use, such as "data 2, tensor 1, pipeline 1, expert 2 (shrunk from data 4)".
std::string DescribeLayoutInUse(const v1::Job& job);

// Who failed and why.
std::string SummarizeError(const v1::JobError& error);
// The same and, on further lines, where and when, what each rank was doing, and the last output.
std::string DescribeError(const v1::JobError& error);
// Such as "step 12, forward of microbatch 3".
std::string DescribeActivity(const v1::Heartbeat& heartbeat);

// Empty if it is unset.
std::string LocalTime(const google::protobuf::Timestamp& time);

// These print to standard error. The first two do so only if the job has such a thing.
void PrintError(const v1::Job& job);
void PrintPendingReason(const v1::Job& job);
// For a job that stopped without saving its last steps.
void PrintLostSteps(const v1::Job& job);

// "4", or "2/4" for a job that has shrunk.
std::string RanksText(const v1::Job& job);

}  // namespace baton::cli

#endif  // BATON_CLI_JOB_REPORT_H_
