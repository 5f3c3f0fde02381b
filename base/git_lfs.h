#ifndef BATON_BASE_GIT_LFS_H_
#define BATON_BASE_GIT_LFS_H_

#include <string_view>

namespace baton {

// How a file starts that stands in for one that git-lfs has not fetched, and what to say it is.
inline constexpr std::string_view kLfsPointerStart = "version https://git-lfs";
inline constexpr std::string_view kLfsPointer =
    "a git-lfs pointer; run `git lfs pull` in its folder";

}  // namespace baton

#endif  // BATON_BASE_GIT_LFS_H_
