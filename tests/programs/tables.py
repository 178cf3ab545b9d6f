"""Small tables with known answers, and what ddpstream-windows makes of a table."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from programs import run

FEATURES = [f"f{i}" for i in range(15)]
PANEL = ["--key", "id", "--time", "day", "--label", "y", "--window", 4, "--horizon", 0]
PANEL_WINDOWS = [101, 102, 103, 104, 105, 106, 107, 201, 202, 203, 204, 301, 302, 401]


def panel():
    """Five ids, whose 14 windows of 4 begin with the values PANEL_WINDOWS."""
    rows = [
        (key, pd.Timestamp(2024, 3, 7 + day), 100 * key + day, day % 2)
        for key, length in enumerate([10, 7, 5, 4, 3], 1)
        for day in range(1, length + 1)
    ]
    return pd.DataFrame(rows, columns=["id", "day", "x", "y"])


def dump(data, *flags, **options):
    """The windows, and the job that gave them."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "dump.csv"
        job = run("ddpstream-windows", "--data", data, *flags, "--dump", out, **options)
        return pd.read_csv(out, converters={"key": str}, float_precision="round_trip"), job


KEYED = ["--key", "k", "--time", "t"]
PAIRS = ["--label", "y", "--window", 2]
SERIES_WINDOWS = [(30, 1, 2), (40, 2, 3)]


def series(**columns):
    """One key and four rows, whose pairs are SERIES_WINDOWS."""
    rows = {"k": "a", "t": [1, 2, 3, 4], "x": [1, 2, 3, 4], "y": [10, 20, 30, 40]}
    return pd.DataFrame(rows | columns)


def pairs(data, *flags, **options):
    """The windows of two rows as (y, x0, x1, ...), in order."""
    frame, _ = dump(data, *flags, *PAIRS, **options)
    return sorted(frame.filter(regex=r"^(y|x\d+)$").itertuples(index=False, name=None))


def findings_of(data, *flags, **options):
    """Those that --describe shows. The table must be refused for them, until they are allowed."""
    command = "ddpstream-windows", "--data", data, *flags, *PAIRS
    found = [
        line.removeprefix("warning: ") for line in run(*command, "--describe", **options).warnings
    ]
    refused = run(*command, status=int(bool(found)), **options).err
    assert all(finding in refused for finding in found)
    if names := re.findall(r'add "(\w+)" to allow', refused):
        assert run(*command, "--allow", ",".join(names), **options).warnings == []
    return found


def describe(data, *flags, **options):
    return run("ddpstream-windows", "--data", data, *flags, "--describe", **options).json[0]


def refusal(data, *flags, **options):
    [error] = run("ddpstream-windows", "--data", data, *flags, status=1, **options).errors
    return error


def read_table(folder):
    paths = sorted(folder.rglob("*.parquet"))
    return pd.concat(pd.read_parquet(path, partitioning=None) for path in paths)


def expected_windows(folder, window=14, horizon=1, stride=1):
    """Those of the churn data, by pandas."""
    windows = []
    for key, rows in read_table(folder).sort_values("date_trans").groupby("idd"):
        x, y = rows[FEATURES].to_numpy(np.float32), rows["cqr"].to_numpy(np.float32)
        for end in range(window, len(rows) - horizon + 1, stride):
            values = np.append(y[end - 1 + horizon], x[end - window : end])
            windows.append((str(key), str(rows["date_trans"].iloc[end - 1]), values.tobytes()))
    return sorted(windows)


def windows_in(frame):
    values = frame.iloc[:, 3:].to_numpy(np.float32)
    return [
        (key, time, row.tobytes())
        for key, time, row in zip(frame.key, frame.time, values, strict=True)
    ]
