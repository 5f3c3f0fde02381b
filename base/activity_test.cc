#include "base/activity.h"

#include "gtest/gtest.h"

namespace baton {
namespace {

TEST(Activity, OnlyTheOutermostWaitCounts) {
  Activity activity;
  const Activity::Scope scope(activity);
  {
    const Activity::Waiting outer("the all-reduce");
    {
      const Activity::Waiting inner("a send");
    }
    EXPECT_EQ(activity.state().waiting_for, "the all-reduce");
  }
  EXPECT_EQ(activity.state().waiting_for, "");
}

}  // namespace

}  // namespace baton
