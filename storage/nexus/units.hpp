#pragma once

#include <string>
#include <string_view>

namespace ringstream::nexus {

/// An axis as NeXus describes it.
struct AxisLabel {
  /// "q", "2theta"
  std::string quantity;
  /// "1/nm", "degrees"
  std::string units;
};

/// Splits one of pyFAI's units, such as "q_nm^-1". Any other unit has no quantity.
AxisLabel axis_label(std::string_view unit);

}  // namespace ringstream::nexus
