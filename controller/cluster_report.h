#ifndef BATON_CONTROLLER_CLUSTER_REPORT_H_
#define BATON_CONTROLLER_CLUSTER_REPORT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "baton/v1/client.pb.h"
#include "controller/cluster.h"
#include "metrics/snapshot.h"

namespace baton::controller {

// These include the workers that are gone but still have a cordon or a quarantine.
absl::StatusOr<v1::ListWorkersResponse> ListWorkers(const Cluster& cluster,
                                                    const v1::ListWorkersRequest& request,
                                                    absl::Time now);
// Of several with that name, a connected one.
std::optional<v1::WorkerStatus> DescribeWorker(const Cluster& cluster, const std::string& name,
                                               absl::Time now);

metrics::Snapshot TakeSnapshot(const Cluster& cluster, absl::Time now);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_CLUSTER_REPORT_H_
