#ifndef BATON_SPEC_LIMITS_H_
#define BATON_SPEC_LIMITS_H_

#include <cstddef>

namespace baton::spec {

// The limits that docs/job-file.md states. They bound the time and memory that a refusal takes.

// Of a file, and of the text in a job.
inline constexpr size_t kMostBytes = size_t{2} << 20;
// These two count an alias as a copy of what it names.
inline constexpr size_t kMostValues = 100'000;
inline constexpr int kDeepestNesting = 32;

inline constexpr size_t kLongestList = 10'000;
// Linux opens no longer path.
inline constexpr size_t kLongestText = 4095;

}  // namespace baton::spec

#endif  // BATON_SPEC_LIMITS_H_
