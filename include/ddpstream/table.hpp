#pragma once

// The table layer: Parquet and CSV, on a disk or in a store such as S3, as a source for the core's
// stages. It needs Arrow C++.

// IWYU pragma: begin_exports
#include "ddpstream/array.hpp"
#include "ddpstream/table/like.hpp"
#include "ddpstream/table/materialize.hpp"
#include "ddpstream/table/measure.hpp"
#include "ddpstream/table/parquet_rows.hpp"
#include "ddpstream/table/source.hpp"
#include "ddpstream/table/summary.hpp"
#include "ddpstream/table/tokens.hpp"
// IWYU pragma: end_exports
