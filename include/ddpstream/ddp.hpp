#pragma once

// The ddp layer: ranks, their collectives, and an optimizer that keeps them in step, over
// LibTorch's c10d with Gloo and NCCL. It is all that a training loop of your own needs.

// IWYU pragma: begin_exports
#include "ddpstream/ddp/gather.hpp"
#include "ddpstream/ddp/run.hpp"
#include "ddpstream/ddp/stop_signal.hpp"
#include "ddpstream/ddp/synced_optimizer.hpp"
#include "ddpstream/tensor.hpp"
// IWYU pragma: end_exports
