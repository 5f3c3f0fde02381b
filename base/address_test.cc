#include "base/address.h"

#include <unistd.h>

#include "base/testing.h"

namespace baton {
namespace {

TEST(Address, MeansLoopbackUnlessAHostIsNamed) {
  for (const char* text : {"7433", ":7433", "localhost:7433"}) {
    EXPECT_EQ(ParseAddress(text).value().ToString(), "127.0.0.1:7433");
  }
  for (const char* text : {"head-0.baton:1", "0.0.0.0:0", "[::1]:65535"}) {
    EXPECT_EQ(ParseAddress(text).value().ToString(), text);
  }
  EXPECT_EQ(ParseAddress("[::1]:1").value().host, "::1");
}

TEST(Address, RefusesAnythingElse) {
  for (const char* text : {"", "head", "head:", ":65536", ":-1", "::1", "http://head:1", "1,:2"}) {
    EXPECT_THAT(ParseAddress(text), testing::FailsWith("is not an address")) << text;
  }
}

TEST(Address, LoopbackIsReachedFromLoopback) {
  EXPECT_EQ(LocalHostTowards({"127.0.0.1", 1}).value(), "127.0.0.1");
}

TEST(Address, AListenerIsReachableUntilItCloses) {
  ASSERT_OK_AND_ASSIGN(const Listener listener, Listen("127.0.0.1"));
  const Address address = {"127.0.0.1", listener.port};
  ASSERT_OK(CheckReachable(address));
  EXPECT_THAT(CheckCanListen(address), testing::FailsWith("Address already in use"));
  close(listener.socket);
  EXPECT_THAT(CheckReachable(address), testing::FailsWith("cannot reach " + address.ToString()));
}

TEST(Address, LoopbackHasItsInterface) { EXPECT_EQ(InterfaceOf("127.0.0.1"), "lo"); }

}  // namespace
}  // namespace baton
