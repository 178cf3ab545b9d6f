"""CutOnDevice against the host's batches: on the CPU, or under ./dev gpu-check on the GPU."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from devices import DEVICE

import ddpstream as ds

ROLES = {"labels": ["sales", "visits"], "features": ["sales", "visits", "stock"], "weight": "w"}
ROLES |= {"future_features": ["price", "event"], "static_features": ["brand", "size"]}
ROLES |= {"categorical": ["event", "brand"], "calendar": ["weekday"], "nulls": "zero"}


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """Series of many lengths, with nulls, missing days and one long gap."""
    rng = np.random.default_rng(0)
    rows = [
        (n, d + 40 * (d > 20)) for n in range(30) for d in range(1 + 2 * n) if rng.random() > 0.1
    ]
    frame = pd.DataFrame(rows, columns=["id", "day"])
    frame["day"] = pd.Timestamp(2024, 1, 1) + pd.to_timedelta(frame.day, "D")
    for name in ("sales", "visits", "stock", "price"):
        frame[name] = pd.Series(rng.gamma(2, 9, len(frame))).mask(rng.random(len(frame)) < 0.1)
    frame = frame.assign(event=rng.choice([*"abc"], len(frame)), w=rng.random(len(frame)))
    path = tmp_path_factory.mktemp("panel") / "panel.parquet"
    frame.assign(brand=frame.id % 4, size=frame.id / 2).to_parquet(path)
    return path


def tensors(batch):
    names = ("x", "y") if isinstance(batch, ds.WindowBatch) else vars(batch)
    return {name: getattr(batch, name) for name in names if not name.startswith("_")}


def check(windows, normalization, rounding=0):
    batches = (
        windows | ds.Shuffle(1, lanes=2) | ds.RankShard(0, 1) | ds.Batch(3) | ds.WorkerShard(2)
    )
    host = list((batches | ds.ToTensor() | ds.Normalize(normalization)).epoch(1))
    sent = []
    for memory in (0, 50_000, 1 << 20):
        stage = ds.CutOnDevice(DEVICE, memory=memory, normalization=normalization)
        for step in (0, len(host) // 2):
            cut = list((batches | stage).resume(batches.position_of(1, step)))
            for ours, theirs in zip(cut, host[step:], strict=True):
                assert (ours.keys, ours.times) == (theirs.keys, theirs.times)
                wanted = tensors(theirs.to(DEVICE))
                torch.testing.assert_close(tensors(ours), wanted, rtol=rounding, atol=rounding)
        sent.append(stage.bytes_sent())
    return sent


def test_plain_windows(windows):
    none, tight, ample = check(windows, ds.Normalization([ds.Moments(0.5, 2)] * 15))
    assert none > tight > ample


@pytest.mark.parametrize("every", [None, "1d"])
@pytest.mark.parametrize(
    "shape",
    [
        {"targets": 3, "min_length": 1},
        {"horizon": 0},
        {"horizon": 4, "stride": 2, "max_gap": "9d"},
        {"horizon": 0, "targets": 9},
        {"forecast": True, "targets": 2},
    ],
    ids=str,
)
def test_roles_padding_and_scaling(panel, every, shape):
    roles = ROLES if shape.get("horizon", 1) else ROLES | {"features": ["stock"]}
    groups = ds.parquet(panel, **roles, every=every, block_rows=100) | ds.GroupBy(
        "id", order_by="day"
    )
    windows = groups | ds.SlidingWindow(6, **shape)
    check(windows, ds.measure(groups))
    if shape.get("horizon", 1) == 1:
        check(windows | ds.Scale("window" if every else "key"), ds.Normalization(), 1e-5)


def test_an_epoch_sends_seven_times_fewer_bytes(churn):
    table = ds.parquet(churn(rows=40_000), label="cqr", drop=["id", "userid", "next_date_trans"])
    windows = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)
    stage = ds.CutOnDevice(DEVICE)
    loader = ds.Loader(windows | ds.Shuffle(0) | ds.RankShard() | ds.Batch(512) | stage)
    assert sum(batch.x.nbytes + batch.y.nbytes for batch in loader) > 7 * stage.bytes_sent() > 0


def test_a_stage_that_is_shared(churn):
    table = ds.parquet(churn(), label="cqr", features=["f0"], block_rows=300)
    groups, stage = table | ds.GroupBy("idd"), pickle.loads(pickle.dumps(ds.CutOnDevice(DEVICE)))

    def epoch(**shape):
        return (
            groups | ds.SlidingWindow(4, **shape) | ds.RankShard() | ds.Batch(64) | stage
        ).epoch(0)

    with torch.inference_mode():
        first = next(epoch())
    again, *_ = epoch()  # The later blocks are written outside that mode.
    assert torch.equal(again.x, first.x)
    with pytest.raises(ds.Error, match="windows of two kinds"):
        next(epoch(horizon=3))


def test_other_batches_reach_the_device():
    rows = ds.source([[1, 2], [3]]) | ds.Pack(4) | ds.RankShard() | ds.Batch(1) | ds.ToTensor()
    [pinned], [moved] = ds.Loader(rows, pin_memory=True), ds.Loader(rows | ds.ToDevice(DEVICE))
    assert pinned.tokens.is_pinned() == torch.cuda.is_available()
    assert (moved.tokens.device.type, moved.tokens.tolist()) == (DEVICE, [[1, 2, 3, 0]])


def test_an_empty_batch_and_what_cannot_be_cut(windows):
    stage = ds.CutOnDevice(DEVICE)
    [empty] = (windows | ds.Take(1) | ds.RankShard(1, 2) | ds.Batch(1) | stage).epoch(0)
    assert (empty.x.shape, empty.x.device.type) == ((0, 14, 15), DEVICE)
    with pytest.raises(ds.Error, match="use ToTensor and ToDevice"):
        windows | ds.Map(repr) | ds.Batch(1) | stage
