#pragma once

#include <cstdint>
#include <string_view>

#include <nanobind/nanobind.h>

#include <ddpstream/core.hpp>

namespace binding {

namespace nb = nanobind;
namespace ds = ddpstream;

/// A Python object as a key, a time or a span of time. It compares as it does in Python.
struct Value {
  nb::object object;

  /// Refuses NaN, which is equal to nothing.
  // NOLINTNEXTLINE(misc-no-recursion): tuples may nest
  static Value checked(const nb::object& object, const char* what) {
    if (nb::isinstance<nb::tuple>(object)) {
      for (const nb::handle part : object) checked(nb::borrow(part), what);
    } else if (nb::isinstance<nb::float_>(object)) {
      ds::detail::require_comparable(nb::cast<double>(object), what);
    }
    return {object};
  }

  /// An empty value is the zero of the other's type.
  [[nodiscard]] nb::object or_zero(const Value& other) const {
    return object.is_valid() ? object : nb::int_(0) * other.object;
  }

  friend bool operator==(const Value& a, const Value& b) { return a.or_zero(b).equal(b.object); }

  friend bool operator<(const Value& a, const Value& b) {
    return !a.object.is(b.object) && a.or_zero(b) < b.object;  // So that None equals None.
  }

  [[nodiscard]] std::string to_string() const { return nb::str(object).c_str(); }

  /// As in C++, the rounding of two reals is no part of the gap between them.
  friend Value operator-(const Value& a, const Value& b) {
    if (!nb::isinstance<nb::float_>(a.object)) return {a.object - b.object};
    const auto x = nb::cast<double>(a.object);
    const auto y = nb::cast<double>(b.object);
    return {nb::float_(x - y - ds::detail::rounding_between(x, y))};
  }

  /// The hash of the same key in C++ and in a table.
  // NOLINTNEXTLINE(misc-no-recursion): tuples may nest
  [[nodiscard]] std::uint64_t stable_hash() const {
    using ds::detail::hash_key;
    if (nb::isinstance<nb::str>(object))
      return Value{object.attr("encode")("utf-8", "surrogateescape")}.stable_hash();
    if (nb::isinstance<nb::bytes>(object)) {
      const auto bytes = nb::borrow<nb::bytes>(object);
      return hash_key(std::string_view{bytes.c_str(), bytes.size()});
    }
    if (nb::isinstance<nb::tuple>(object)) {
      std::uint64_t state = 0;
      for (const nb::handle part : object) {
        state = ds::detail::hash_step(state, Value{nb::borrow(part)}.stable_hash());
      }
      return state;
    }
    if (nb::isinstance<nb::int_>(object))
      return hash_key(PyLong_AsUnsignedLongLongMask(object.ptr()));
    if (nb::isinstance<nb::float_>(object)) return hash_key(nb::cast<double>(object));
    // NumPy's scalars and tensors
    if (nb::hasattr(object, "item")) return Value{object.attr("item")()}.stable_hash();
    ds::detail::fail({"the key ", nb::repr(object).c_str(),
                      " cannot be hashed; use a number, a string or a tuple of those"});
  }
};

}  // namespace binding
