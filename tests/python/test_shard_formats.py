"""Tar, Parquet and compressed text, as people write them."""

import datetime as dt
import gzip
import subprocess
import tarfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from programs import public_data
from shard_files import all_of, write_shards, write_tar

import ddpstream as ds

LONG = "é" * 70 + "/" + "k" * 90


def members_of(files):
    return [{k: v for k, v in sample.items() if k != "__url__"} for sample in all_of(ds.tar(files))]


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2"])
def test_the_forms_of_tar(tmp_path, form, mode):
    members = [
        ("README", b"?"),
        (f"{LONG}.JPG", b"1"),
        (f"{LONG}.seg.png", b""),
        ("v1.2/._b.jpg", b"?"),
    ]
    members += [("v1.2/b.jpg", bytes(512)), ("__meta__/a.json", b"?")]
    assert members_of(write_tar(tmp_path / "a", members, mode, format=form)) == [
        {"__key__": LONG, "jpg": b"1", "seg.png": b""},
        {"__key__": "v1.2/b", "jpg": bytes(512)},
    ]


@pytest.mark.parametrize("form", ["gnu", "pax", "v7"])
def test_archives_of_gnu_tar_that_were_joined_with_cat(tmp_path, form):
    (tmp_path / "d").mkdir()
    for name in ("1.txt", "1.cls", "2.txt"):
        (tmp_path / "d" / name).write_text(name)
    archive = subprocess.check_output(["tar", "-c", "--sort=name", "-H", form, "d"], cwd=tmp_path)
    (tmp_path / "a.tar").write_bytes(archive * 2)
    expected = [
        {"__key__": "d/1", "cls": b"1.cls", "txt": b"1.txt"},
        {"__key__": "d/2", "txt": b"2.txt"},
    ]
    assert members_of(tmp_path / "a.tar") == expected * 2


def link(name):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.LNKTYPE, "a.jpg"
    return member


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jpg", "b.jpg", "a.cls", "b.cls"], "sample a are not next to each other"),
        (["a.jpg", "a.JPG"], "a.JPG twice"),
        (["a.jpg", link("b.jpg")], "b.jpg is a link"),
        (["a", "b"], "no member has an extension"),
    ],
)
def test_an_archive_that_would_lose_data_is_refused(tmp_path, names, message):
    with pytest.raises(ds.Error, match=message):
        members_of(write_tar(tmp_path / "a.tar", [(name, b"") for name in names]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:1024], "no end marker"),
        (lambda data: b"", "no end marker"),
        (lambda data: data[:1030] + b"!" + data[1031:], "before byte 1536 is damaged"),
        (lambda data: b"<html>" * 200, "not a tar archive"),
        (lambda data: b"version 1\noid sha256:0\n", "not a tar archive"),
        (lambda data: data[:1024] + bytes(40 * 512 - 1024), "zeros end at byte 20480"),
        (lambda data: data[:1024] + bytes(3072) + data[1024:], "zeros end at byte 4096"),
        (lambda data: b"\xfd7zXZ\0" + data, "xz cannot be read"),
    ],
)
def test_a_damaged_archive_is_refused(tmp_path, damage, message):
    path = write_tar(tmp_path / "a.tar", [("a.cls", b"1"), ("b.cls", b"2")])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ds.Error, match=message):
        members_of(path)


@pytest.mark.parametrize("blocking", [1, 20, 64, 2048])
def test_padding_is_no_damage(tmp_path, blocking):
    (tmp_path / "a.cls").write_text("1")
    subprocess.run(["tar", f"-b{blocking}", "-cf", "a.tar", "a.cls"], cwd=tmp_path, check=True)
    assert [sample["cls"] for sample in members_of(tmp_path / "a.tar")] == [b"1"]


@pytest.mark.parametrize("ending", ["gz", "zst", "bz2", "lz4"])
def test_a_compressed_file_with_no_bytes_is_truncated(tmp_path, ending):
    (tmp_path / f"a.jsonl.{ending}").touch()
    with pytest.raises(ds.Error, match="truncated"):
        ds.lines(tmp_path).samples()


def test_braces_in_parquet_paths(tmp_path):
    write_shards(tmp_path, "parquet", [1, 2, 4])
    assert ds.parquet(tmp_path / "{0001..0002}.parquet", columns=["n"]).samples() == 6
    assert ds.parquet(tmp_path / "000{0,2}.parquet", features=["n"]).samples() == 5


def test_brace_patterns(tmp_path):
    for name in ("a-08", "a-09", "a-10", "b-08", "b-09", "b-10", "{c}"):
        write_tar(tmp_path / f"{name}.tar", [(f"{name}.x", b"")])
    keys = [
        s["__key__"] for s in members_of([tmp_path / "{b,a}-{09..10}.tar", tmp_path / "{c}.tar"])
    ]
    assert keys == ["b-09", "b-10", "a-09", "a-10", "{c}"]
    with pytest.raises(ds.Error, match=r"a-11\.tar: there is no such file"):
        members_of(tmp_path / "a-{08..11}.tar")
    with pytest.raises(ds.Error, match="more than 4194304 files"):
        members_of("{0..9999}{0..9999}")


@pytest.mark.parametrize("ending", ["gz", "zst", "bz2", "lz4"])
@pytest.mark.parametrize("text", ["one\n\ntwo é\n", "\ufeffone\r\n \r\ntwo é", "one\rtwo é\r"])
def test_compressed_lines_are_those_of_the_plain_file(tmp_path, ending, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    with pa.output_stream(str(tmp_path / f"b.txt.{ending}")) as out:
        out.write(text.encode())
    assert all_of(ds.lines(tmp_path)) == ["one", "two é"] * 2


def test_gzip_with_several_members_and_a_line_that_is_not_utf8(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(b"one\n") + gzip.compress(b"two\n\xff\n"))
    assert all_of(ds.lines(tmp_path) | ds.Take(2)) == ["one", "two"]
    with pytest.raises(ds.Error, match=r"sample 2 of \S+/a: the line is not UTF-8"):
        all_of(ds.lines(tmp_path))


MOMENT = dt.datetime(2024, 3, 1, 9, 30, 0, 7)
COLUMNS = {
    "chat": pa.array([[{"role": "user", "content": "2+2?"}, None], []]),
    "image": pa.array([{"bytes": b"\x89PNG\xff\0", "path": None}, None]),
    "hash": pa.array([2**63 + 5, 0], pa.uint64()),
    "small": pa.array([-1, None], pa.int8()),
    "flag": pa.array([True, False]),
    "half": pa.array([np.float16([1.5, 2])] * 2, pa.list_(pa.float16(), 2)),
    "large": pa.array([["é"], None], pa.large_list(pa.large_string())),
    "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int32())),
    "coded": pa.array(["a", None]).dictionary_encode(),
    "fixed": pa.array([b"ab", b"cd"], pa.binary(2)),
    "money": pa.array([Decimal("-1.50"), None]),
    "day": pa.array([MOMENT.date(), None]),
    "clock": pa.array([MOMENT.time(), None]),
    "naive": pa.array([MOMENT, None], pa.timestamp("ns")),
    "zoned": pa.array([MOMENT, None], pa.timestamp("us", "Asia/Tokyo")),
    "span": pa.array([dt.timedelta(seconds=-90), None], pa.duration("s")),
    "nothing": pa.nulls(2),
}


def test_columns_come_as_pyarrow_gives_them(tmp_path):
    pq.write_table(pa.table(COLUMNS), tmp_path / "a.parquet", row_group_size=1)
    rows = all_of(ds.parquet(tmp_path, columns=list(COLUMNS)[::-1]))
    assert rows == pa.table(COLUMNS).to_pylist()
    assert list(rows[0]) == list(COLUMNS)[::-1]
    assert rows[0]["zoned"].utcoffset() == dt.timedelta(hours=9)
    with pytest.raises(ds.Error, match=r'no column "text"; the columns are chat, image'):
        all_of(ds.parquet(tmp_path, columns=["text"]))


def test_the_files_of_parquet_testing():
    paths = sorted(public_data("parquet-testing").rglob("*.parquet"))
    for path in paths:
        table = pq.read_table(path, coerce_int96_timestamp_unit="us")
        rows = all_of(ds.parquet(path, columns=table.column_names) | ds.Take(200))
        if path.stem == "int96_from_spark":  # It has a year that Python's datetime lacks.
            times = np.array([row["a"] for row in rows], "datetime64[us]")
            np.testing.assert_equal(times, table["a"].to_numpy())
        elif path.stem == "nested_structs.rust":  # So has this, within a struct.
            assert rows[0]["roll_num"] == table["roll_num"][0].as_py()
        else:
            np.testing.assert_equal([*map(dict, rows)], table[:200].to_pylist(), str(path))
    assert len(paths) == 56


def test_a_batch_of_rows_has_arrays_for_numbers_and_lists_for_the_rest(tmp_path):
    pq.write_table(pa.table(COLUMNS | {"ids": [[1], [2, 3]]}), tmp_path / "a.parquet")
    rows = ds.parquet(tmp_path, columns=["chat", "flag", "half", "small", "hash", "ids"])
    [batch] = (rows | ds.Replicated() | ds.Batch(2) | ds.ToTensor()).epoch(0)
    assert batch["half"].shape == (2, 2) and batch["flag"].tolist() == [True, False]
    assert batch["chat"] == COLUMNS["chat"].to_pylist() and batch["ids"] == [[1], [2, 3]]
    assert batch["small"] == [-1, None] and batch["hash"] == [2**63 + 5, 0]


def test_filters_and_splits_choose_the_rows_that_they_do_in_a_table(tmp_path):
    n = np.arange(300)
    table = pa.table(
        {
            "n": n,
            "user": n % 17,
            "lang": np.where(n % 3, "en", "de"),
            "chat": [[{"n": i}] for i in n],
        }
    )
    write_deltalake(tmp_path, table, partition_by=["lang"])
    where = "lang = 'en' and n >= 20"
    stored = ds.parquet(tmp_path, columns=["chat", "lang"], where=where)
    numeric = ds.parquet(tmp_path, features=["n"], columns=["n"], where=where)
    assert stored.samples() == ((n % 3 > 0) & (n >= 20)).sum()
    for split in ds.SplitByKey(0.3), ds.SplitByKey(0.3, "user"), ds.SplitByTime(99, "n"):
        for side in split.train(), split.valid():
            expected = [{"chat": [{"n": row["n"]}], "lang": "en"} for row in all_of(numeric | side)]
            assert all_of(stored | side) == expected != []


def test_stored_columns_can_still_be_grouped_or_be_tokens(tmp_path):
    pq.write_table(pa.table({"k": [1, 1, 2], "x": [1.0, 2, 3]}), tmp_path / "a.parquet")
    assert (ds.parquet(tmp_path, columns=["k"]) | ds.GroupBy("k")).samples() == 2
    pq.write_table(pa.table({"ids": [[1], [2, 3]]}), tmp_path / "a.parquet")
    documents = all_of(ds.tokens(ds.parquet(tmp_path, columns=["ids"]), "ids"))
    assert [document.tolist() for document in documents] == [[1], [2, 3]]


def test_float16_lists_are_features(tmp_path):
    pq.write_table(pa.table({"e": COLUMNS["half"]}), tmp_path / "a.parquet")
    [batch] = (ds.parquet(tmp_path) | ds.Replicated() | ds.Batch(2) | ds.ToArrays()).epoch(0)
    assert batch["e"].values.tolist() == [[1.5, 2]] * 2


def test_tokens_are_known_by_their_content(tmp_path):
    np.uint16([11, 12, 9, 13, 9]).tofile(tmp_path / "a.npy")
    assert [d.tolist() for d in all_of(ds.tokens(tmp_path / "a.npy", eos=9))] == [
        [11, 12, 9],
        [13, 9],
    ]
    for data in (gzip.compress(b"ab"), b'{"text": "a b"}\n', b"PK\3\4ab", b"PAR1..PAR1"):
        (tmp_path / "b.bin").write_bytes(data)
        with pytest.raises(ds.Error, match="not raw tokens"):
            ds.tokens(tmp_path / "b.bin", eos=9).samples()
