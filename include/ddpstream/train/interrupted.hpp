#pragma once

#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// Thrown on every rank when SIGTERM has stopped a run, once its checkpoint is safe.
class Interrupted : public Error {
 public:
  using Error::Error;
};

}  // namespace ddpstream
