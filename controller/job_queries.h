#ifndef BATON_CONTROLLER_JOB_QUERIES_H_
#define BATON_CONTROLLER_JOB_QUERIES_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/client.pb.h"
#include "controller/job_table.h"

// What clients read about jobs, a page at a time.
namespace baton::controller {

inline constexpr int kMaxPageSize = 1000;

// The size that a request's `page_size` stands for.
absl::StatusOr<int> PageSize(int requested);

struct StepPage {
  std::vector<v1::StepMetrics> steps;
  // The page is full, so there may be more steps already.
  bool more = false;
  bool job_ended = false;
};

absl::StatusOr<StepPage> ReadSteps(JobTable& jobs, std::string_view id, int64_t from,
                                   int limit = kMaxPageSize);
absl::StatusOr<v1::ListJobsResponse> ListJobs(JobTable& jobs, const v1::ListJobsRequest& request);
absl::StatusOr<v1::ListEventsResponse> ListEvents(JobTable& jobs,
                                                  const v1::ListEventsRequest& request);
absl::StatusOr<v1::ListLogsResponse> ListLogs(JobTable& jobs, const v1::ListLogsRequest& request);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOB_QUERIES_H_
