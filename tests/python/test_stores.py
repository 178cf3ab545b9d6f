"""Shards and tables on a real S3 server, and through fsspec."""

import json
import os
import sys
from pathlib import Path

import datasets
import fsspec
import numpy as np
import pandas as pd
import pytest
import webdataset
from PIL import Image
from programs import Job, free_port
from s3 import Proxy
from shard_files import WebServer, all_of, numbers_in, write_shards

import ddpstream as ds


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """What the two libraries write, and the samples that they read back."""
    folder = tmp_path_factory.mktemp("published")
    images = [Image.new("RGB", (9, 9), (n, 0, 0)) for n in range(60)]
    for ending in ("tar", "tar.gz"):
        with webdataset.ShardWriter(f"{folder}/%03d.{ending}", maxcount=25, verbose=0) as writer:
            for n, image in enumerate(images):
                writer.write({"__key__": f"a.b/{n}", "png": image, "cls": n, "meta.json": {"n": n}})
    samples = webdataset.WebDataset(f"{folder}/{{000..002}}.tar", shardshuffle=False)
    chats = [[{"role": "user", "content": f"é{n}"}] * (n % 3 + 1) for n in range(60)]
    data = datasets.Dataset.from_dict({"messages": chats, "image": images, "n": range(60)})
    for shard in range(3):
        part = data.shard(3, shard)
        part.to_parquet(folder / f"{shard}.parquet", batch_size=7)
        part.remove_columns("image").to_json(folder / f"{shard}.jsonl.gz", compression="gzip")

    def streamed(reader, pattern):
        return reader(
            str(folder / pattern), streaming=True, cache_dir=tmp_path_factory.mktemp("hf")
        )

    rows = streamed(datasets.Dataset.from_parquet, "*.parquet").decode(False)
    lines = streamed(datasets.Dataset.from_json, "*.jsonl.gz")
    return folder, [without_place(one) for one in samples], list(rows), list(lines)


def without_place(sample):
    return {
        name: value for name, value in sample.items() if name not in ("__url__", "__local_path__")
    }


@pytest.fixture
def on_s3(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return s3


@pytest.mark.parametrize("store", ["disk", "s3", "http"])
def test_the_samples_are_those_of_the_libraries_that_wrote_them(published, on_s3, store):
    folder, samples, rows, lines = published
    assert len(samples) == len(rows) == len(lines) == 60
    with WebServer(folder) as web:
        place = (
            on_s3.upload(folder, "published")
            if store == "s3"
            else web.url
            if store == "http"
            else folder
        )
        for pattern in ("{000..002}.tar", "*.tar.gz"):
            assert all_of(ds.tar(f"{place}/{pattern}") | ds.Map(without_place)) == samples
        assert all_of(ds.parquet(f"{place}/*.parquet", columns=["messages", "image", "n"])) == rows
        assert all_of(ds.lines(f"{place}/*.jsonl.gz") | ds.Map(json.loads)) == lines


RANK = """
import sys, ddpstream as ds
from shard_files import numbers_in
numbers_in(*sys.argv[1:3]).samples()
for rank in map(int, sys.argv[3:]):
    own = numbers_in(*sys.argv[1:3]) | ds.Shuffle(0) | ds.RankShard(rank, 8) | ds.WorkerShard(4)
    for batch in (own | ds.Batch(8)).epoch(0):
        print(*batch)
"""


@pytest.mark.parametrize(
    ("kind", "shards"), [("tar", 9), ("jsonl", 9), ("parquet", 9), ("jsonl.gz", 300)]
)
def test_eight_ranks_with_four_workers_fetch_the_data_about_once(s3, tmp_path, kind, shards):
    random = np.random.default_rng(0)
    write_shards(tmp_path, kind, [2700 // shards] * shards, lambda _: random.bytes(4000).hex(), 9)
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    command = sys.executable, "-c", RANK, s3.upload(tmp_path, f"once-{kind}"), kind
    with Proxy(s3) as proxy:
        options = {"env": proxy.env, "cwd": Path(__file__).parent}
        Job(*command, **options).finish()
        counting, proxy.bytes = proxy.bytes, 0
        jobs = [Job(*command, *range(first, 8, 2), **options) for first in (0, 1)]
        seen = [int(n) for job in jobs for n in job.finish().out.split()]
    assert sorted(seen) == list(range(2700))
    assert counting <= 1.2 * size and 0.95 * size <= proxy.bytes <= 1.2 * size


@pytest.mark.parametrize("kind", ["tar", "jsonl", "jsonl.gz", "parquet"])
def test_an_object_that_is_replaced_with_one_of_its_size_is_noticed(on_s3, tmp_path, kind):
    def upload(letter):
        return on_s3.upload(write_shards(tmp_path, kind, [9], lambda _: letter * 9), f"new-{kind}")

    numbers = numbers_in(upload("a"), kind)
    assert numbers.samples() == 9
    with_new = upload("b")
    with pytest.raises(ds.Error, match=rf"0000\.{kind}.*changed"):
        all_of(numbers)
    assert all_of(numbers_in(with_new, kind)) == list(range(9))


@pytest.mark.parametrize("store", ["s3://bucket", "memory://"])
def test_counts_that_are_prepared_serve_another_node(on_s3, tmp_path, store):
    paths = sorted(write_shards(tmp_path / "data", "json", [3, 4]).iterdir())
    loads = []

    def load(path):
        loads.append(path)
        return json.loads(path.read_text())

    for node in "ab":
        options = {"cache": tmp_path / node, "prepared": f"{store}/counts"}
        assert ds.from_shards(paths, load, **options).samples() == 7
    assert sorted(loads) == paths


@pytest.mark.parametrize("memory", ["1G", "2M"])
@pytest.mark.parametrize("after", [[], [ds.Map(lambda window: window)]])
def test_a_table_through_fsspec(churn, memory, after):
    def labels(place):
        drop = ["id", "userid", "next_date_trans"]
        table = ds.parquet(place, label="cqr", drop=drop, block_rows=300, memory=memory)
        samples = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)
        for stage in (ds.Shuffle(0), *after, ds.RankShard(0, 9), ds.WorkerShard(2), ds.Batch(256)):
            samples |= stage
        batches = samples | ds.ToArrays()
        next(batches.epoch(1))
        return np.concatenate([batch.x for batch in batches.epoch(0)])

    folder = churn(rows=40_000)
    with WebServer(folder.parent) as web:
        np.testing.assert_array_equal(labels(f"{web.url}/{folder.name}"), labels(folder))


def test_storage_options_reach_fsspec_for_csv():
    class Guarded(type(fsspec.filesystem("memory"))):
        protocol = "guarded"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.replace("guarded://", "memory://"))

        def cat_file(self, *arguments, **options):
            if self.storage_options.get("token") != "dummy":
                raise PermissionError("no token")
            return super().cat_file(*arguments, **options)

    fsspec.register_implementation("guarded", Guarded)
    pd.DataFrame({"x": [1, 2]}).to_csv("memory://table/a.csv", index=False)
    assert ds.csv("guarded://table", storage_options={"token": "dummy"}).samples() == 2
    with pytest.raises(ds.Error, match=r"guarded://table/a\.csv.*PermissionError: no token"):
        ds.csv("guarded://table").samples()


def test_a_busy_server_is_asked_again(tmp_path):
    with WebServer(write_shards(tmp_path, "tar", [5])) as web:
        web.refusals = [503, 429]
        assert len(all_of(ds.tar(f"{web.url}/0000.tar"))) == 5
        assert not web.refusals


def test_a_store_that_cannot_serve_says_why(tmp_path):
    write_shards(tmp_path, "tar", [40], lambda _: os.urandom(2000).hex())
    with WebServer(tmp_path) as web:
        with pytest.raises(ds.Error, match=r"1\.tar: there is no such file"):
            ds.tar(f"{web.url}/1.tar").samples()
        web.ignores_ranges = True
        with pytest.raises(ds.Error, match="ignores range requests"):
            all_of(ds.tar(f"{web.url}/0000.tar"))
    with pytest.raises(ds.Error, match="Cannot connect"):
        ds.tar(f"http://127.0.0.1:{free_port()}/0000.tar").samples()
    with pytest.raises(ds.Error, match="needs fsspec and its package"):
        ds.tar("nowhere://a.tar").samples()
