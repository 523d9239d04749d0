#include <nanobind/ndarray.h>

#include "core/array.hpp"
#include "python/extension/bindings.hpp"

namespace ringstream::python {
namespace {

/// DLPack's type code and number of bits.
using ElementCode = std::pair<std::uint8_t, std::uint8_t>;

/// Another library's array, held for as long as this lives.
struct Tensor {
  nb::ndarray<nb::ro> array;
};

nb::ndarray<nb::array_api> lend(nb::handle owner, std::uintptr_t address, const std::vector<std::size_t>& shape,
                                const std::vector<std::int64_t>& strides, ElementCode element,
                                std::pair<int, int> device) {
  return {
      const_cast<std::byte*>(span_at(address, 0).data()),          shape.size(), shape.data(), owner, strides.data(),
      {.code = element.first, .bits = element.second, .lanes = 1}, device.first, device.second};
}

std::vector<std::int64_t> per_dimension(const Tensor& tensor, const std::int64_t* values) {
  return {values, values + tensor.array.ndim()};
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<nb::ndarray<nb::ro>>(), nb::arg("capsule").noconvert())
      .def_prop_ro("address", [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.array.data()); })
      .def_prop_ro("on_device", [](const Tensor& self) { return self.array.device_type() != nb::device::cpu::value; })
      .def_prop_ro("shape", [](const Tensor& self) { return per_dimension(self, self.array.shape_ptr()); })
      .def_prop_ro("strides", [](const Tensor& self) { return per_dimension(self, self.array.stride_ptr()); })
      .def_prop_ro("element",
                   [](const Tensor& self) { return ElementCode(self.array.dtype().code, self.array.dtype().bits); });
  module.def("lend", &lend);
}

}  // namespace

void bind_memory(nb::module_& module) {
  nb::class_<Buffer>(module, "Buffer")
      .def_prop_ro("address", [](const Buffer& self) { return reinterpret_cast<std::uintptr_t>(self.data()); })
      .def_prop_ro("size", &Buffer::size)
      .def_prop_ro("on_device", [](const Buffer& self) { return self.memory() == Memory::device; });

  nb::class_<Array>(module, "Array")
      .def("__init__",
           [](Array* self, std::string name, std::string_view type, std::vector<std::size_t> shape,
              std::vector<std::string> dims, std::string unit, Buffer data) {
             new (self) Array{std::move(name), data_type_named(type), std::move(shape),
                              std::move(dims), std::move(unit),       std::move(data)};
           })
      .def_ro("name", &Array::name)
      .def_prop_ro("dtype", [](const Array& self) { return name_of(self.type); })
      .def_ro("shape", &Array::shape)
      .def_ro("dims", &Array::dims)
      .def_ro("unit", &Array::unit)
      .def_ro("data", &Array::data, nb::rv_policy::copy);

  bind_tensor(module);
}

}  // namespace ringstream::python
