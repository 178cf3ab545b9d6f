"""These tests use the package that `./dev test` installs, and the programs' helpers."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "programs"))

from fixtures import churn, own_cache, s3  # noqa: F401

import ddpstream as ds


@pytest.fixture
def windows(churn):  # noqa: F811
    """The windows of a churn table with several blocks."""
    table = ds.parquet(
        churn(), label="cqr", drop=["id", "userid", "next_date_trans"], block_rows=300
    )
    return table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)
