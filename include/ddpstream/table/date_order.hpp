#pragma once

namespace ddpstream {

/// How to read an ambiguous date such as 01/03/2024.
enum class DateOrder : unsigned char { unknown, day_first, month_first };

}  // namespace ddpstream
