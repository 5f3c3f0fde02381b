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
std::vector<std::string> Outcome(const std::vector<Demand>& queue, std::vector<Offer> offers,
                                 const std::vector<Tenant>& tenants = {}) {
  std::vector<std::string> lines;
  for (const Placement& placement : Place(queue, std::move(offers), tenants)) {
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

TEST(Placement, GroupsStayInsideWorkersWithUnequalFreeSlots) {
  const std::vector<Offer> offers = {Worker("a", kCpu, 8, {0, 1, 2, 3, 4, 5, 6}),
                                     Worker("b", kCpu, 8, {0, 1, 2, 3, 4}),
                                     Worker("c", kCpu, 8, {7})};
  EXPECT_THAT(Outcome({{"x", kCpu, 8, /*tensor=*/2, /*expert=*/4}}, offers),
              ElementsAre("cpu a0 a1 a2 a3 b0 b1 b2 b3"));
  EXPECT_THAT(Outcome({{"x", kCpu, 8, /*tensor=*/2}}, offers),
              ElementsAre("cpu a0 a1 a2 a3 a4 a5 b0 b1"));
  // An expert group of 8 fits no worker, but its tensor groups do.
  EXPECT_THAT(Outcome({{"x", kCpu, 8, /*tensor=*/4, /*expert=*/8}}, offers),
              ElementsAre("cpu a0 a1 a2 a3 b0 b1 b2 b3"));
}

TEST(Placement, OnlyTheGroupsThatFindNoRoomAreSplit) {
  EXPECT_THAT(Outcome({{"x", kCpu, 12, /*tensor=*/1, /*expert=*/4}},
                      {Worker("a", kCpu, 6, {0, 1, 2, 3, 4, 5}),
                       Worker("b", kCpu, 5, {0, 1, 2, 3, 4}), Worker("c", kCpu, 1, {0})}),
              ElementsAre("cpu a0 a1 a2 a3 b0 b1 b2 b3 a4 a5 b4 c0"));
}

// An automatic job that takes all it is offered, and needs `least` slots.
Demand Automatic(int least) {
  const auto choose = [least](const planner::Devices& devices) -> absl::StatusOr<v1::Parallelism> {
    if (devices.count < least) return absl::ResourceExhaustedError("no layout fits");
    return testing::ParseProto<v1::Parallelism>(
        absl::StrCat("tensor: 1 pipeline: 1 expert: 1 data: ", devices.count));
  };
  return {.name = "x", .device = kAuto, .ranks = 0, .choose = choose};
}

TEST(Placement, AnAutomaticLayoutTakesTheFreeSlotsOrWaitsForMore) {
  const std::vector<Offer> offers = {Worker("a", kCpu, 4, {1, 3})};
  EXPECT_THAT(Outcome({Automatic(1)}, offers), ElementsAre("cpu a1 a3"));
  EXPECT_THAT(Outcome({Automatic(3), {"y", kCpu, 1}}, offers),
              ElementsAre("needs 4 cpu slots, but 2 of 4 are free",
                          "needs 1 cpu slot, and is queued behind job x"));
  EXPECT_THAT(Outcome({Automatic(5), {"y", kCpu, 1}}, offers),
              ElementsAre("no layout fits", "cpu a1"));
  EXPECT_THAT(Outcome({Automatic(1)}, {}), ElementsAre("needs 1 slot, but no worker is connected"));
}

TEST(Placement, AnAutomaticLayoutPreEmptsForTheOneSizeThatFits) {
  Demand urgent = Automatic(4);
  urgent.priority = 1;
  EXPECT_THAT(Outcome({urgent}, {Worker("a", kCpu, 4, {0, 1, 2})}, {{1, "low", 0, 1}}),
              ElementsAre("needs 4 cpu slots, and is pre-empting job low"));
}

TEST(Placement, AJobNeverMixesBuilds) {
  std::vector<Offer> offers = {Worker("a", kCpu, 1, {0}), Worker("b", kCpu, 2, {0, 1})};
  offers[0].build = "new";
  offers[1].build = "old";
  EXPECT_THAT(Outcome({{"x", kCpu, 3}, {"y", kCpu, 2}, {"z", kCpu, 1}}, offers),
              ElementsAre("needs 3 cpu slots of one build, but the workers have 1 of build new and "
                          "2 of build old",
                          "cpu b0 b1", "cpu a0"));
}

TEST(Placement, AutoWaitsForAGpuThatIsOutOfService) {
  std::vector<Offer> offers = {Worker("c", kCpu, 1, {0}), Worker("g", kCuda, 0, {})};
  offers[1].withheld = 1;
  EXPECT_THAT(Outcome({{"x", kAuto, 1}}, offers),
              ElementsAre(::testing::StartsWith("needs 1 slot")));
}

TEST(Placement, AJobOnHoldKeepsItsSlotsFromThoseBehindIt) {
  EXPECT_THAT(Outcome({{.name = "x", .device = kCpu, .ranks = 1, .hold = "later"},
                       {"y", kCpu, 1},
                       {"z", kCpu, 1}},
                      {Worker("a", kCpu, 2, {0, 1})}),
              ElementsAre("later", "cpu a1", "needs 1 cpu slot, but 0 of 2 are free"));
}

TEST(Placement, PreemptsTheFewestJobsOfTheLowestPrioritiesAndOnlyIfThatHelps) {
  std::vector<Tenant> tenants = {{1, "old", 0, 1},
                                 {2, "young", 0, 1},
                                 {3, "pair", 0, 2},
                                 {4, "middle", 1, 4},
                                 {5, "equal", 2, 2}};
  const auto outcome = [&](int ranks) {
    return Outcome({{.name = "x", .device = kCpu, .ranks = ranks, .priority = 2}},
                   {Worker("a", kCpu, 11, {0})}, tenants)[0];
  };
  EXPECT_EQ(outcome(2), "needs 2 cpu slots, and is pre-empting job young");
  EXPECT_EQ(outcome(3), "needs 3 cpu slots, and is pre-empting job pair");
  EXPECT_EQ(outcome(5), "needs 5 cpu slots, and is pre-empting jobs pair, young, old");
  EXPECT_EQ(outcome(6), "needs 6 cpu slots, and is pre-empting jobs middle, young");
  EXPECT_EQ(outcome(10), "needs 10 cpu slots, but 1 of 11 is free");
  tenants[3].stopping = true;
  EXPECT_EQ(outcome(2), "needs 2 cpu slots, and is pre-empting job middle");
  tenants[3].stopping = false;
  tenants[4].ending = true;
  EXPECT_EQ(outcome(3), "needs 3 cpu slots, and waits for a job that is ending");
}

TEST(Placement, AnAutomaticLayoutPreemptsNoMoreThanItNeeds) {
  Demand job = Automatic(2);
  job.priority = 1;
  EXPECT_THAT(Outcome({job}, {Worker("a", kCpu, 4, {})}, {{1, "first", 0, 2}, {2, "second", 0, 2}}),
              ElementsAre("needs 2 cpu slots, and is pre-empting job second"));
}

}  // namespace
}  // namespace baton::controller
