#ifndef BATON_CLI_JOB_JSON_H_
#define BATON_CLI_JOB_JSON_H_

#include "baton/v1/client.pb.h"
#include "cli/json.h"

// Scripts depend on all of these: add keys, but never change or remove one.
namespace baton::cli {

// What `status --json` prints, and the same for a command that adds keys.
Json JobToJson(const v1::Job& job);
Json::Members JobMembers(const v1::Job& job);

Json ErrorToJson(const v1::JobError& error);
Json HeartbeatToJson(const v1::Heartbeat& heartbeat);
// Null if it is unset.
Json TimeToJson(const google::protobuf::Timestamp& time);

}  // namespace baton::cli

#endif  // BATON_CLI_JOB_JSON_H_
