"""Corpora, and Mix, Pack and Bucket. tests/core has their arithmetic."""

import os
import pickle
import shutil
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import ddpstream as ds

ALONE = ds.RankShard(0, 1)
STORED = Path(__file__).with_name("stored")
EOS = 50256


def alone(pipeline, epoch=0):
    return list((pipeline | ALONE).epoch(epoch))


def listed(documents):
    return [document.tolist() for document in alone(documents)]


def corpus(count=300):
    rng = np.random.default_rng(0)
    return [[*rng.integers(1, EOS, size).tolist(), EOS] for size in rng.integers(40, size=count)]


def flat_file(path, documents, dtype=np.uint16, mark=None):
    tokens = np.concatenate(documents).astype(dtype)
    header = np.array([mark, 1, len(tokens), *[0] * 253] if mark else [], np.int32)
    path.write_bytes(header.tobytes() + tokens.tobytes())
    return path


@pytest.mark.parametrize(("name", "top"), [("uint16", 65_535), ("int32", 200_000)])
def test_files_that_megatron_core_wrote(name, top):
    """By its IndexedDatasetBuilder. The second document is two sequences, and the third empty."""
    expected = [[1, 2, top], [4, 5, 6, 7], [], list(range(100, 130))]
    for spelling in ("", ".bin", ".idx", ".*"):
        assert listed(ds.tokens(f"{STORED / name}{spelling}")) == expected


@pytest.mark.parametrize("ending", [".bin", ".idx"])
def test_a_truncated_pair_is_named(tmp_path, ending):
    path = shutil.copytree(STORED, tmp_path / "copy") / f"uint16{ending}"
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ds.Error, match=rf"uint16\{ending}.*truncated"):
            ds.tokens(path).samples()


def test_flat_files_in_several_shards(tmp_path):
    documents = corpus(9000)
    flat_file(tmp_path / "a.bin", documents[:100], mark=20240520)
    flat_file(tmp_path / "b.bin", documents[100:])
    assert listed(ds.tokens(tmp_path / "*.bin", eos=EOS)) == documents
    assert ds.tokens(tmp_path / "*.bin", eos=-1).samples() == 2
    flat_file(tmp_path / "a.bin", documents[:7], mark=20240520)  # Its offsets are stale now.
    assert listed(ds.tokens(tmp_path / "*.bin", eos=EOS)) == documents[:7] + documents[100:]
    wide = flat_file(tmp_path / "wide", documents, np.uint32)
    assert listed(ds.tokens(wide, eos=EOS, token_bytes=4)) == documents


def test_flat_files_that_cannot_be_right(tmp_path):
    def refusal(path, **options):
        with pytest.raises(ds.Error, match=path.name) as error:
            ds.tokens(path, **options).samples()
        return str(error.value)

    bare, llmc = (flat_file(tmp_path / f"{m}.bin", corpus(), mark=m) for m in (None, 20240520))
    assert "give eos" in refusal(bare)
    assert "no token is the eos" in refusal(bare, eos=0)
    assert "4 bytes each" in refusal(flat_file(tmp_path / "w.bin", corpus(), np.uint32), eos=EOS)
    assert "8 bytes each" in refusal(
        flat_file(bare.with_stem("l"), corpus(), int), eos=EOS, token_bytes=4
    )
    assert "is empty" in refusal(flat_file(bare.with_stem("e"), [[]]), eos=EOS)
    assert "no such file" in refusal(tmp_path / "absent")
    for path, lost in ((bare, 1), (llmc, 2)):
        path.write_bytes(path.read_bytes()[:-lost])
        assert "truncated" in refusal(path, eos=EOS)


def test_lines_as_people_save_them(tmp_path):
    path, lines = tmp_path / "a.jsonl", ['{"a": "é\u2028"}', r' {"b": "[\""}']
    for start, end, last in [("", "\n", ""), ("\ufeff", "\r\n", "\r\n\r\n"), ("", "\n \n", "\n")]:
        path.write_bytes((start + end.join(lines) + last).encode())
        assert alone(ds.lines(path)) == lines
    for content, cause in [
        ("\n".join(lines).encode("utf-16"), "UTF-16"),
        (b'{}\n{"a": "\xe9"}', "from byte 3: the line is not UTF-8"),
        (b'{}\n{"a": "int f() {}', "truncated"),
        (b"{}\n" * 30_000 + bytes(9), "truncated"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ds.Error, match=rf"a\.jsonl.*{cause}"):
            alone(ds.lines(path))


@pytest.mark.parametrize("cut", [False, True])
def test_every_source_packs_alike_and_keeps_every_token(tmp_path, cut):
    documents = corpus()
    files = ds.tokens(flat_file(tmp_path / "a.bin", documents), eos=EOS)
    column = ds.tokens(ds.table(pd.DataFrame({"ids": documents})), "ids")
    sources = [files, files, files | ds.Take(999), column, ds.source(documents)]
    sources += [files | ds.Map(torch.tensor)]
    rows = [alone(source | ds.Pack(32, cut=cut)) for source in sources]
    assert len({tuple(row.tokens.tobytes() for row in some) for some in rows}) == 1
    assert Counter(t for row in rows[0] for t in row.tokens.tolist() if t) == Counter(
        np.concatenate(documents).tolist()
    )


def test_a_packed_batch_and_its_weight():
    rows = ds.source([[5, 6, 7], [8, 9], [4]]) | ds.Pack(4, cut=True)
    loader = ds.Loader(rows | ALONE | ds.Batch(1) | ds.ToTensor(), accumulate=2)
    assert [loader.weigh(1.0) for _ in loader] == [2, 0]
    masked = ds.Map(lambda batch: {"labels": batch.tokens.where(batch.tokens > 5, -100)})
    loader = ds.Loader(loader.pipeline | masked, accumulate=2)
    assert [loader.weigh(1.0) for _ in loader] == [1.5, 0.5]
    [batch] = (rows | ALONE | ds.Batch(2) | ds.WorkerShard(2) | ds.ToTensor()).epoch(0)
    assert batch.tokens.dtype == torch.int64 and batch.cu_seqlens.dtype == torch.int32
    assert batch.to("cpu", torch.half).segments.tolist() == [[1, 1, 1, 2], [1, 2, 0, 0]]
    assert batch.labels.tolist() == [[6, 7, -100, -100], [-100] * 4]
    [empty] = (rows | ds.RankShard(2, 3) | ds.Batch(1) | ds.ToArrays()).epoch(0)
    assert (empty.positions.shape, empty.cu_seqlens.tolist()) == ((0, 4), [0])


def test_mix_pack_and_bucket_are_rehearsed_and_audited(tmp_path):
    web = ds.tokens(flat_file(tmp_path / "a.bin", corpus()), eos=EOS)
    packed = web | ds.Pack(64)
    mix = ds.Mix([(packed, 3), (ds.source(corpus(20)) | ds.Pack(64), 1)], samples=80)
    assert [(part.drawn, part.left) for part in ds.summarize(mix)] == [
        (60, packed.samples() - 60),
        (20, 0),
    ]
    for samples in (mix, ds.Mix([web, web]) | ds.Bucket(pool=50), web | ds.Bucket(len)):
        batches = pickle.loads(pickle.dumps(samples)) | ds.RankShard() | ds.Batch(4)
        assert ds.rehearse(batches, 3).exactly_once()
        assert ds.rehearse(batches | ds.ToTensor(), 3).exactly_once()

    batches = list((mix | ALONE | ds.Batch(4) | ds.ToTensor()).epoch(0))

    class TwoWorkers(list):
        num_workers = 2

    assert len(list(ds.audit(TwoWorkers(batches)))) == 20
    with pytest.raises(ds.Error, match="fed the same batches"):
        list(ds.audit(TwoWorkers(batch for batch in batches for _ in range(2))))


def test_the_golden_order_of_mix():
    mix = ds.Mix([(range(5), 1), (range(1000, 1002), 1)], samples=8, seed=42)
    assert alone(mix, 1) == [3, 1001, 1000, 4, 1001, 3, 0, 1000]


def test_a_corpus_is_mixed_within_every_step_and_a_table_by_lanes(tmp_path, windows):
    web = ds.tokens(flat_file(tmp_path / "a.bin", corpus(9000)), eos=EOS) | ds.Map(len)
    samples = alone(ds.Mix([(web, 3), ([-1], 1)], samples=400, lanes=64))
    assert {samples[i : i + 8].count(-1) for i in range(0, 400, 8)} == {2}

    mix = ds.Mix([windows, windows], lanes=4)
    assert ds.rehearse(mix | ds.RankShard() | ds.Batch(8), 3).exactly_once()
    own = (mix | ds.RankShard(0, 4)).epoch(0)
    assert len({window.key for window in own}) < 0.75 * len({w.key for w in alone(windows)})


def test_bucket_refuses_to_drop_by_length():
    with pytest.raises(ds.Error, match="keep the last batch"):
        (ds.source(corpus()) | ds.Bucket() | ALONE | ds.Batch(7, drop_last=True)).epoch(0)


def test_documents_are_padded_within_a_sample():
    pairs = ds.source([[1], [2, 3, 4], [5, 6]]) | ds.Map(lambda d: (ds.Document(d), d[0]))
    batches = pairs | ds.Bucket(lambda pair: len(pair[0])) | ALONE | ds.Batch(3) | ds.ToTensor()
    [(padded, firsts)] = batches.epoch(0)
    assert padded.values.tolist() == [[2, 3, 4], [5, 6, 0], [1, 0, 0]]
    assert (padded.lengths.tolist(), firsts.tolist()) == ([3, 2, 1], [2, 5, 1])


def test_tables_are_mixed_only_if_their_numbers_mean_the_same():
    frame = pd.DataFrame({"t": range(4), "a": 1.0, "b": 2.0, "kind": [*"xxyy"]})

    def windows(*features, length=2, **shape):
        groups = ds.table(frame, features=features) | ds.GroupBy(order_by="t")
        return groups | ds.SlidingWindow(length, **shape)

    def rows(some):
        return ds.table(some, categorical="kind")

    assert ds.Mix([windows("a", "b"), windows("a", "b")]).samples() == 4
    assert ds.Mix([windows("a", "b"), windows("a", "b", stride=2)]).samples() == 3
    for pair in [
        (windows("a", "b"), windows("b", "a")),
        (ds.Mix([rows(frame)]), rows(frame[2:])),
        (windows("a"), windows("a", length=3)),
        (windows("a"), windows("a", horizon=2)),
        (windows("a", min_length=1), windows("a", min_length=1, targets=2)),
    ]:
        with pytest.raises(ds.Error, match=r"source 1 of this Mix has the .* give all the same"):
            ds.Mix(pair).samples()


def test_a_resumed_epoch_keeps_its_length_on_other_ranks(tmp_path):
    np.random.default_rng(0).integers(10, size=600_000, dtype=np.uint16).tofile(tmp_path / "a.bin")
    rows = ds.Mix([ds.tokens(tmp_path / "a.bin", eos=0)]) | ds.Pack(32)
    before, after = (
        ds.Loader(rows | ds.RankShard(0, world) | ds.Batch(global_size=1)) for world in (1, 5)
    )
    assert len(before) != after.pipeline.steps()  # Five ranks would begin with more lanes.
    next(iter(before))
    after.load_state_dict(before.state_dict())
    assert len(after) == len(before) == 1 + sum(1 for _ in after)


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (lambda: ds.source(["text"]) | ds.Pack(4), "Map each to its tokens"),
        (lambda: ds.source([{"ids": [1]}]) | ds.Pack(4), "Map each to its tokens"),
        (lambda: ds.source([[0.5]]) | ds.Pack(4), "whole numbers"),
        (lambda: ds.source([{"ids": [1]}]) | ds.Bucket(), "the length of a dict"),
        (lambda: ds.source(iter([[1]])) | ds.Pack(4), "a stream cannot"),
        (lambda: ds.Mix([ds.source([1]) | ALONE, [2]]), "Batch after it"),
        (lambda: ds.Mix([([1], 0.5), [2]]), "for each"),
        (lambda: ds.Mix([[range(2), 0], [range(2), 0]]), "nothing to draw from"),
        (
            lambda: ds.Mix(
                [ds.source([[1]] * 9) | ds.RandomMap(0, lambda d, _: d) | ds.Pack(2)], samples=3
            ),
            "after the Mix",
        ),
        (lambda: ds.Mix([([1], -1), ([2], 2)]), "at least 0"),
    ],
)
def test_a_mistake_states_its_fix(make, fix):
    with pytest.raises(ds.Error, match=fix):
        alone(make())


def test_a_merged_neox_index_has_a_document_for_each_sequence(tmp_path):
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 2, 1)
    (tmp_path / "a.idx").write_bytes(header + struct.pack("<2i2qq", 2, 1, 0, 4, 0))
    (tmp_path / "a.bin").write_bytes(struct.pack("<3H", 5, 6, 7))
    assert [one.tolist() for one in (ds.tokens(tmp_path / "a") | ds.RankShard()).epoch(0)] == [
        [5, 6],
        [7],
    ]


def test_a_mix_of_many_sources_holds_few_descriptors(tmp_path):
    for i in range(100):
        (tmp_path / f"{i}.bin").write_bytes(b"\7\0\7\0\1\0")
    before = len(os.listdir("/proc/self/fd"))
    mix = ds.Mix([ds.tokens(tmp_path / f"{i}.bin", eos=1) | ds.Pack(8) for i in range(100)])
    assert mix.samples() == 100 and len(os.listdir("/proc/self/fd")) - before < 50


def test_more_files_of_lines_than_can_be_mapped(tmp_path):
    for i in range(66_000):
        (tmp_path / f"{i}.txt").write_text("x\n")
    assert sum(map(len, (ds.lines(tmp_path) | ds.RankShard() | ds.Batch(999)).epoch(0))) == 66_000


def test_a_shuffle_after_a_mix_of_large_packed_sources_is_refused(tmp_path):
    np.ones(200_000, "u2").tofile(tmp_path / "a.bin")
    rows = ds.tokens(tmp_path / "a.bin", eos=1) | ds.Pack(8)
    with pytest.raises(ds.Error, match="remove the Shuffle"):
        (ds.Mix([rows, rows]) | ds.Shuffle(0)).samples()
