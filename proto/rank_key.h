#ifndef BATON_PROTO_RANK_KEY_H_
#define BATON_PROTO_RANK_KEY_H_

#include <compare>
#include <string>

#include "baton/v1/worker.pb.h"

namespace baton {

// A RankId that can key a map.
struct RankKey {
  std::string job_id;
  int attempt = 0;
  int rank = 0;

  auto operator<=>(const RankKey&) const = default;
};

inline RankKey KeyOf(const v1::RankId& id) { return {id.job_id(), id.attempt(), id.rank()}; }

inline v1::RankId IdOf(const RankKey& key) {
  v1::RankId id;
  id.set_job_id(key.job_id);
  id.set_attempt(key.attempt);
  id.set_rank(key.rank);
  return id;
}

}  // namespace baton

#endif  // BATON_PROTO_RANK_KEY_H_
