#include "products/settings/given_wavelength.hpp"

#include "products/settings/values.hpp"
#include "reduce/geometry/poni_fields.hpp"
#include "reduce/motion/motion.hpp"
#include "settings/merge_patch.hpp"

namespace ringstream {
namespace {

double read_given_wavelength(const SettingsTable& top, std::string_view key) {
  const double number = top.number(key).value_or(0);
  if (key == "wavelength" && number >= 0.01 && number <= 100) {
    top.refuse(key, fmt::format("metres, which for {0:g} A is {1:g}, or a number with its unit, as {0:g}A", number,
                                number * 1e-10));
  }
  if (key == "energy" && number > declared_key(key).bounds.most) {
    top.refuse(key, fmt::format("keV, which for {:g} eV is {:g}; above {:g} keV, give the wavelength", number,
                                number / 1e3, declared_key(key).bounds.most));
  }
  const auto checked = top.get<double>(declared_key(key));
  return key == "energy" ? 1e-10 * (kev_times_angstrom / checked) : checked;
}

/// So that the saved calibration gives the same axis in pyFAI. In a PONI file the last of two lines counts.
std::string calibration_text_with(const std::string& text, double wavelength) {
  nlohmann::json object = read_poni_object(text);
  if (object.empty()) {
    return fmt::format("{}{}# The settings gave this wavelength\nWavelength: {}\n", text,
                       text.ends_with('\n') ? "" : "\n", wavelength);
  }
  (object.contains("poni") && object["poni"].is_object() ? object["poni"] : object)["wavelength"] = wavelength;
  return control::json_text(object, 2);
}

}  // namespace

void load_given_wavelength(const SettingsTable& top, ReductionRequest& request) {
  const std::string_view key = is_switched_on(top, "energy") ? "energy" : "wavelength";
  if (!is_switched_on(top, key)) return;
  const auto refuse_beside = [&](std::string_view other) {
    top.fail(key, fmt::format("{} and {} both give the wavelength; remove one, or set it to false", top.where(key),
                              top.where(other)));
  };
  for (const std::string_view other : {"wavelength", "energy_from", "wavelength_from"}) {
    if (other != key && is_switched_on(top, other)) refuse_beside(other);
  }
  if (values_give_wavelength(request)) refuse_beside("goniometer");
  if (top.text("trust") == "header_wavelength") refuse_beside("trust");

  request.wavelength = read_given_wavelength(top, key);
  if (!request.geometry) return;
  request.geometry->wavelength = request.wavelength;
  request.poni_text = calibration_text_with(request.poni_text, *request.wavelength);
}

}  // namespace ringstream
