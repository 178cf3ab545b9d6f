#pragma once

// The core layer: pipelines over any range. It needs the standard library alone.

// IWYU pragma: begin_exports
#include "ddpstream/core/any_sequence.hpp"
#include "ddpstream/core/from_shards.hpp"
#include "ddpstream/core/launch.hpp"
#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/rehearse.hpp"
#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/batch.hpp"
#include "ddpstream/core/stages/bucket.hpp"
#include "ddpstream/core/stages/filter.hpp"
#include "ddpstream/core/stages/flat_map.hpp"
#include "ddpstream/core/stages/group_by.hpp"
#include "ddpstream/core/stages/map.hpp"
#include "ddpstream/core/stages/mix.hpp"
#include "ddpstream/core/stages/pack.hpp"
#include "ddpstream/core/stages/rank_shard.hpp"
#include "ddpstream/core/stages/scale.hpp"
#include "ddpstream/core/stages/shuffle.hpp"
#include "ddpstream/core/stages/shuffle_buffer.hpp"
#include "ddpstream/core/stages/sliding_window.hpp"
#include "ddpstream/core/stages/split.hpp"
#include "ddpstream/core/stages/take.hpp"
#include "ddpstream/core/stages/worker_shard.hpp"
// IWYU pragma: end_exports
