#ifndef BATON_DATA_STRAY_ID_H_
#define BATON_DATA_STRAY_ID_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "data/token_file.h"

namespace baton::data {

// An id that is negative, or too large.
struct StrayId {
  // "FILE: document 2 (counted from 0) holds token id 70000"
  std::string Describe() const;

  std::string file;
  int64_t document = 0;
  int64_t id = 0;
};

absl::StatusOr<StrayId> LocateStrayId(const TokenFile& file, int64_t position, int64_t id);

}  // namespace baton::data

#endif  // BATON_DATA_STRAY_ID_H_
