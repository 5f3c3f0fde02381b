#ifndef BATON_CONTROLLER_TESTING_H_
#define BATON_CONTROLLER_TESTING_H_

#include <string_view>

#include "absl/strings/substitute.h"
#include "base/testing.h"
#include "baton/v1/job.pb.h"

namespace baton::controller {

// A valid job of 100 steps whose text and checkpoint directory lie in `folder`.
inline v1::JobSpec TestJob(const testing::ScratchDirectory& folder, std::string_view name,
                           int ranks) {
  constexpr std::string_view kJob = R"pb(
    name: "$0"
    model { num_layers: 1 hidden_size: 32 num_attention_heads: 2 }
    data { sources { path: "$1" } }
    training { steps: 100 }
    parallelism { data: $2 }
    checkpoint { directory: "$3" }
  )pb";
  return testing::ParseProto<v1::JobSpec>(
      absl::Substitute(kJob, name, folder.Write("text.txt", "text"), ranks, folder.Path(name)));
}

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_TESTING_H_
