#include "server/service.hpp"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq_addon.hpp>

#include <thread>

#include "core/errors.hpp"
#include "tests/unit/pipeline/watched_engine.hpp"

namespace ringstream {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

std::string http_exchange(const Service& service, const std::string& request) {
  const std::string address = service.http_address();
  const auto port = static_cast<std::uint16_t>(std::stoi(address.substr(address.rfind(':') + 1)));
  const sockaddr_in server{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT_EQ(connect(client, reinterpret_cast<const sockaddr*>(&server), sizeof server), 0);
  EXPECT_EQ(send(client, request.data(), request.size(), MSG_NOSIGNAL), std::ssize(request));
  std::string reply(4096, '\0');
  reply.resize(static_cast<std::size_t>(std::max<ssize_t>(0, recv(client, reply.data(), reply.size(), MSG_WAITALL))));
  close(client);
  return reply;
}

class InProcessService : public testing::Test {
 protected:
  Service start(const ServiceComponent& component) {
    detector_.set(zmq::sockopt::linger, 0);
    detector_.bind("tcp://127.0.0.1:*");
    return Service(SettingsTable::load({},
                                       {{"source", {detector_.get(zmq::sockopt::last_endpoint)}},
                                        {"publish", {"tcp://127.0.0.1:*"}},
                                        {"http", {"127.0.0.1:0"}},
                                        {"device", {"cpu"}},
                                        {"share_source", {"true"}},
                                        {"radial", {"false"}},
                                        {"statistics", {"true"}}},
                                       service_keys()),
                   {&component, 1});
  }

  void send_one_image() {
    const std::array parts{
        zmq::str_buffer(R"({"htype":"dimage-1.0","series":1,"frame":0})"),
        zmq::str_buffer(R"({"htype":"dimage_d-1.0","shape":[2,2],"type":"uint8","encoding":"<","size":4})"),
        zmq::str_buffer("abcd"), zmq::str_buffer(R"({"htype":"dconfig-1.0"})")};
    zmq::send_multipart(detector_, parts);
  }

 private:
  zmq::context_t context_;
  zmq::socket_t detector_{context_, zmq::socket_type::push};
};

TEST_F(InProcessService, FailedEngineShowsInHealthAndLosesNothing) {
  Service service = start([](ServiceParts& parts) {
    parts.engine =
        std::make_shared<WatchedEngine>([](const Batch& /*batch*/) { throw DeviceError("the card is on fire"); });
  });
  EXPECT_THAT(service.publish_endpoint(), testing::MatchesRegex("tcp://127.0.0.1:[1-9][0-9]+"));
  EXPECT_THAT(http_exchange(service, "GET /healthz HTTP/1.0\r\n\r\n"), StartsWith("HTTP/1.1 200"));
  send_one_image();
  for (int tries = 0; tries < 6000 && service.status().counts.received == 0; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_THAT(http_exchange(service, "GET /healthz HTTP/1.0\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("the card is on fire")));
  service.stop();
  service.stop();
  EXPECT_EQ(service.status().last_end.value().reason, "shutdown");
  EXPECT_EQ(service.status().last_end.value().counts.reduced, 1U);
}

TEST_F(InProcessService, HandlersHaveAnOrdinaryStack) {
  const Service service = start([](ServiceParts& parts) {
    parts.routes.push_back({"GET", "/deep", [](const HttpRequest&) {
                              std::array<volatile char, std::size_t{1} << 20U> filler;
                              for (volatile char& byte : filler) byte = 'x';
                              return HttpResponse{.body = std::string(3, filler.back())};
                            }});
  });
  EXPECT_THAT(http_exchange(service, "GET /deep HTTP/1.1\r\nHost: localhost\r\n\r\n"), testing::EndsWith("xxx"));
}

TEST_F(InProcessService, ComponentsRoutesAreGuarded) {
  const Service service = start([](ServiceParts& parts) {
    parts.routes.push_back({"POST", "/echo", [](const HttpRequest& request) {
                              if (request.body.empty()) throw InputError("say something");
                              return HttpResponse{.body = request.body};
                            }});
  });
  const auto post = [&service](const std::string& origin, const std::string& body) {
    return http_exchange(
        service, fmt::format("POST /echo HTTP/1.1\r\nHost: localhost:1\r\nOrigin: {}\r\nContent-Length: {}\r\n\r\n{}",
                             origin, body.size(), body));
  };
  EXPECT_THAT(post("http://localhost:1", "hello"), AllOf(StartsWith("HTTP/1.1 200"), testing::EndsWith("hello")));
  EXPECT_THAT(post("http://localhost:1", ""), AllOf(StartsWith("HTTP/1.1 400"), HasSubstr("say something")));
  EXPECT_THAT(post("http://elsewhere:1", "hello"), StartsWith("HTTP/1.1 403"));
  EXPECT_THAT(post("null", "hello"), StartsWith("HTTP/1.1 403"));
  EXPECT_THAT(post("http://localhost:1", std::string((1U << 20U) + 1, 'x')), StartsWith("HTTP/1.1 413"));
}

}  // namespace
}  // namespace ringstream
