#include "client/http_client.hpp"

#include <gmock/gmock.h>

#include "core/errors.hpp"
#include "transport/tcp.hpp"

namespace ringstream {
namespace {

TEST(HttpClient, RefusesAnAddressInWhichAUrlWouldFindAnotherHost) {
  for (const char mark : std::string_view("#?@/\\")) {
    EXPECT_THROW(HttpClient(fmt::format("one{}other:1", mark), 80), InputError) << mark;
  }
  EXPECT_EQ(HttpClient("http://[::1]/", 80).address(), "[::1]:80");
}

TEST(HttpClient, GivesUpOnASilentServer) {
  const tcp::Socket silent = tcp::listen("tcp://127.0.0.1:*", "a test");
  const HttpClient client(silent.endpoint.substr(silent.endpoint.rfind('/') + 1), 80);
  EXPECT_THAT([&] { return client.send({.target = "/", .timeout = std::chrono::seconds(1)}); },
              testing::ThrowsMessage<IoError>(testing::EndsWith("no answer in 1 s")));
}

TEST(HttpClient, EncodesWhatAUrlReserves) {
  EXPECT_EQ(url_encoded("a b&\u00e5/.h5"), "a%20b%26%C3%A5%2F.h5");
  EXPECT_EQ(url_encoded({}), "");
}

}  // namespace
}  // namespace ringstream
