#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/result.h>
#include <arrow/status.h>

#include "ddpstream/core/error.hpp"

// Turns Arrow's statuses into an `Error` that names the file.
namespace ddpstream::detail {

/// For the errors that the AWS SDK knows by name, Arrow leaves out the HTTP status.
inline std::string with_http_status(std::string_view message) {
  constexpr std::array<std::pair<std::string_view, int>, 6> statuses{{{"SERVICE_UNAVAILABLE", 503},
                                                                      {"SLOW_DOWN", 503},
                                                                      {"INTERNAL_FAILURE", 500},
                                                                      {"ACCESS_DENIED", 403},
                                                                      {"NO_SUCH_BUCKET", 404},
                                                                      {"NO_SUCH_KEY", 404}}};
  for (const auto& [name, status] : statuses) {
    const bool named = message.contains(join({"AWS Error ", name}));
    if (named) return join({message, " (HTTP status ", status, ")"});
  }
  return std::string{message};
}

inline void unwrap(const arrow::Status& status, std::string_view name) {
  if (!status.ok()) fail({name, ": ", with_http_status(status.message())});
}

template <class T>
T unwrap(arrow::Result<T> result, std::string_view name) {
  unwrap(result.status(), name);
  return std::move(result).ValueUnsafe();
}

}  // namespace ddpstream::detail
