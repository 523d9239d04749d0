#include "http/access.hpp"

#include <gtest/gtest.h>

namespace ringstream {
namespace {

int access_status(const std::string& bound_to, const std::string& method) {
  const HttpRequest request{.method = method, .path = "/api/config", .headers = {{"host", "127.0.0.1:8600"}}};
  return HttpAccess(bound_to).refusal(request, false).value_or(HttpResponse{}).status;
}

// No socket is opened, so that the tests never listen beyond loopback.
TEST(HttpAccess, WithoutATokenOnlyLoopbackTakesChanges) {
  for (const char* host : {"127.0.0.1", "127.0.0.2", "[::1]"}) EXPECT_EQ(access_status(host, "PATCH"), 200) << host;
  for (const char* host : {"0.0.0.0", "[::]", "192.0.2.1", "127.beamline.test"}) {
    EXPECT_EQ(access_status(host, "PATCH"), 403) << host;
    EXPECT_EQ(access_status(host, "GET"), 200) << host;
  }
}

TEST(HttpAccess, AWebSocketIsForOurOwnPage) {
  const auto refused = [](const char* host, const char* origin) {
    const HttpRequest request{.method = "GET", .path = "/api/live", .headers = {{"host", host}, {"origin", origin}}};
    return HttpAccess("127.0.0.1").refusal(request, true).has_value();
  };
  EXPECT_FALSE(refused("localhost:8600", "http://localhost:8600"));
  EXPECT_TRUE(refused("localhost:8600", "http://other.test"));
  EXPECT_TRUE(refused("other.test:8600", "http://other.test:8600"));
}

}  // namespace
}  // namespace ringstream
