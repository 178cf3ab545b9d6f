#pragma once

// The corpus layer: files of tokens, text and tar shards, as sources for the core's stages. It
// needs Linux.

// IWYU pragma: begin_exports
#include "ddpstream/array.hpp"
#include "ddpstream/corpus/source.hpp"
// IWYU pragma: end_exports
