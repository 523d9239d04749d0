#pragma once

// The parts that every service is assembled from.

#include "pipeline/saving/saver.hpp"
#include "server/live/feed.hpp"
#include "server/live/live_store.hpp"
#include "server/service.hpp"
#include "sources/values/panda_link.hpp"
#include "sources/values/value_joiner.hpp"

namespace ringstream {

/// The settings of the daemon itself.
std::span<const SettingKey> daemon_keys();
/// Throws `InputError` for any that is wrong, before the service has bound a port or touched a folder.
void check_daemon_settings(const SettingsTable& settings);

std::span<const SettingKey> value_keys();
std::span<const SettingKey> panda_keys();
/// What `values_source` names, if anything.
using ValueSource = std::variant<std::monostate, ValueSocket, panda::Link>;
/// Gives the values from that and from /api/values to each detector's joiner.
ValueSource add_values(ServiceParts& parts, const std::vector<std::shared_ptr<ValueJoiner>>& joiners);
/// Those that every frame should have. Throws `InputError` for one that cannot be a name.
std::vector<std::string> expected_value_names(const SettingsTable& settings, const ReductionRequest& request);

/// Adds the routes under /api/save. The saver is in no list of sinks yet, and null unless `save` is set.
std::shared_ptr<Saver> add_saving(ServiceParts& parts);

/// Serves the page at `/`, and at `/api/live` the feed that `choose` finds for the request.
void add_live_view(ServiceParts& parts, std::function<live::Feed&(const HttpRequest&)> choose);

}  // namespace ringstream
