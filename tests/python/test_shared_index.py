"""The index of a prepared table is mapped, so that a rank holds none of it privately."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import python

import ddpstream as ds

GROUPS = 1_000_000
RANK = """
import re, sys
import ddpstream as ds

def private():
    return 1024 * int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])

before = private()
table = ds.parquet(sys.argv[1], labels="y", every=1, block_rows=20_000, prepared=sys.argv[2])
windows = table | ds.GroupBy("k", order_by="t") | ds.SlidingWindow(1)
train = windows | ds.SplitByKey(0.1).train() | ds.Scale("key") | ds.Shuffle(0)
epoch = iter(ds.Loader(train | ds.RankShard(5, 64) | ds.Batch(64) | ds.ToArrays()))
batch = next(epoch)
print([private() - before, batch.keys, batch.center[:, 0].tolist()])
"""


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A key's labels have the key as their mean."""
    key, time = np.divmod(np.arange(2 * GROUPS), 2)
    path = tmp_path_factory.mktemp("groups") / "table.parquet"
    columns = {"k": key, "t": time, "x": time * 1.0, "y": key + time - 0.5}
    pq.write_table(pa.table(columns), path, row_group_size=100_000)
    return path


def test_a_rank_holds_a_few_bytes_for_each_group(table, tmp_path):
    first, later = (json.loads(python("-c", RANK, table, tmp_path).out) for _ in range(2))
    private, keys, centers = later
    assert private < 10 * GROUPS
    assert keys == centers and later[1:] == first[1:]


def test_a_vocabulary_lists_its_scales_after_its_table_has_gone(table, tmp_path):
    def vocabulary(**options):
        groups = ds.parquet(table, labels="y", where="k < 100000", **options) | ds.GroupBy(
            "k", order_by="t"
        )
        return ds.columns_of(groups | ds.SlidingWindow(1) | ds.Scale("key")).vocabulary

    text = vocabulary(prepared=tmp_path).to_string()
    assert text == vocabulary().to_string() == ds.Vocabulary.parse(text).to_string()
    assert text.count("\nkey ") == 100_000
