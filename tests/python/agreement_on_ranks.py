"""Ranks that agree and ranks that do not. Usage: torchrun --nproc-per-node 3 ... FOLDER"""

import json
import random
import sys
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from devices import init_process_group
from test_states import Items, Stream

import ddpstream as ds
from ddpstream._runtime import agreement
from ddpstream._runtime.board import Board

FOLDER = Path(sys.argv[1])
init_process_group()
RANK = dist.get_rank()
ODD = int(RANK == 2)  # One rank is enough to stop the job.
NUMBERS = ds.source(range(100))
SHARD = ds.RankShard()
RESULTS = {}


def flat(batches):
    return [sample for batch in batches for sample in batch]


def loader(samples, size=4, **options):
    return ds.Loader(samples | ds.Batch(size), **options)


def read(samples, *arguments, **options):
    return len(flat(loader(samples, *arguments, **options)))


def run(name, case):
    """Notes each rank's result, or the text of its error."""
    try:
        result = case()
    except ds.Error as error:
        result = str(error)
    RESULTS[name] = [None] * dist.get_world_size()
    dist.all_gather_object(RESULTS[name], result)


def shuffled(seed, size=100):
    return random.Random(seed).sample(range(size), size)


def lines():
    for name in "ab":
        (FOLDER / f"{RANK}{name}.txt").write_text(f"{name}\n" * 20)
    return read(ds.lines(sorted(FOLDER.glob(f"{RANK}?.txt"), reverse=bool(ODD))) | SHARD)


def look_at_the_same_loader(set_epoch):
    batches = loader(NUMBERS | ds.Shuffle(0) | SHARD)
    if ODD:
        next(iter(batches))
    if set_epoch:
        batches.set_epoch(0)
    return len(flat(batches))


def state_on_one_rank():
    batches = loader(NUMBERS | SHARD)
    if ODD:
        batches.load_state_dict(
            {"position": batches.pipeline.position_of(0, 2).to_string(), "step": 2}
        )
    return len(flat(batches))


def reshuffled_between_epochs():
    files = list(range(100))
    batches = loader(ds.source(files) | SHARD)
    flat(batches)
    dist.barrier()
    if ODD:
        random.shuffle(files)
    else:
        time.sleep(0.1)  # So the rank that has changed comes first.
    return len(flat(batches))


def extra_loaders_and_passes():
    """They are made in one place, so only their content can pair them."""
    total = 0
    for size, epochs, readers in [(30, [0], [2]), (100, [7], [2]), (100, [0, 1], [0, 1, 2])]:
        if RANK in readers:
            batches = loader(ds.source(range(size)) | ds.Shuffle(0) | SHARD)
            for epoch in epochs:
                batches.set_epoch(epoch)
                total += len(flat(batches))
        dist.barrier()
    return total


def changed_in_place():
    samples = [np.zeros(2) + i for i in range(100)]
    batches = loader(ds.source(samples) | SHARD | ds.Map(lambda x: np.add(x, 1, out=x)))
    return len(flat(batches) + flat(batches))


def notes_from_before_a_restart():
    batches = loader(NUMBERS | ds.Shuffle(0) | SHARD)
    stale = json.dumps([time.time() - 3600, [0, {"stages": "other", "probes": ""}]])
    board = Board(f"loader/{batches._site}", None)
    board._store.set(board.name + "0", stale)
    dist.barrier()
    return len(flat(batches))


def no_collective():
    group = dist.group.WORLD
    before = group._get_sequence_number_for_group()
    read(NUMBERS | ds.Shuffle(0) | SHARD)
    return group._get_sequence_number_for_group() - before


def uneven_stream(last=30, workers=None):
    files = ds.source(Stream(lambda: [9, 1, last, 2])) | SHARD
    files = files | ds.WorkerShard(workers) if workers else files
    samples = files | ds.FlatMap(lambda size: [(size, i) for i in range(size)])
    return loader(samples, accumulate=2)


def resumed_stream(workers=None):
    """From each step, through a distributed checkpoint, which keeps one rank's state."""
    whole = list(uneven_stream(workers=workers))
    for steps in range(1, len(whole) + 1, 3 if workers else 1):
        before, after = uneven_stream(workers=workers), uneven_stream(workers=workers)
        seen = list(islice(before, steps))
        states = [None] * 3
        dist.all_gather_object(states, before.state_dict())
        assert states[0] == states[1] == states[2]
        dcp.save({"loader": before}, checkpoint_id=FOLDER / f"{workers}-{steps}")
        dcp.load({"loader": after}, checkpoint_id=FOLDER / f"{workers}-{steps}")
        assert seen + list(after) == whole
    return len(whole)


def resumed_stream_that_has_shrunk():
    sizes = {0: 9, 1: 9, 2: 30}

    def stream():
        return loader(ds.source(range(3)) | SHARD | ds.FlatMap(lambda i: range(sizes[i])))

    before, after = stream(), stream()
    list(islice(before, 5))
    sizes[1] = 2
    after.load_state_dict(before.state_dict())
    return list(after)


def rows(seed):
    return ds.table(pd.DataFrame({"x": shuffled(seed)}))


def stream(make):
    return ds.source(Stream(make))


def noisy(i):
    return i, torch.rand(()).item()


DIFFERENT = {
    "mix": lambda: read(ds.Mix([(range(50), 1), (range(50, 100), 1 + ODD)]) | SHARD),
    "data set": lambda: read(ds.source(Items(lambda i: i + 40 * ODD)) | SHARD),
    "in workers": lambda: read(ds.source(Items(lambda i: i + ODD)) | SHARD | ds.WorkerShard(2)),
    "frame": lambda: read(rows(ODD) | SHARD),
    "lines": lines,
    "empty": lambda: read(ds.source([1, 2, 3][: 3 - 3 * ODD]) | SHARD),
    "batch": lambda: read(NUMBERS | SHARD, 4 + ODD),
    "shard": lambda: read(NUMBERS | ds.RankShard(RANK % 2, 3)),
    "look": partial(look_at_the_same_loader, False),
    "state": state_on_one_rank,
    "later epoch": reshuffled_between_epochs,
    "files": lambda: read(ds.source(shuffled(ODD, 4)) | SHARD | ds.FlatMap(range)),
    "stream": lambda: read(stream(lambda: shuffled(ODD)) | ds.Map(noisy) | SHARD),
    "forked": lambda: read(stream(lambda: shuffled(ODD)) | SHARD | ds.WorkerShard(2)),
    "stream's end": lambda: read(stream(lambda: range(100 + ODD)) | SHARD),
    "filter": lambda: read(NUMBERS | ds.Map(noisy) | ds.Filter(lambda x: x[0] != ODD) | SHARD),
    "buffer": lambda: read(NUMBERS | ds.ShuffleBuffer(RANK, 9) | SHARD),
    "stream's shard": lambda: read(stream(lambda: range(9)) | ds.RankShard(0, 3)),
    "shrunk": resumed_stream_that_has_shrunk,
}
ALIKE = {
    "unchecked": lambda: read(NUMBERS | ds.Shuffle(RANK) | SHARD, check=False),
    "random": lambda: read(ds.source(Items(noisy, 100)) | SHARD),
    "augmented": lambda: read(stream(lambda: range(100)) | ds.Map(noisy) | SHARD),
    "mounts": lambda: read(ds.source([f"/node{RANK}/{i % 3}/{i}" for i in range(100)]) | SHARD),
    "streamed mounts": lambda: read(stream(lambda: [f"/{RANK}/{i}" for i in range(100)]) | SHARD),
    "same frame": lambda: read(rows(0) | SHARD),
    "own data": lambda: read(ds.source(range(RANK, 34)) | ds.RankShard(0, 1)),
    "set_epoch": partial(look_at_the_same_loader, True),
    "extra": extra_loaders_and_passes,
    "in place": changed_in_place,
    "restart": notes_from_before_a_restart,
    "collectives": no_collective,
    "resumed": resumed_stream,
    "resumed workers": partial(resumed_stream, 2),
}

torch.manual_seed(RANK)
for cases, patience in ((ALIKE, agreement._PATIENCE), (DIFFERENT, 0.2)):
    agreement._PATIENCE = patience
    for name, case in cases.items():
        run(name, case)
if RANK == 0:
    print(json.dumps(RESULTS))
dist.destroy_process_group()
