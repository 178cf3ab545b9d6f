"""Slow work shows its progress on rank 0's terminal, and nowhere else."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from programs import Job

SLOW = """
import sys, time
import ddpstream as ds

def slowly(shard):
    time.sleep(float(sys.argv[2]) / 4)
    return [shard]

def waits(n):
    time.sleep(float(sys.argv[2]) / 1000)
    return n

if sys.argv[1] == "shards":
    ds.from_shards(range(4), slowly, threads=1).samples()
else:
    stored = ds.source(range(2000)) | ds.Map(waits) | ds.Materialize("new\\nfolder", version=1)
    (stored | ds.RankShard() | ds.WorkerShard(2)).samples()
"""


def stderr_of(folder, work, seconds, terminal=True, **env):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    options = {"cwd": folder, "env": {"TERM": "xterm"} | env, "stdin": subprocess.DEVNULL}
    job = Job(sys.executable, "-c", SLOW, work, seconds, stderr=theirs, **options)
    os.close(theirs)
    job.finish()
    text = b""
    with suppress(OSError):  # A terminal reports its end as an error.
        while piece := os.read(ours, 4096):
            text += piece
    os.close(ours)
    return text.decode()


@pytest.mark.parametrize(
    ("work", "activity"),
    [("shards", "counting the samples of the shards"), ("stored", "materialising into new?folder")],
)
def test_a_terminal_shows_one_line_that_advances_and_is_erased(tmp_path, work, activity):
    text = stderr_of(tmp_path, work, 3)
    frames = re.findall(r"ddpstream \[(\d+)%, (\d+) s\] ([^\033]*)", text)
    shares = [int(share) for share, _, _ in frames]
    assert shares == sorted(shares) and shares[0] < shares[-1]
    assert int(frames[0][1]) >= 1 and {name for _, _, name in frames} == {activity}
    assert "\n" not in text and text.endswith("\r\033[K")


@pytest.mark.parametrize(
    "case",
    [
        {"terminal": False},
        {"DDPSTREAM_PROGRESS": "0"},
        {"RANK": "1", "WORLD_SIZE": "2"},
        {"TERM": "dumb"},
    ],
    ids=str,
)
def test_nothing_is_shown(tmp_path, case):
    assert stderr_of(tmp_path, "shards", 1.6, **case) == ""


def test_quick_work_shows_nothing(tmp_path):
    assert stderr_of(tmp_path, "shards", 0) == ""
