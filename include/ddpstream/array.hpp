#pragma once

// The array layer: batches as plain typed buffers. It needs the standard library alone.

// IWYU pragma: begin_exports
#include "ddpstream/array/normalize.hpp"
#include "ddpstream/array/to_arrays.hpp"
#include "ddpstream/core.hpp"
// IWYU pragma: end_exports
