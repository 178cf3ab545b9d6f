"""Ranks that differ in their pipeline or data are stopped, and no others."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from programs import Job, free_port, torchrun


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    script = Path(__file__).with_name("agreement_on_ranks.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return json.loads(torchrun(3, script, tmp_path_factory.mktemp("ranks")).finish().out)


SOURCE = "Give every rank the same files, and the whole source in the same order"
INDEXED = {
    "mix": r"differ in stages: .*Mix weights \[1, [12]\].* on rank \d, but .*the same stages",
    "data set": f"differ in data: the source has other samples.*{SOURCE}",
    "in workers": "differ in data: the source has other samples",
    "frame": f"differ in data: a table with hash.*{SOURCE}",
    "lines": "differ in data: a corpus with hash",
    "empty": "differ in data: [03] samples",
    "batch": "differ in batch: 1[25] over all ranks",
    "shard": r"same shard, and this one has RankShard\(0, 3\); write RankShard\(\)",
    "look": "differ in epoch: .*call set_epoch on every rank",
    "state": "differ in start: .*Load the same state on every rank",
    "later epoch": "differ in data",
}
STREAMS = {
    "files": f"differ in data: 4 samples with hash.*{SOURCE}",
    "stream": "different elements of the stream.*move that into a Map",
    "forked": "different elements of the stream",
    "stream's end": "different elements of the stream",
    "filter": "different elements of the stream",
    "buffer": "differ in stages: ShuffleBuffer seed 0",
    "stream's shard": "same shard",
    "shrunk": "another pipeline.*another number of batches",
}
SHARES = [34, 33, 33]
ALIKE = dict.fromkeys(["unchecked", "random", "augmented", "mounts", "streamed mounts"], SHARES)
ALIKE |= dict.fromkeys(["same frame", "set_epoch", "restart"], SHARES)
ALIKE |= {"own data": [34, 33, 32], "extra": [68, 66, 109], "in place": [68, 66, 66]}
ALIKE |= {"collectives": [0] * 3, "resumed": [8] * 3, "resumed workers": [8] * 3}


@pytest.mark.parametrize("case", INDEXED)
def test_a_rank_that_differs_stops_the_job(case, results):
    assert any(re.search(INDEXED[case], str(result)) for result in results[case]), results[case]


@pytest.mark.parametrize("case", STREAMS)
def test_on_a_stream_all_ranks_raise(case, results):
    assert all(re.search(STREAMS[case], str(result)) for result in results[case]), results[case]


@pytest.mark.parametrize("case", ALIKE)
def test_there_is_no_false_alarm(case, results):
    assert results[case] == ALIKE[case]


def test_a_rank_goes_on_when_the_one_with_the_store_has_ended():
    code = """import os, socket, sys, torch.distributed as dist, ddpstream as ds
rank, port = map(int, sys.argv[1:])
listener = None if rank else socket.create_server(("127.0.0.1", port)).detach()
store = dist.TCPStore("127.0.0.1", port, 2, not rank, master_listen_fd=listener)
dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
dist.barrier()
if rank:
    sys.stdin.read()
print(len(list(ds.Loader(ds.source(range(40)) | ds.RankShard() | ds.Batch(2)))), flush=True)
os._exit(0)"""
    port, options = free_port(), {"env": {"GLOO_SOCKET_IFNAME": "lo"}, "stdin": subprocess.PIPE}
    first, second = (Job(sys.executable, "-c", code, rank, port, **options) for rank in (0, 1))
    assert first.finish().out == "10\n"
    assert second.finish().out == "10\n"
