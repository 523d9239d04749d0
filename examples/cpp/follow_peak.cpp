// Usage: follow_peak ENDPOINT
// Prints each frame's number and the position of its highest bin, until the series ends.

#include <chrono>
#include <cmath>
#include <iostream>

#include "client/subscriber.hpp"

using namespace ringstream;

void print_peaks(const Patterns& patterns) {
  const std::vector<double> radial = values_of(*find_array(patterns, "radial"));
  for (std::size_t row = 0; row < frame_count(patterns); ++row) {
    const std::vector<double> intensity = values_of(*find_array(patterns, "intensity"), row);
    std::size_t highest = 0;
    for (std::size_t bin = 1; bin < intensity.size(); ++bin) {
      if (intensity[bin] > intensity[highest] || std::isnan(intensity[highest])) highest = bin;
    }
    const auto frame = static_cast<std::uint64_t>(values_of(*find_array(patterns, "frame"), row)[0]);
    std::cout << frame << ' ' << radial[highest] << '\n';
  }
}

int main(int count, char** arguments) try {
  const std::string endpoint(count > 1 ? arguments[1] : default_publish_endpoint);
  Subscriber subscriber(endpoint, SubscriberOptions::every_frame("radial"));
  // The service sends its status every second.
  while (const auto received = subscriber.receive(std::chrono::minutes(1))) {
    if (subscriber.totals().received == 1) std::cerr << "connected\n";
    for (const Loss& loss : received->losses) std::cerr << loss.messages << " lost on " << loss.topic << '\n';
    if (const auto* patterns = std::get_if<Patterns>(&received->message.body)) print_peaks(*patterns);
    if (std::holds_alternative<SeriesEnd>(received->message.body)) return 0;
  }
  std::cerr << "nothing is published on " << endpoint << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
