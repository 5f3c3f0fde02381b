#include "base/address.h"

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

}  // namespace
}  // namespace baton
