#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/hdf5/library.hpp"

// Metadata. What is absent, unreadable, of another type or too long to be metadata comes back empty.
namespace ringstream::hdf5 {

/// The group or dataset at `path`. If there is none the handle is empty, and `last_cause` says why.
Handle try_open(Id parent, const std::string& path);
bool is_group(Id object);
bool is_dataset(Id object);
/// The names of a group's links, sorted. They may dangle.
std::vector<std::string> member_names(Id group);

/// Of a dataset or an attribute. Text may be of fixed or variable length; booleans are numbers.
std::vector<std::string> read_texts(Id item);
std::vector<double> read_numbers(Id item);

/// The first element of the dataset at `path`.
std::optional<std::string> read_text(Id parent, const std::string& path);
std::optional<double> read_number(Id parent, const std::string& path);

/// The first element of an attribute.
std::optional<std::string> text_attribute(Id object, const std::string& name);
std::optional<double> number_attribute(Id object, const std::string& name);
Handle try_open_attribute(Id object, const std::string& name);

}  // namespace ringstream::hdf5
