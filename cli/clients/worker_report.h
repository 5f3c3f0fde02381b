#ifndef BATON_CLI_CLIENTS_WORKER_REPORT_H_
#define BATON_CLI_CLIENTS_WORKER_REPORT_H_

#include <string>
#include <vector>

#include "baton/v1/client.pb.h"
#include "cli/json.h"

namespace baton::cli {

// Scripts depend on it: add keys, but never change or remove one.
Json WorkerToJson(const v1::WorkerStatus& worker);

// A row a worker.
std::string WorkerTable(const std::vector<v1::WorkerStatus>& workers);
// The worker, and a row for each of its slots.
std::string WorkerDetails(const v1::WorkerStatus& worker);

}  // namespace baton::cli

#endif  // BATON_CLI_CLIENTS_WORKER_REPORT_H_
