#include "sources/source.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace ringstream {
namespace {

/// Throws `InputError` if one is not there.
std::vector<std::size_t> channels_read_by(const Recipe& recipe, const std::vector<ChannelHeader>& present) {
  std::vector<std::size_t> wanted;
  for (const ChannelPlan& plan : recipe.plans()) {
    const bool any = plan.channel.empty() || (recipe.plans().size() == 1 && present.front().name.empty());
    const auto found = any ? present.begin() : std::ranges::find(present, plan.channel, &ChannelHeader::name);
    if (found == present.end()) {
      std::string names;
      for (const ChannelHeader& channel : present) names += (names.empty() ? "" : ", ") + channel.name;
      throw InputError("there is no channel '{}'; the file has {}", plan.channel,
                       names.empty() ? "one, without a name" : names);
    }
    wanted.push_back(static_cast<std::size_t>(found - present.begin()));
  }
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  return wanted;
}

}  // namespace

SourceOutput::Preparation SourceOutput::prepare(const SeriesHeader& header, const SeriesOrigin& /*origin*/) {
  try {
    const std::shared_ptr<const Recipe> recipe = pipeline_.prepare(header, *header.shape);
    return {.recipe = recipe, .channels = channels_read_by(*recipe, header.channels)};
  } catch (const InputError& error) {
    return {.refusal = error.what()};
  }
}

void SourceOutput::explain_loss(std::uint64_t frame, const std::string& cause) {
  rejection_log_.write(log::Level::warning, fmt::format("frame {} is lost: {}", frame, cause));
}

void SourceOutput::skip(std::uint64_t count) {
  if (count == 0) return;
  gap_log_.write(log::Level::warning, fmt::format("the source skipped {} frame number{}", count, count > 1 ? "s" : ""));
}

void SourceOutput::reject_in_series(const Misfit& image) {
  log_rejection(image);
  pipeline_.reject_unplaced(image.reason);
}

void SourceOutput::log_rejection(const Misfit& image) {
  // One without a number was logged on arrival, with what the parser had to say.
  if (!image.frame) return;
  rejection_log_.write(log::Level::warning,
                       fmt::format("series {}, frame {} rejected ({})", image.series, *image.frame, image.reason));
}

}  // namespace ringstream
