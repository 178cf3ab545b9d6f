"""Time one loader from a typed panel's file to the end of a shuffled epoch, and print that as JSON.

A window is 28 days and has 7 targets. Its columns are those of `make`. Imports are not timed.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import ddpstream as ds

WINDOW, TARGETS, BATCH, DAYS = 28, 7, 512, 200
PAST, KNOWN = ["sales", "visits", "stock"], ["price", "discount"]


def make(path: Path, series: int) -> None:
    """Numbers and a text that change by the day, and a number and a text for each item."""
    rng = np.random.default_rng(0)
    path.mkdir()
    for first in range(0, series, 2000):
        item, day = np.divmod(np.arange(first * DAYS, min(first + 2000, series) * DAYS), DAYS)
        columns: dict[str, Any] = {name: rng.random(len(item), np.float32) for name in PAST + KNOWN}
        columns |= {"item": item, "day": day, "weight": item / 10}
        columns["event"] = rng.choice(["none", "holiday", "sale", "launch"], len(item))
        columns["brand"] = np.char.add("brand ", (item % 50).astype(str))
        pq.write_table(pa.table(columns), path / f"{first:09}.parquet", row_group_size=100_000)


def ddpstream() -> Callable[[Path], int]:
    import torch  # noqa: F401

    def epoch(path: Path) -> int:
        table = ds.parquet(
            path,
            labels="sales",
            features=PAST,
            future_features=[*KNOWN, "event"],
            static_features=["weight", "brand"],
            categorical=["event", "brand"],
            every=1,
        )
        groups = table | ds.GroupBy("item", order_by="day")
        windows = groups | ds.SlidingWindow(WINDOW, targets=TARGETS) | ds.Scale("key")
        batches = windows | ds.Shuffle(0) | ds.RankShard() | ds.Batch(BATCH) | ds.WorkerShard(2)
        loader = ds.Loader(batches | ds.ToTensor() | ds.Normalize(ds.measure(groups)))
        return sum(len(batch) for batch in loader)

    return epoch


def pytorch_forecasting() -> Callable[[Path], int]:
    from pytorch_forecasting import GroupNormalizer, TimeSeriesDataSet

    def epoch(path: Path) -> int:
        dataset = TimeSeriesDataSet(
            pq.read_table(path).to_pandas(),
            time_idx="day",
            target="sales",
            group_ids=["item"],
            max_encoder_length=WINDOW,
            max_prediction_length=TARGETS,
            time_varying_unknown_reals=PAST,
            time_varying_known_reals=KNOWN,
            time_varying_known_categoricals=["event"],
            static_reals=["weight"],
            static_categoricals=["brand"],
            target_normalizer=GroupNormalizer(groups=["item"]),
        )
        loader = dataset.to_dataloader(train=True, batch_size=BATCH, num_workers=2, drop_last=False)
        return sum(len(x["encoder_cont"]) for x, _ in loader)

    return epoch


def neuralforecast() -> Callable[[Path], int]:
    """Its loader gives whole series, so its models' cutting and scaling is timed too.

    A batch is all the windows of three series, so it shuffles far less. Texts are coded by pandas.
    """
    from neuralforecast.models import MLP
    from neuralforecast.tsdataset import TimeSeriesDataset, TimeSeriesLoader

    def epoch(path: Path) -> int:
        frame = pq.read_table(path).to_pandas()
        for column in ("event", "brand"):
            frame[column] = frame[column].factorize()[0]
        statics = frame[["item", "weight", "brand"]].drop_duplicates("item")
        rows = frame.drop(columns=["weight", "brand"])
        dataset, *_ = TimeSeriesDataset.from_df(rows, statics, "item", "day", "sales")
        model = MLP(
            TARGETS,
            WINDOW,
            hist_exog_list=PAST[1:],
            futr_exog_list=[*KNOWN, "event"],
            stat_exog_list=["weight", "brand"],
            scaler_type="standard",
            training_data_availability_threshold=1.0,
            hidden_size=1,
        )
        model.val_size = model.test_size = count = 0
        for batch in TimeSeriesLoader(dataset, batch_size=3, shuffle=True):
            cut, static, static_cols, kept, _, columns = model._create_windows(batch, "train")
            windows = model._sample_windows(
                windows_temporal=cut,
                static=static,
                static_cols=static_cols,
                temporal_cols=columns,
                w_idxs=np.arange(len(kept)),
                final_condition=kept,
            )
            count += len(
                model._parse_windows(batch, model._normalization(windows, batch["y_idx"]))[0]
            )
        return count

    return epoch


def main() -> None:
    ways = {way.__name__: way for way in (ddpstream, pytorch_forecasting, neuralforecast)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=[*ways, "make"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--series", type=int, default=2000, help="to make, of 200 rows each")
    args = parser.parse_args()
    if args.way == "make":
        return make(args.data, args.series)
    warnings.simplefilter("ignore")
    epoch = ways[args.way]()
    start = time.perf_counter()
    samples = epoch(args.data)
    print(json.dumps({"samples": samples, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
