// The bodies of the table layer, for programs that define DDPSTREAM_COMPILED.
#include "ddpstream/table/detail/batch/impl/block.hpp"
#include "ddpstream/table/detail/batch/impl/consistency.hpp"
#include "ddpstream/table/detail/batch/impl/table_view.hpp"
#include "ddpstream/table/detail/store/impl/row_store.hpp"
#include "ddpstream/table/impl/materialize.hpp"
#include "ddpstream/table/impl/parquet_rows.hpp"
#include "ddpstream/table/impl/source.hpp"
#include "ddpstream/table/impl/summary.hpp"
