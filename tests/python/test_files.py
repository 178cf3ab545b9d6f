"""Which files a corpus has, files that change, and stopping a slow opening."""

import os
import signal
import sys
import time

import numpy as np
import pytest
from programs import Job

import ddpstream as ds

NAMES = ["README.md", "_SUCCESS", "__init__.py", ".hidden.txt", "b.txt", "_tmp/c.txt", "x/a.txt"]
NAMES += ["x/y/d.txt", "x/notes.md", "x/_e.txt"]


def read(samples):
    return list((samples | ds.Replicated()).epoch(0))


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("**/*.txt", ["b.txt", "x/_e.txt", "x/a.txt", "x/y/d.txt"]),
        ("*/?.txt", ["x/a.txt"]),
        ("x/*", ["x/a.txt", "x/notes.md", "x/y/d.txt"]),
        ("x/y", ["x/y/d.txt"]),
        ("x/y/**", ["x/y/d.txt"]),
        ("**/*.md", ["README.md", "x/notes.md"]),
        ("*.py", ["__init__.py"]),
        ("_tmp/*.txt", ["_tmp/c.txt"]),
        (["x/y/*", "b.txt", "*.txt"], ["x/y/d.txt", "b.txt"]),
        ({"x/a.txt", "b.txt", "README.md"}, ["README.md", "b.txt", "x/a.txt"]),
    ],
)
def test_the_files_of_a_corpus(place, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    assert read(ds.lines(place)) == expected
    with pytest.raises(ds.Error, match=r"x/notes\.md: this may be a note.*with a pattern"):
        read(ds.lines("x"))


@pytest.mark.parametrize("workers", [None, "fork", "spawn"])
@pytest.mark.parametrize(
    "change", [os.remove, lambda path: os.truncate(path, 10), lambda path: path.write_bytes(b"ab")]
)
def test_a_corpus_file_that_changes_is_named(change, workers, tmp_path):
    for name in "ab":
        np.tile(np.uint16([7] * 99 + [1]), 400).tofile(tmp_path / f"{name}.bin")
    rows = ds.tokens(tmp_path / "*.bin", eos=1) | ds.Pack(100) | ds.Replicated() | ds.Batch(10)
    assert rows.samples() == 800
    batches = iter(ds.Loader(rows | ds.WorkerShard(1, start_method=workers) if workers else rows))
    if workers != "spawn":
        next(batches)
    change(tmp_path / "b.bin")
    with pytest.raises(ds.Error, match=r"b\.bin: the file has changed or gone"):
        list(batches)


def test_a_frame_leaves_no_file_when_the_process_is_killed(tmp_path):
    code = """import os, polars, ddpstream as ds
rows = ds.table(polars.DataFrame({"x": range(9)}))
print(rows.samples(), flush=True)
os.kill(os.getpid(), 15)"""
    job = Job(sys.executable, "-c", code, env={"TMPDIR": str(tmp_path)}).finish(-signal.SIGTERM)
    assert job.out == "9\n"
    assert not list(tmp_path.iterdir())


SLOW = {
    "a plan of Pack": """np.uint16([7, 1] * 99).tofile("a.bin")
samples = ds.Mix([ds.tokens("a.bin", eos=1)], samples=10**10) | ds.Pack(8)""",
    "an index of tokens": """with open("a.bin", "wb") as file: file.truncate(1 << 38)
samples = ds.tokens("a.bin", eos=1)""",
    "CSV on several threads": """piece = gzip.compress(b"1.5,2.5\\n" * 10**7)
for name, pieces in ("a", 0), ("b", 200):
    open(name + ".csv.gz", "wb").write(gzip.compress(b"x,y\\n1,2\\n") + piece * pieces)
samples = ds.csv("*.csv.gz", threads=2)""",
    "a table's index": """import polars
polars.DataFrame({"key": np.arange(10**7) % 10**6, "x": 0}).write_parquet("a.parquet")
for i in range(300): os.link("a.parquet", f"{i}.parquet")
samples = ds.parquet("*.parquet") | ds.GroupBy("key")""",
    "another job's lock": """open("a.txt", "w").write("a")
os.mkdir("cache")
held = open("cache/.locks", "w")
fcntl.lockf(held, fcntl.LOCK_EX)
samples = ds.lines("a.txt", cache="cache")""",
}


@pytest.mark.parametrize("work", SLOW)
def test_ctrl_c_stops_a_slow_opening(work, tmp_path):
    code = f"""import fcntl, gzip, os, signal, numpy as np, ddpstream as ds
signal.signal(signal.SIGINT, signal.default_int_handler)
{SLOW[work]}
print(flush=True)
samples.samples()"""
    job = Job(sys.executable, "-c", code, cwd=tmp_path)
    try:
        job.process.stdout.readline()
        time.sleep(0.5)
        job.process.send_signal(signal.SIGINT)
        job.process.wait(5)
    finally:
        job.kill()
    assert job.finish(-signal.SIGINT).err.endswith("KeyboardInterrupt\n")
