#pragma once

#include <exception>
#include <new>
#include <string>

#include <c10/util/Exception.h>

namespace ddpstream {

/// An exception's message for a user: without LibTorch's backtrace, and with advice for bad_alloc.
inline std::string error_message(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return "there is not enough memory; use a smaller batch or memory budget, or fewer workers";
  }
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  return torch_error != nullptr ? torch_error->what_without_backtrace() : error.what();
}

}  // namespace ddpstream
