#pragma once

// The train layer: a trainer on top of the ddp layer, with checkpoints, metrics and an audit.

// IWYU pragma: begin_exports
#include "ddpstream/ddp.hpp"
#include "ddpstream/train/trainer.hpp"
// IWYU pragma: end_exports
