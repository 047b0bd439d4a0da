#include "numpy/ndarray.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <fmt/format.h>
#include <nanobind/ndarray.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <uvcoll/errors.hpp>

namespace uvcoll::python {
namespace {

struct KnownType {
  int number;
  char kind;
  detail::Element element;
};

constexpr auto known_types = std::to_array<KnownType>({
    {NPY_FLOAT32, 'f', {4, DType::float32}},
    {NPY_FLOAT64, 'f', {8, DType::float64}},
    {NPY_INT64, 'i', {8, DType::int64}},
    {NPY_INT32, 'i', {4, DType::int32}},
    {NPY_INT16, 'i', {2, DType::int16}},
    {NPY_INT8, 'i', {1, DType::int8}},
    {NPY_UINT64, 'u', {8, DType::uint64}},
    {NPY_UINT32, 'u', {4, DType::uint32}},
    {NPY_UINT16, 'u', {2, DType::uint16}},
    {NPY_UINT8, 'u', {1, DType::uint8}},
    {NPY_FLOAT16, 'f', {2, DType::float16}},
    {NPY_BOOL, 'b', {1, detail::bool_type}},
    {NPY_COMPLEX64, 'c', {8, detail::complex64_type}},
    {NPY_COMPLEX128, 'c', {16, detail::complex128_type}},
});

PyArrayObject* array_of(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

nb::handle dtype_of(nb::handle array) {
  return reinterpret_cast<PyObject*>(PyArray_DESCR(array_of(array)));
}

nb::object checked(void* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(made));
}

nb::object new_array(nb::handle dtype, std::span<const std::size_t> shape, void* data) {
  return checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype.inc_ref().ptr()),
      static_cast<int>(shape.size()), reinterpret_cast<const npy_intp*>(shape.data()), nullptr,
      data, data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object as_ndarray(nb::handle given, const Argument& argument, bool writes) {
  if (PyArray_Check(given.ptr())) return nb::borrow(given);
  return support("as_ndarray")(given, fmt::format("{}: {}", argument.call, argument.name).c_str(),
                               writes);
}

}  // namespace

nb::object support(const char* name) { return nb::module_::import_("uvcoll._support").attr(name); }

bool is_single_value(nb::handle given) {
  return PyArray_IsScalar(given.ptr(), Generic) || PyArray_IsPythonNumber(given.ptr());
}

nb::object bfloat16_bits(nb::handle given) {
  constexpr nb::dlpack::dtype bfloat16{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat),
                                       16, 1};
  nb::ndarray<nb::device::cpu> tensor;
  if (!nb::try_cast(given, tensor, false) || tensor.dtype() != bfloat16) return nb::none();
  const Shape shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  return nb::cast(nb::ndarray<nb::numpy, std::uint16_t>(tensor.data(), shape.size(), shape.data(),
                                                        given, tensor.stride_ptr()));
}

void Argument::refuse(std::string_view reason) const {
  throw UsageError(fmt::format("{}: {} {}", call, name, reason));
}

void NdArray::import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

NdArray::NdArray(nb::object object, const Argument& argument) : object_(std::move(object)) {
  PyArrayObject* const array = array_of(object_);
  PyArray_Descr* const dtype = PyArray_DESCR(array);
  element_.bytes = static_cast<std::uint32_t>(PyArray_ITEMSIZE(array));
  const auto* known = std::ranges::find_if(known_types, [&](const KnownType& type) {
    return type.kind == dtype->kind && type.element.bytes == element_.bytes;
  });
  // Types of other packages may have the kind and size of one of NumPy's.
  if (known != known_types.end() && dtype->type_num < NPY_USERDEF &&
      dtype->byteorder != NPY_OPPBYTE) {
    element_ = known->element;
    return;
  }
  const std::string name = type_name();
  if (PyDataType_REFCHK(dtype)) {
    argument.refuse(
        fmt::format("has the dtype {}, whose elements are references to objects; "
                    "convert or pickle them",
                    name));
  }
  if (!nb::cast<bool>(dtype_of(object_).attr("isnative"))) {
    argument.refuse(
        fmt::format("has the byte-swapped dtype {}; convert it with "
                    "astype(dtype.newbyteorder(\"=\"))",
                    name));
  }
  if (element_.bytes == 0) argument.refuse(fmt::format("has the dtype {}, of no bytes", name));
  if (name == "bfloat16") element_.type = DType::bfloat16;
}

NdArray NdArray::to_read(nb::handle given, const Argument& argument) {
  return {as_ndarray(given, argument, false), argument};
}

NdArray NdArray::to_write(nb::handle given, const Argument& argument) {
  NdArray array(as_ndarray(given, argument, true), argument);
  if (!PyArray_ISWRITEABLE(array_of(array.object_))) argument.refuse("is read-only");
  if (!array.is_packed() && array.view().has_aliases()) {
    argument.refuse("has a stride of 0, so several of its elements are in one place");
  }
  return array;
}

NdArray NdArray::over(void* data, std::shared_ptr<void> owner, detail::Element element,
                      const Shape& shape, const NdArray& like) {
  nb::object dtype;
  const auto* known = std::ranges::find(known_types, element, &KnownType::element);
  if (like && like.element_ == element) {
    dtype = nb::borrow(dtype_of(like.object_));
  } else if (known != known_types.end()) {
    dtype = checked(PyArray_DescrFromType(known->number));
  } else {
    dtype = support("foreign_dtype")(element.bytes, element.type == DType::bfloat16);
  }
  using Owner = std::shared_ptr<void>;
  nb::capsule base(new Owner(std::move(owner)),
                   [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
  nb::object array = new_array(dtype, shape, data);
  if (PyArray_SetBaseObject(array_of(array), base.release().ptr()) < 0) throw nb::python_error();
  return {std::move(array), element};
}

std::string NdArray::type_name() const { return nb::str(dtype_of(object_)).c_str(); }

bool NdArray::has_type_of(const NdArray& other) const {
  return element_ == other.element_ &&
         (element_.type != detail::opaque_type || dtype_of(object_).equal(dtype_of(other.object_)));
}

void* NdArray::data() const noexcept { return PyArray_DATA(array_of(object_)); }

std::size_t NdArray::size() const noexcept { return rows() * row_size(); }

std::span<const std::size_t> NdArray::shape() const noexcept {
  PyArrayObject* const array = array_of(object_);
  return {reinterpret_cast<const std::size_t*>(PyArray_DIMS(array)),
          static_cast<std::size_t>(PyArray_NDIM(array))};
}

std::size_t NdArray::row_size() const noexcept {
  const auto all = shape();
  if (all.empty()) return 1;
  return std::accumulate(all.begin() + 1, all.end(), std::size_t{1}, std::multiplies());
}

Shape NdArray::shape_with(std::size_t rows) const {
  Shape changed(shape().begin(), shape().end());
  changed.resize(std::max<std::size_t>(changed.size(), 1));
  changed.front() = rows;
  return changed;
}

bool NdArray::is_packed() const noexcept {
  return PyArray_CHKFLAGS(array_of(object_), NPY_ARRAY_CARRAY_RO);
}

View NdArray::view() const {
  View view(data(), element_.bytes);
  for (std::size_t axis = shape().size(); axis-- != 0;) {
    view.repeat(shape()[axis], PyArray_STRIDES(array_of(object_))[axis]);
  }
  return view;
}

NdArray NdArray::blank(std::span<const std::size_t> shape) const {
  return {new_array(dtype_of(object_), shape, nullptr), element_};
}

NdArray NdArray::copy() const {
  NdArray copied = blank(shape());
  view().pack(static_cast<std::byte*>(copied.data()));
  return copied;
}

}  // namespace uvcoll::python
