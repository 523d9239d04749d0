#include "pipeline/files/input.hpp"

#include <algorithm>
#include <cmath>

#include "core/log.hpp"

namespace ringstream::files {

Input::Input(const std::string& location, const FileSettings& settings)
    : file_(location), range_{settings.frames.first, std::min(settings.frames.end, file_.size())} {
  if (range_.first >= range_.end) {
    throw InputError("{} has frames 0 to {}, and --frames starts at {}", file_.location(), file_.size() - 1,
                     range_.first);
  }
  for (const std::string& name : settings.monitors) values_[name].is_monitor = true;
  if (file_.image_keys()) values_["image_key"].read = file_.image_keys();
  // Whoever names the last frame has said how far the values go with the frames.
  const bool all_frames = settings.frames.end == FrameRange().end;
  for (const auto& [name, place] : settings.values) {
    Value& value = values_[name];
    value.read = file_.values(place, value.is_monitor && all_frames ? FrameFile::Fit::close : FrameFile::Fit::loose);
  }
}

std::vector<std::size_t> Input::channels_for(const Recipe& recipe) const {
  const auto& present = file_.header()->channels;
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

void Input::describe(FrameInfo& frame) {
  const FrameTiming timing = file_.timing(frame.number);
  if (std::isnan(time_origin_)) time_origin_ = timing.start;
  frame.time = timing.start - time_origin_;
  frame.exposure = timing.exposure;
  for (auto& [name, value] : values_) {
    const double number = frame.values[name] = value.read(frame.number);
    if (std::isnan(number)) ++value.absent;
    if (value.is_monitor && (number <= 0 || std::isinf(number))) ++value.unusable;
  }
}

void Input::warn_of_absent_values() const {
  for (const auto& [name, value] : values_) {
    if (value.absent > 0)
      log::warning("{}: {} frames have no value {}, and get NaN", file_.location(), value.absent, name);
    if (value.unusable > 0) {
      log::warning("{}: in {} frames the monitor {} is zero, negative or infinite, so their intensities are NaN",
                   file_.location(), value.unusable, name);
    }
  }
}

}  // namespace ringstream::files
