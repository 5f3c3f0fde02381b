#include "controller/placement.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/testing.h"
#include "spec/names.h"

namespace baton::controller {
namespace {

using ::testing::ElementsAre;

constexpr v1::Device kAuto = v1::DEVICE_AUTO;
constexpr v1::Device kCpu = v1::DEVICE_CPU;
constexpr v1::Device kCuda = v1::DEVICE_CUDA;

Offer Worker(const std::string& name, v1::Device device, int slots, std::vector<int> free) {
  return {name + "-id", name, device, slots, std::move(free)};
}

// For each job, its device and seats, such as "cpu a0 a1", or why it waits.
std::vector<std::string> Outcome(const std::vector<Demand>& queue, std::vector<Offer> offers) {
  std::vector<std::string> lines;
  for (const Placement& placement : Place(queue, std::move(offers))) {
    std::string line =
        placement.seats.empty() ? placement.pending_reason : spec::EnumName(placement.device);
    for (const Seat& seat : placement.seats)
      absl::StrAppend(&line, " ", seat.worker_name, seat.slot);
    lines.push_back(line);
  }
  return lines;
}

TEST(Placement, AGangGetsAllItsSlotsOrNoneAndSmallJobsDoNotOvertakeIt) {
  EXPECT_THAT(Outcome({{"x", kCpu, 3}, {"y", kCpu, 3}, {"z", kCpu, 1}},
                      {Worker("a", kCpu, 4, {0, 1, 2, 3})}),
              ElementsAre("cpu a0 a1 a2", "needs 3 cpu slots, but 1 of 4 is free",
                          "needs 1 cpu slot, and is queued behind job y"));
}

TEST(Placement, AJobThatCanNeverFitBlocksNobody) {
  EXPECT_THAT(
      Outcome({{"x", kCpu, 8}, {"y", kCuda, 1}, {"z", kCpu, 1}}, {Worker("a", kCpu, 2, {1})}),
      ElementsAre("needs 8 cpu slots, but the workers have 2 cpu slots and 0 cuda slots",
                  "needs 1 cuda slot, but the workers have 2 cpu slots and 0 cuda slots",
                  "cpu a1"));
  EXPECT_THAT(Outcome({{"x", kAuto, 2}}, {}),
              ElementsAre("needs 2 slots, but no worker is connected"));
}

TEST(Placement, AutoWaitsForBusyGpusWhileCpuJobsPass) {
  EXPECT_THAT(Outcome({{"x", kAuto, 2}, {"y", kAuto, 1}, {"z", kCpu, 1}, {"w", kAuto, 3}},
                      {Worker("c", kCpu, 4, {0, 1, 2, 3}), Worker("g", kCuda, 2, {0, 1})}),
              ElementsAre("cuda g0 g1", "needs 1 cuda slot, but 0 of 2 are free", "cpu c0",
                          "cpu c1 c2 c3"));
}

TEST(Placement, AJobNeverMixesDevices) {
  EXPECT_THAT(
      Outcome({{"x", kAuto, 2}}, {Worker("c", kCpu, 1, {0}), Worker("g", kCuda, 1, {0})}),
      ElementsAre("needs 2 slots of one kind, but the workers have 1 cpu slot and 1 cuda slot"));
}

TEST(Placement, AJobTakesTheFewestAndFullestWorkersWithConsecutiveRanks) {
  const std::vector<Offer> offers = {Worker("a", kCpu, 4, {3}), Worker("b", kCpu, 4, {0, 1, 2, 3}),
                                     Worker("c", kCpu, 4, {0, 2})};
  EXPECT_THAT(Outcome({{"x", kCpu, 2}}, offers), ElementsAre("cpu c0 c2"));
  EXPECT_THAT(Outcome({{"x", kCpu, 5}}, offers), ElementsAre("cpu b0 b1 b2 b3 a3"));
  EXPECT_THAT(Outcome({{"x", kCpu, 7}}, offers), ElementsAre("cpu b0 b1 b2 b3 c0 c2 a3"));
}

}  // namespace
}  // namespace baton::controller
