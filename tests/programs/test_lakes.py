"""Which files are a table's: Delta's live ones, lists and patterns, and not what lies beside."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, TableFeatures, write_deltalake
from programs import run
from tables import KEYED, PAIRS, SERIES_WINDOWS, dump, findings_of, pairs, refusal, series

ROWS = [*KEYED, "--label", "y", "--features", "x", "--window", 1, "--horizon", 0]


def rows(first, count=60):
    t = np.arange(first, first + count)
    keys = np.array(["a b", "ü/%20:", "c=d"])[t % 3]
    return pd.DataFrame({"k": keys, "t": t, "x": t * 0.5, "y": t % 2})


def read(data, *flags, **options):
    frame, job = dump(data, *ROWS, *flags, **options)
    assert job.warnings == []
    return sorted(zip(frame.key, frame.time, frame.x0, strict=True))


def live(table, where="t == t"):
    frame = DeltaTable(table).to_pyarrow_dataset().to_table().to_pandas().query(where)
    return sorted(zip(frame.k, frame.t, frame.x, strict=True))


def commit(table, *actions):
    version = DeltaTable(table).version() + 1
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


@pytest.mark.parametrize("partitions", [None, ["k"]])
def test_a_delta_table_has_the_rows_that_deltalake_gives(tmp_path, partitions):
    def write(first, mode):
        write_deltalake(tmp_path, rows(first), mode=mode, partition_by=partitions)

    def drop_the_commits_before_the_checkpoint():
        for path in sorted(tmp_path.glob("_delta_log/*.json"))[:-1]:
            path.unlink()

    steps = [
        lambda: write(0, "error"),
        lambda: write(60, "append"),
        lambda: write(30, "overwrite"),
        lambda: write(200, "append"),
        lambda: DeltaTable(tmp_path).delete("t < 50"),
        lambda: DeltaTable(tmp_path).update({"x": "x + 1"}, predicate="t > 230"),
        lambda: DeltaTable(tmp_path).optimize.compact(),
        lambda: DeltaTable(tmp_path).create_checkpoint(),
        drop_the_commits_before_the_checkpoint,
        lambda: write(300, "append"),
        lambda: DeltaTable(tmp_path).delete("t = 60"),
        lambda: DeltaTable(tmp_path).vacuum(0, dry_run=False, enforce_retention_duration=False),
    ]
    for number, step in enumerate(steps):
        step()
        assert read(tmp_path) == live(tmp_path), number
    assert read(tmp_path, "--where", "k = 'ü/%20:'") == live(tmp_path, "k == 'ü/%20:'")


@pytest.fixture
def overwritten(tmp_path):
    table = tmp_path / "lake/table"
    for first in (0, 30):
        write_deltalake(table, rows(first), mode="overwrite", partition_by=["y"])
    return table


def test_the_log_counts_from_above_from_within_and_through_a_pattern(overwritten):
    assert read(overwritten.parent) == live(overwritten)
    assert read(overwritten / "y=1") == live(overwritten, "y == 1")
    assert read(overwritten / "*/*.parquet") == live(overwritten)
    assert read(overwritten / "y=0/*.parquet") == live(overwritten, "y == 0")


def test_files_that_a_shell_has_named_are_held_against_the_log(overwritten):
    first, second = DeltaTable(overwritten).file_uris()
    assert read(first, "--data", second) == live(overwritten)
    finding = refusal(*overwritten.glob("*/*.parquet"), *ROWS, "--repeats", "keep")
    assert "2 files are no longer in this Delta table" in finding


def test_the_last_of_repeated_rows_is_that_of_the_last_append(tmp_path):
    for x in range(8):
        write_deltalake(tmp_path, rows(0, 1).assign(x=x), mode="append")
        if x == 4:
            DeltaTable(tmp_path).create_checkpoint()
    assert [read(tmp_path, "--repeats", end)[0][2] for end in ("first", "last")] == [0, 7]


def test_a_delta_table_on_s3(s3, overwritten):
    DeltaTable(overwritten).create_checkpoint()
    write_deltalake(overwritten, rows(100), mode="append")
    uri = s3.upload(overwritten, "delta")
    assert read(uri, env=s3.env) == live(overwritten)
    assert read(f"{uri}/y=1", env=s3.env) == live(overwritten, "y == 1")
    assert read(f"{uri}/y=0/*.parquet", env=s3.env) == live(overwritten, "y == 0")


def test_partition_values_come_from_the_log_whatever_the_folder(tmp_path):
    write_deltalake(tmp_path, rows(0, 3), partition_by=["k"])
    (tmp_path / "Zq").mkdir()
    rows(9, 1).drop(columns="k").to_parquet(tmp_path / "Zq/a.parquet")
    commit(tmp_path, {"add": {"path": "Zq/a.parquet", "partitionValues": {"k": "2024-01-01"}}})
    assert ("2024-01-01", 9, 4.5) in read(tmp_path)


def test_a_checkpoint_in_parts_counts_only_when_it_is_whole(overwritten):
    expected = live(overwritten)
    DeltaTable(overwritten).create_checkpoint()
    [whole] = overwritten.glob("_delta_log/*.checkpoint.parquet")
    table = pq.read_table(whole)
    whole.unlink()
    for part, some in [(1, table[:2]), (2, table[2:])]:
        pq.write_table(some, whole.with_name(f"{1:020}.checkpoint.{part:010}.{2:010}.parquet"))
        assert read(overwritten) == expected
        if part == 2:
            for path in overwritten.glob("_delta_log/*.json"):
                path.unlink()
            assert read(overwritten) == expected


def test_deletion_vectors_are_refused_only_where_a_file_has_one(overwritten):
    table = DeltaTable(overwritten)
    expected, name = live(overwritten), table.file_uris()[0].removeprefix(f"{overwritten}/")
    table.alter.add_feature(TableFeatures.DeletionVectors, allow_protocol_versions_increase=True)
    assert read(overwritten) == expected
    vector = {"storageType": "u", "pathOrInlineDv": "ab", "sizeInBytes": 40, "cardinality": 1}
    add = {"path": name, "partitionValues": {"y": "0"}, "deletionVector": vector}
    commit(overwritten, {"add": add}, {"remove": {"path": name}})
    assert "uses deletion vectors" in refusal(overwritten, *ROWS)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"protocol": {"minReaderVersion": 3, "readerFeatures": ["v2Checkpoint"]}}, "v2Checkpoint"),
        ({"protocol": {"minReaderVersion": 4}}, "version 4"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "column mapping"),
        ({"add": {"path": "s3://bucket/other/a.parquet"}}, "shallow clone"),
        ({"add": {"path": "gone.parquet"}}, "gone.parquet: No such file"),
        ({"add": {"path": 7}}, "00002.json"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(overwritten, action, message):
    commit(overwritten, action)
    assert message in refusal(overwritten, *ROWS)


def test_a_table_whose_rows_are_all_deleted(overwritten):
    DeltaTable(overwritten).delete()
    assert "the Delta table has no live file" in refusal(overwritten, *ROWS)


def test_a_log_with_a_hole(overwritten):
    (overwritten / f"_delta_log/{0:020}.json").unlink()
    assert "neither commit 0 nor a checkpoint" in refusal(overwritten, *ROWS)


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).write_text(content)
        else:
            content.to_parquet(folder / name)


def test_iceberg_is_refused_and_its_files_can_be_named(s3, tmp_path):
    files = {"data/d=1/old.parquet": series(k="gone"), "data/d=1/new.parquet": series()}
    put(tmp_path, files | {"metadata/00001-a.metadata.json": "{}", "metadata/snap-1.avro": "Obj"})
    for root in (str(tmp_path), s3.upload(tmp_path, "iceberg")):
        for place in ("data", "data/d=1", "**/*.parquet"):
            [finding] = findings_of(f"{root}/{place}", *KEYED, env=s3.env)
            assert "2 files belong to an Iceberg table" in finding
        assert "belongs to an Iceberg table" in refusal(root, *KEYED, *PAIRS, env=s3.env)
        assert pairs(f"{root}/data/d=1/new.parquet", *KEYED, env=s3.env) == SERIES_WINDOWS


@pytest.mark.parametrize("place", ["", "2024/03"])
def test_hudi_is_refused(tmp_path, place):
    marks = {".hoodie/hoodie.properties": "", "2024/03/.hoodie_partition_metadata": ""}
    put(tmp_path, marks | {"2024/03/a.parquet": series()})
    [finding] = findings_of(tmp_path / place, *KEYED)
    assert "a Hudi table" in finding


def test_lists_and_patterns(s3, tmp_path):
    names = ["a.parquet", "m=1/b.parquet", "m=1/deep/c.parquet", "m=2/d.parquet", "e[1].parquet"]
    put(tmp_path, {name: series(k=name.split("/")[-1][0]) for name in names})
    for root in (str(tmp_path), s3.upload(tmp_path, "patterns")):

        def keys(first, *more, root=root):
            more = [f"{root}/{name}" for name in more]
            frame, _ = dump(f"{root}/{first}", *more, *KEYED, *PAIRS, env=s3.env)
            return "".join(frame.key[::2])

        assert keys("*.parquet") == "ae"
        assert keys("**/[a-c].parquet") == "abc"
        assert keys("m=*") == "bcd"
        assert keys("e[1].parquet") == "e"
        assert keys("m=2", "a.parquet", "m=2/d.parquet") == "ad"
        assert "no data file matches" in refusal(f"{root}/*.csv", *KEYED, *PAIRS, env=s3.env)


def test_what_lies_beside_the_data(tmp_path):
    beside = ["README", "readme.txt", "LICENSE", "docs/notes.md", "dataset_info.json", "plot.png"]
    put(tmp_path, {"_day=1/a.parquet": series(), "_temporary/b.parquet": series()})
    put(tmp_path, dict.fromkeys(beside, "Sales\n"))
    assert pairs(tmp_path, *KEYED, "--where", "_day = 1") == SERIES_WINDOWS
    put(tmp_path, {"more.jsonl": "{}"})
    assert "more.jsonl: not a Parquet file" in refusal(tmp_path, *KEYED, *PAIRS)


def test_a_note_that_may_be_data(tmp_path):
    for name in ("notice", "speeding", "README"):
        series(k=name).to_csv(tmp_path / f"{name}.txt", index=False)
    [finding] = findings_of(tmp_path, *KEYED)
    assert f"1 file is taken for a note and not read, such as {tmp_path}/notice.txt" in finding


def test_a_run_or_a_cache_within_the_data_is_named(tmp_path):
    series().to_csv(tmp_path / "a.csv", index=False)
    flags = [*KEYED, *PAIRS, "--task", "regression", "--out", tmp_path / "run", "--resume"]
    run("ddpstream-train", "--data", tmp_path, *flags)
    [error] = run("ddpstream-train", "--data", tmp_path, *flags, status=1).errors
    assert "output folder lies within the data" in error
    shutil.rmtree(tmp_path / "run")

    flags = [*KEYED, "--memory", "2K", "--cache", tmp_path / "cache"]
    assert pairs(tmp_path, *flags) == SERIES_WINDOWS
    assert "the cache, which lies within the data" in refusal(tmp_path, *flags, *PAIRS)
