#ifndef BATON_PROTO_MESSAGE_LIMITS_H_
#define BATON_PROTO_MESSAGE_LIMITS_H_

namespace baton {

// What a controller accepts. docs/security.md states these.

// One message, from a client or a worker.
inline constexpr int kMaxMessageBytes = 4 << 20;
// A worker's id, name, node or build, or a job's id.
inline constexpr int kMaxNameBytes = 256;

}  // namespace baton

#endif  // BATON_PROTO_MESSAGE_LIMITS_H_
