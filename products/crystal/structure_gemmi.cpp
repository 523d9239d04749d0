#include <fmt/ranges.h>
#include <gemmi/it92.hpp>
#include <gemmi/numb.hpp>
#include <gemmi/symmetry.hpp>
#include <gemmi/util.hpp>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "core/errors.hpp"
#include "products/crystal/cif_blocks.hpp"
#include "products/crystal/structure.hpp"

namespace ringstream::crystal {
namespace {

/// The values of the first of these tags that has any. A '.' in a tag may also be a '_', as in most files.
std::vector<std::string> cif_values(const CifBlock& block, std::initializer_list<std::string_view> tags) {
  const auto is_unknown = [](const std::string& value) { return value.empty(); };
  for (const std::string_view dotted : tags) {
    std::string plain(dotted);
    std::ranges::replace(plain, '.', '_');
    for (const std::string& tag : {plain, std::string(dotted)}) {
      const auto found = block.values.find(gemmi::to_lower(tag));
      if (found != block.values.end() && !std::ranges::all_of(found->second, is_unknown)) return found->second;
    }
  }
  return {};
}

double cif_number(const std::string& value) { return value.empty() ? NAN : gemmi::cif::as_number(value); }

const CifBlock& block_with_cell(const std::vector<CifBlock>& blocks, const std::string& wanted) {
  std::vector<std::string> names;
  const CifBlock* found = nullptr;
  for (const CifBlock& block : blocks) {
    if (cif_values(block, {"_cell.length_a"}).empty()) continue;
    names.push_back(block.name);
    const std::string name = gemmi::to_lower(block.name);
    if (wanted.empty() || name == gemmi::to_lower(wanted) || "data_" + name == gemmi::to_lower(wanted)) found = &block;
  }
  if (names.empty()) throw InputError("it has no _cell_length_a; expected a CIF file with a unit cell");
  if (found == nullptr) throw InputError("it has no phase '{}', but only {}", wanted, fmt::join(names, ", "));
  if (wanted.empty() && names.size() > 1) {
    throw InputError("it holds the phases {}; name one, as in FILE.cif::{}", fmt::join(names, ", "), names.front());
  }
  return *found;
}

Cell cell_of_block(const CifBlock& block) {
  constexpr std::string_view tags[] = {"_cell.length_a",    "_cell.length_b",   "_cell.length_c",
                                       "_cell.angle_alpha", "_cell.angle_beta", "_cell.angle_gamma"};
  Cell cell{};
  for (std::size_t index = 0; index < cell.size(); ++index) {
    const std::vector<std::string> values = cif_values(block, {tags[index]});
    // The format's default.
    cell[index] = !values.empty() ? cif_number(values.front()) : index < 3 ? NAN : 90;
    if (!std::isfinite(cell[index])) throw InputError("its _cell_{} is not a number", tags[index].substr(6));
  }
  return cell;
}

Operation plain_operation(const gemmi::Op& from) {
  constexpr int whole = gemmi::Op::DEN;
  Operation to;
  for (std::size_t row = 0; row < 3; ++row) {
    for (std::size_t column = 0; column < 3; ++column) {
      const int entry = from.rot[row][column];
      if (entry % whole != 0 || std::abs(entry) > 4 * whole) throw InputError("it is no rotation");
      to.rotation[row][column] = entry / whole;
    }
    to.translation[row] = static_cast<double>(from.tran[row]) / whole;
  }
  if (std::abs(from.det_rot()) != whole * whole * whole) throw InputError("it is no rotation");
  return to;
}

/// gemmi takes shifts as fractions, and some programs write 0.5 or 0.3333.
std::string with_fractions(const std::string& triplet) {
  std::string changed;
  for (std::size_t at = 0; at < triplet.size();) {
    const std::size_t end = std::min(triplet.find_first_not_of("0123456789.", at), triplet.size());
    const std::string word = triplet.substr(at, std::max<std::size_t>(end - at, 1));
    const double number = end > at ? cif_number(word) : 0;
    if (!(number < 100) || (word == "*")) throw InputError("it is no rotation");
    changed += word.find('.') == std::string::npos ? word : fmt::format("{}/24", std::lround(24 * number));
    at += word.size();
  }
  return changed;
}

std::vector<Operation> listed_operations(const CifBlock& block) {
  const std::vector<std::string> triplets =
      cif_values(block, {"_space_group_symop.operation_xyz", "_symmetry_equiv.pos_as_xyz"});
  if (triplets.size() > 1536) throw InputError("it has {} symmetry operations, as no space group has", triplets.size());
  std::vector<Operation> operations;
  for (const std::string& triplet : triplets) {
    try {
      operations.push_back(plain_operation(gemmi::parse_triplet(with_fractions(triplet))));
    } catch (const std::exception&) {
      throw InputError("'{}' is no symmetry operation; expected one such as -y,x,z+1/2", triplet);
    }
  }
  return operations;
}

std::vector<Operation> operations_of_group(const gemmi::GroupOps& group) {
  std::vector<Operation> operations;
  for (const gemmi::Op& operation : group.all_ops_sorted()) operations.push_back(plain_operation(operation));
  return operations;
}

const gemmi::SpaceGroup* group_named(std::string name, bool rhombohedral_axes) {
  std::erase_if(name, [](char letter) { return letter == '(' || letter == ')'; });
  // ICSD and others put the origin or the axes last.
  constexpr std::pair<std::string_view, std::string_view> endings[] = {
      {" S", ":1"}, {" Z", ":2"}, {" H", ":H"}, {" R", ":R"}, {" HR", ":H"}};
  for (const auto& [ending, meaning] : endings) {
    if (name.ends_with(ending)) name.replace(name.size() - ending.size(), ending.size(), meaning);
  }
  if (const double number = cif_number(name); !std::isnan(number)) {
    if (number < 1 || number > 230 || number != std::floor(number)) return nullptr;
    name = gemmi::get_spacegroup_reference_setting(static_cast<int>(number)).hm;
  }
  // Tables before 1983 wrote Fm3m for Fm-3m. Today a 3 follows a mirror or a glide only with its bar.
  if (const std::size_t three = name.find('3'); three != std::string::npos && three > 1) {
    const std::size_t before = name.find_last_not_of(' ', three - 1);
    if (before < three && before > 0 && std::string_view("mndaMNDA").find(name[before]) != std::string_view::npos)
      name.insert(three, "-");
  }
  const auto find = [&](const std::string& symbol) {
    return gemmi::find_spacegroup_by_name(symbol, 90, rhombohedral_axes ? 90 : 120);
  };
  // An origin may be named for a group that has only one.
  return find(name) == nullptr && name.ends_with(":1") ? find(name.substr(0, name.size() - 2)) : find(name);
}

bool has_equal_angles(std::span<const double> cell) { return cell.size() == 6 && std::abs(cell[3] - cell[5]) < 1; }

/// The table's place for an atom's type, such as "Fe3+", or its label, such as "Fe1" or "OH2". 0 if there is none.
std::size_t atomic_number_of(const std::string& type) {
  for (const std::size_t letters : {2, 1}) {
    const std::string symbol = type.substr(0, letters);
    const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
    if (symbol.size() != letters || !std::ranges::all_of(symbol, is_letter)) continue;
    const int number = gemmi::Element(symbol).atomic_number();
    if (number > 0) return static_cast<std::size_t>(std::min(number, 98));
  }
  return 0;
}

/// None unless all are understood, since the cell can be found without them.
std::vector<Site> sites_of_block(const CifBlock& block) {
  const std::vector<std::string> types = cif_values(block, {"_atom_site.type_symbol", "_atom_site.label"});
  const std::vector<std::string> occupancies = cif_values(block, {"_atom_site.occupancy"});
  std::vector<Site> sites(types.size());
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::vector<std::string> values = cif_values(block, {fmt::format("_atom_site.fract_{}", "xyz"[axis])});
    if (values.size() != sites.size()) return {};
    for (std::size_t index = 0; index < sites.size(); ++index) {
      sites[index].position[axis] = cif_number(values[index]);
      if (!(std::abs(sites[index].position[axis]) < 100)) return {};
    }
  }
  for (std::size_t index = 0; index < sites.size(); ++index) {
    const std::size_t number = atomic_number_of(types[index]);
    if (number == 0) return {};
    std::ranges::copy(gemmi::IT92<double>::data[number].coefs, sites[index].form.begin());
    const double occupancy = index < occupancies.size() ? cif_number(occupancies[index]) : 1;
    if (occupancy >= 0 && occupancy < 1) sites[index].occupancy = occupancy;
  }
  return sites;
}

Structure structure_of_block(const CifBlock& block) {
  Structure structure{.cell = cell_of_block(block), .operations = listed_operations(block)};
  structure.sites = sites_of_block(block);
  // A lone x,y,z beside a symbol is only a template's.
  if (structure.operations.size() > 1) return structure;
  const std::vector<std::string> hall =
      cif_values(block, {"_space_group.name_Hall", "_symmetry.space_group_name_Hall"});
  if (!hall.empty()) {
    structure.operations = operations_of_group(gemmi::symops_from_hall(hall.front().c_str()));
    return structure;
  }
  std::string stated;
  for (const std::string_view tag : {"_space_group.name_H-M_alt", "_symmetry.space_group_name_H-M",
                                     "_space_group.IT_number", "_symmetry.Int_Tables_number"}) {
    const std::vector<std::string> names = cif_values(block, {tag});
    if (names.empty()) continue;
    if (stated.empty()) stated = names.front();
    const gemmi::SpaceGroup* const group = group_named(names.front(), has_equal_angles(structure.cell));
    if (group == nullptr) continue;
    // A number does not tell the setting, which for these decides what lines there are.
    if (!tag.ends_with("H-M") && !tag.ends_with("alt") && group->number > 2 && group->number < 75) continue;
    structure.operations = operations_of_group(group->operations());
    // Which of two origins the atoms refer to is often left unsaid.
    if (group->ext == '1' || group->ext == '2') structure.sites.clear();
    return structure;
  }
  if (!stated.empty()) throw InputError("it lists no symmetry operations, and '{}' names no one setting", stated);
  if (structure.operations.empty()) throw InputError("it has neither symmetry operations nor a space group");
  return structure;
}

}  // namespace

Structure structure_from_cif(std::string text, const std::string& block) {
  // The format is ASCII, but authors' names are not.
  std::ranges::replace_if(text, [](unsigned char letter) { return letter > 126; }, '?');
  try {
    const std::vector<CifBlock> blocks = parse_cif_blocks(text);
    return structure_of_block(block_with_cell(blocks, block));
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    throw InputError("it cannot be read as a CIF file: {}", error.what());
  }
}

Structure structure_from_group(const std::string& name, std::span<const double> numbers) {
  const gemmi::SpaceGroup* const group = group_named(gemmi::trim_str(name), has_equal_angles(numbers));
  if (group == nullptr) {
    throw InputError("there is no space group '{}'; expected a symbol such as Fm-3m, P63/mmc or P21/c, or 1 to 230",
                     name);
  }
  Structure structure{.operations = operations_of_group(group->operations())};
  structure.cell = whole_cell(numbers, structure.operations);
  return structure;
}

}  // namespace ringstream::crystal
