"""Samples that fail, and where samples came from."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from contract import check_contract
from programs import torchrun
from shard_files import KINDS, all_of, numbers_in, write_shards

import ddpstream as ds


def decode(n):
    if n % 7 == 3:
        raise OSError(f"{n} is truncated")
    return n


def alone(samples, *stages):
    for stage in (ds.RankShard(0, 1), *stages, ds.Batch(8)):
        samples |= stage
    return samples


def test_the_contract():
    good = ds.source(range(40)) | ds.Map(decode, skip=OSError, max_skipped=20)
    expected = [n for n in range(40) if n % 7 != 3]
    assert check_contract(good | ds.Shuffle(0)) == expected
    assert check_contract(ds.Mix({"a": good, "b": good})) == sorted(2 * expected)


def test_weights_counts_and_gathering_on_real_ranks():
    torchrun(3, Path(__file__).with_name("sampling_on_ranks.py")).finish()


@pytest.mark.parametrize("workers", [None, "fork", "spawn"])
@pytest.mark.parametrize("stream", [False, True])
def test_the_limit_is_for_a_whole_rank(workers, stream):
    def loader(most):
        stages = [ds.WorkerShard(2, start_method=workers)] * bool(workers) + [
            ds.Filter(bool)
        ] * stream
        return ds.Loader(
            alone(ds.source(range(1, 71)), *stages, ds.Map(decode, skip=OSError, max_skipped=most))
        )

    enough = loader(10)
    assert (sum(map(len, enough)), enough.report().skipped) == (60, 10)
    with pytest.raises(ds.Error, match=r"10 samples have failed.*max_skipped is 9.*is truncated"):
        list(loader(9))


@pytest.mark.parametrize("size", [6, 150, 100_000])
def test_the_default_stops_a_job_in_which_most_samples_fail(size):
    for source in (ds.source(range(size)), ds.from_factory(lambda: range(size))):
        with pytest.raises(ds.Error, match="have failed"):
            list(
                alone(source, ds.Map(lambda n: 1 // (n % 3 == 0), skip=ZeroDivisionError)).epoch(0)
            )


def test_other_exceptions_are_not_skipped():
    with pytest.raises(OSError, match="3 is truncated"):
        list(alone(ds.source(range(9)), ds.Map(decode, skip=ValueError)).epoch(0))
    with pytest.raises(ds.Error, match="no type of exception"):
        ds.Map(decode, skip=True)


def test_what_would_part_the_ranks_is_refused():
    good = ds.source(range(9)) | ds.Map(decode, skip=OSError)
    for stage in (ds.Pack(4), ds.Bucket()):
        with pytest.raises(ds.Error, match="Add Materialize"):
            good | stage
    with pytest.raises(ds.Error, match="ahead of the Map that skips"):
        good | ds.Filter(bool) | ds.RankShard()
    with pytest.raises(ds.Error, match="Add Batch"):
        (good | ds.RankShard()).epoch(0)


@pytest.mark.parametrize(
    "stages",
    [
        [ds.Map(int)],
        [ds.RandomMap(0, lambda line, _: int(line))],
        [ds.Filter(int)],
        [ds.FlatMap(lambda line: [line] * 2), ds.Map(int)],
        [ds.WorkerShard(2), ds.Map(int)],
    ],
)
def test_an_exception_names_its_sample(tmp_path, stages):
    (tmp_path / "a.txt").write_text("1\n2\n")
    (tmp_path / "b.txt").write_text("3\n4\nfive\n6\n")
    with pytest.raises(ValueError, match=r"given sample 2 of \S+/b\.txt"):
        list(alone(ds.lines(tmp_path / "*.txt") | ds.Shuffle(0), *stages).epoch(0))


@pytest.mark.parametrize("kind", KINDS)
def test_origins_of_shards_in_a_mix(tmp_path, kind):
    numbers = numbers_in(write_shards(tmp_path, kind, [10, 0, 10, 10]), kind)
    batches = (
        ds.Mix({"files": numbers, "range": range(100, 120)}) | ds.RankShard(1, 3) | ds.Batch(4)
    )
    first = {"0000": 0, "0002": 10, "0003": 20, "": 100}
    for step, batch in enumerate(batches.epoch(2)):
        origins = [one for [one] in batches.origins(2, step)]
        assert [first[Path(one.file).name[:4]] + one.index for one in origins] == batch
        assert [one.source for one in origins] == ["files" if n < 100 else "range" for n in batch]
    with pytest.raises(ds.Error, match="there is no step 9"):
        batches.origins(2, 9)


def test_origins_of_chosen_rows_and_of_packed_ones(tmp_path):
    for name, first in ("a", 0), ("b", 10):
        pq.write_table(pa.table({"n": range(first, first + 10)}), tmp_path / f"{name}.parquet")
    rows = alone(ds.parquet(tmp_path, columns=["n"], where="n > 7 and n < 12"))
    assert [(Path(o.file).stem, o.index) for [o] in rows.origins(0, 0)] == [
        ("a", 8),
        ("a", 9),
        ("b", 0),
        ("b", 1),
    ]
    packed = ds.source([[n] * (n % 5 + 1) for n in range(1, 30)]) | ds.Pack(6) | ds.Shuffle(0)
    for row, origins in zip(all_of(packed), alone(packed).origins(0, 0), strict=False):
        assert [one.index + 1 for one in origins] == list(dict.fromkeys(row.tokens[row.tokens > 0]))


def test_origins_read_no_sample():
    batches = alone(ds.source(range(20)) | ds.Map(lambda _: 1 // 0), ds.WorkerShard(2))
    assert batches.origins(batches.position_of(0, 1), 0)[0] == [ds.Origin("", "", 8)]
