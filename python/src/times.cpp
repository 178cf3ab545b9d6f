// Between a table's times and Python's.

#include <nanobind/stl/chrono.h>

#include "samples.hpp"

namespace binding {
namespace {

/// A timedelta of Python, pandas or NumPy.
std::optional<std::chrono::microseconds> duration_in(nb::object value) {
  if (nb::isinstance(value, nb::module_::import_("numpy").attr("timedelta64")))
    value = value.attr("astype")("timedelta64[us]").attr("item")();
  if (!nb::hasattr(value, "total_seconds")) return std::nullopt;
  return nb::cast<std::chrono::microseconds>(value);
}

}  // namespace

nb::object to_python(ds::Time time) {
  using enum detail::TimeUnit;
  if (time.format().counting.is_period()) time = time.as_date().value_or(time);
  const detail::TimeUnit unit = time.format().unit;
  const std::int64_t ticks = time.ticks_in(time.format()).value_or(0);
  if (const detail::Counting counting = time.format().counting;
      unit == integer && counting.is_elapsed()) {
    if (counting.size == 1 && ticks % 1000 != 0)
      return nb::module_::import_("numpy").attr("timedelta64")(ticks, "ns");
    const nb::object microseconds = counting.size == 1
                                        ? nb::int_(ticks / 1000)
                                        : nb::int_(ticks) * nb::int_(counting.size / 1000);
    return nb::module_::import_("datetime").attr("timedelta")(0, 0, microseconds);
  }
  if (unit == integer) return nb::int_(ticks);
  if (unit == real) return nb::float_(detail::ticks_to_real(ticks));
  if (unit == nanosecond && ticks % 1000 != 0) {  // A datetime could not hold it.
    return nb::module_::import_("numpy").attr("datetime64")(ticks, "ns");
  }
  return nb::module_::import_("datetime")
      .attr(unit == day ? "date" : "datetime")
      .attr("fromisoformat")(time.to_string());
}

ds::Time time_of(const nb::object& time) {
  const auto duration = duration_in(time);
  return duration ? ds::Time{*duration} : ds::Time::parse(nb::str(time).c_str());
}

ds::TimeSpan span_of(const nb::object& span) {
  const auto duration = duration_in(span);
  if (!duration) return ds::TimeSpan::parse(nb::str(span).c_str());
  const auto days = std::chrono::floor<std::chrono::days>(*duration);
  return days == *duration ? ds::TimeSpan{days} : ds::TimeSpan{*duration};
}

}  // namespace binding
