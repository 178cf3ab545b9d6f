#pragma once

// The tensor layer: batches as LibTorch tensors, and LibTorch's own data as sources.

// IWYU pragma: begin_exports
#include "ddpstream/array.hpp"
#include "ddpstream/array/normalize.hpp"
#include "ddpstream/tensor/cut_on_device.hpp"
#include "ddpstream/tensor/dataset.hpp"
#include "ddpstream/tensor/error_message.hpp"
#include "ddpstream/tensor/saved.hpp"
#include "ddpstream/tensor/to_device.hpp"
#include "ddpstream/tensor/to_tensor.hpp"
// IWYU pragma: end_exports
