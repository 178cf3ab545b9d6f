#pragma once

#include <fstream>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>

// LibTorch's logging has a CHECK of its own, which ends the process.
#undef CHECK

#include "support.hpp"

inline bool same(const torch::Tensor& a, const torch::Tensor& b) {
  return a.scalar_type() == b.scalar_type() && a.equal(b);
}
