"""ddpstream-windows against pandas."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tables
from programs import CHURN
from tables import FEATURES, PANEL, describe, expected_windows, panel, read_table, windows_in


def dump(folder, *flags):
    frame, job = tables.dump(folder, *CHURN, *flags)
    return frame, job.json


@pytest.mark.parametrize("shuffle", [[], ["--shuffle"]])
@pytest.mark.parametrize("layout", ["sorted", "by-date", "shuffled", "by-month", "single"])
def test_three_ranks_get_every_window_once(churn, layout, shuffle):
    flags = ["--block-rows", 400, "--batch", 50, "--world", 3, *shuffle]
    frames, lines = zip(
        *(dump(churn(layout), *flags, "--rank", rank) for rank in range(3)), strict=True
    )
    assert sorted(windows_in(pd.concat(frames))) == expected_windows(churn(layout))
    assert max(map(len, frames)) - min(map(len, frames)) <= 1
    for frame, [line] in zip(frames, lines, strict=True):
        assert (line["samples"], line["steps"]) == (len(frame), frames[0].step.max() + 1)


def test_window_horizon_and_stride(churn):
    frame, _ = dump(churn(), "--window", 5, "--horizon", 3, "--stride", 4)
    assert sorted(windows_in(frame)) == expected_windows(churn(), 5, 3, 4)


def test_a_step_does_not_depend_on_world_workers_or_path(churn, tmp_path):
    flags = ["--shuffle", "--seed", 5, "--global-batch", 90, "--lanes", 3, "--block-rows", 400]
    whole, _ = dump(churn(), *flags, "--workers", 1)
    moved = shutil.copytree(churn(), tmp_path / "elsewhere")
    parts = pd.concat(
        dump(moved, *flags, "--workers", 3, "--rank", rank, "--world", 2)[0] for rank in (0, 1)
    )
    order = ["step", "key", "time"]
    assert parts.sort_values(order, ignore_index=True).equals(
        whole.sort_values(order, ignore_index=True)
    )


def test_start_step_goes_on_across_epochs(churn):
    flags = ["--shuffle", "--epochs", 3, "--block-rows", 400]
    whole, lines = dump(churn(), *flags)
    start = lines[0]["steps"] + 2
    rest, lines = dump(churn(), *flags, "--start-step", start)
    assert rest.equals(whole[whole.step >= start].reset_index(drop=True))
    assert [line["epoch"] for line in lines] == [1, 2]


def test_normalize_uses_the_mean_and_deviation_of_the_rows(churn):
    frame, _ = dump(churn(), "--normalize", "--window", 1, "--horizon", 0)
    rows = read_table(churn())[FEATURES].to_numpy()
    np.testing.assert_allclose(frame.iloc[:, 4:], (rows - rows.mean(0)) / rows.std(0), atol=1e-5)


def test_text_keys_and_timestamps_survive_the_dump(tmp_path):
    keys = ["007", 'a,"b"', "é\nx"]
    times = pd.to_datetime(["2024-03-01T00:00:00.000000001"] * 3)
    pd.DataFrame({"k": keys, "t": times, "x": 0.1, "y": 1}).to_parquet(
        tmp_path / "a.parquet", use_deprecated_int96_timestamps=True
    )
    flags = ["--key", "k", "--time", "t", "--label", "y", "--window", 1, "--horizon", 0]
    frame, _ = tables.dump(tmp_path / "a.parquet", *flags)
    assert (list(frame.key), list(pd.to_datetime(frame.time))) == (keys, list(times))


def test_describe(tmp_path):
    rows = panel().astype({"x": float, "y": float})
    rows.loc[1, "day"] = rows.day[0]  # A repeat, and then a gap
    rows.loc[16, "x"] = None
    rows.loc[9, "y"] = None
    rows.to_parquet(tmp_path / "a.parquet")
    found = describe(tmp_path, *PANEL, "--max-gap", "1d", "--where", "id != 4", "--world", 4)
    expected = {
        "rows": 24,
        "groups": 4,
        "windows": 9,
        "groups_too_short": 1,
        "repeated_key_and_time": 1,
        "filtered_rows": 4,
        "skipped_rows": 1,
        "gaps": 1,
        "windows_lost_to_gaps": 2,
        "windows_without_label": 1,
        "nulls": {"x": 1, "y": 1},
        "rank_samples": [3, 2, 2, 2],
    }
    assert {name: found[name] for name in expected} == expected
    assert (found["label"]["zeros"], found["label"]["ones"]) == (5, 4)


def test_gaps_that_leave_no_window(tmp_path):
    panel().to_parquet(tmp_path / "a.parquet")
    found = describe(tmp_path, *PANEL, "--max-gap", "1h")
    assert (found["windows"], found["windows_lost_to_gaps"], found["gaps"]) == (0, 14, 24)
    assert "has 1 between gaps" in tables.refusal(tmp_path, *PANEL, "--max-gap", "1h")


def test_rounding_in_times_is_no_gap(tmp_path):
    rows = pd.DataFrame({"id": 1, "day": np.arange(100) / 10, "x": 0, "y": 0})
    rows.drop(50).to_parquet(tmp_path / "a.parquet")
    assert describe(tmp_path, *PANEL, "--max-gap", 0.1)["gaps"] == 1
