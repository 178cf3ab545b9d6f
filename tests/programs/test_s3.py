"""Tables, checkpoints and logs on a real S3 server."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import torch
from deltalake import write_deltalake
from programs import CHURN, run
from s3 import BUCKET, Proxy
from tables import (
    KEYED,
    PAIRS,
    PANEL,
    PANEL_WINDOWS,
    dump,
    expected_windows,
    panel,
    refusal,
    series,
    windows_in,
)


@pytest.fixture(scope="module")
def panel_uri(s3):
    for key, rows in panel().groupby("id"):
        s3.put(f"panel/user={key}/part.parquet", rows.to_parquet(index=False))
    s3.put("panel/_SUCCESS", b"")
    s3.put("panel-old/part.parquet", b"Its name only begins with the prefix.")
    return f"s3://{BUCKET}/panel"


@pytest.mark.parametrize("layout", ["sorted", "by-date", "shuffled", "by-month", "single"])
def test_s3_gives_what_a_disk_does_at_any_budget(s3, churn, layout):
    uri = s3.upload(churn(layout), layout)
    flags = [*CHURN, "--shuffle", "--block-rows", 300, "--lanes", 2, "--batch", 16]
    on_disk, _ = dump(churn(layout), *flags)
    assert sorted(windows_in(on_disk)) == expected_windows(churn(layout))
    for memory in ("1G", "300K"):
        assert dump(uri, *flags, "--memory", memory, env=s3.env)[0].equals(on_disk)


def test_two_ranks_train_from_s3_and_resume_from_their_checkpoint_there(s3, churn, tmp_path):
    flags = [*CHURN, "--nproc", 2, "--layers", 2, "--batch", 64, "--valid-fraction", 0.3]
    run("ddpstream-train", "--data", churn(), *flags, "--epochs", 2, "--out", tmp_path)

    data, out = s3.upload(churn(), "churn"), f"s3://{BUCKET}/run"
    train = ["ddpstream-train", "--data", data, *flags, "--out", out]
    run(*train, "--epochs", 1, env=s3.env)
    assert "resume" in run(*train, "--epochs", 2, env=s3.env, status=1).errors[0]
    run(*train, "--epochs", 2, "--resume", env=s3.env)

    resumed = torch.load(io.BytesIO(s3.get("run/last.pt")), weights_only=True)["model"]
    unbroken = torch.load(tmp_path / "last.pt", weights_only=True)["model"]
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert [json.loads(line)["epoch"] for line in s3.get("run/metrics.jsonl").splitlines()] == [
        0,
        1,
    ]
    [events] = tmp_path.glob("events.out.tfevents.*")
    assert b"val" in s3.get(f"run/{events.name}")

    predict = ["ddpstream-predict", "--model", out, "--data", data, "--latest"]
    run(*predict, "--out", tmp_path / "out.csv", env=s3.env)
    assert pd.read_csv(tmp_path / "out.csv").output.between(0, 1).sum() > 10


def test_a_prefix_of_2500_objects_is_read_whole(s3):
    rows = panel().head(4).drop(columns="id").to_parquet(index=False)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: s3.put(f"many/id={key}/a.parquet", rows), range(2500)))
    frame, _ = dump(f"s3://{BUCKET}/many/", *PANEL, env=s3.env)
    assert sorted(map(int, frame.key)) == list(range(2500))


@pytest.mark.parametrize(
    "answer", [(503, None), (503, "SlowDownRead"), (429, None), (429, "TooManyRequests")]
)
def test_slow_down_twice_to_every_request(s3, panel_uri, answer):
    with Proxy(s3, lambda _method, _path, asked: asked % 3 != 0, refusal=answer) as proxy:
        assert sorted(dump(panel_uri, *PANEL, env=proxy.env)[0].x0) == PANEL_WINDOWS
        assert min(proxy.requests.values()) >= 3


@pytest.mark.parametrize("served", [0, 2], ids=["at-once", "after-indexing"])
def test_503_for_ever_on_one_object_ends_all_ranks(s3, panel_uri, served):
    def refuses(method, path, _asked):
        mine = method == "GET" and "3/part.parquet" in path
        asked.extend([path] * mine)
        return mine and len(asked) > 2 * served

    asked = []
    with Proxy(s3, refuses) as proxy:
        train = ["ddpstream-train", "--data", panel_uri, *PANEL, "--nproc", 2]
        [error] = run(*train, env=proxy.env, status=1).errors
    assert f"{panel_uri}/user=3/part.parquet" in error
    assert "503" in error


def test_folders_that_the_filter_rules_out_are_never_asked_for(s3, panel_uri):
    with Proxy(s3) as proxy:
        frame, _ = dump(panel_uri, *PANEL, "--where", "user >= 3", env=proxy.env)
    assert sorted(frame.x0) == [301, 302, 401]
    paths = [path for _, path, _ in proxy.requests if path.endswith("part.parquet")]
    assert {path.split("/")[-2][-1] for path in paths} == {"3", "4", "5"}


def test_a_policy_that_allows_only_what_is_below_the_prefix(s3, panel_uri):
    def refuses(_method, path, _asked):
        return not unquote(path).startswith(f"/{BUCKET}/panel/") and "prefix=panel/" not in unquote(
            path
        )

    with Proxy(s3, refuses, refusal=(403, "AccessDenied")) as proxy:
        for uri in (panel_uri, f"{panel_uri}/*/*.parquet"):
            assert sorted(dump(uri, *PANEL, env=proxy.env)[0].x0) == PANEL_WINDOWS
        assert "403" in refusal(f"{panel_uri}-old", *PANEL, env=proxy.env)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_an_object_replaced_within_a_second_by_one_of_its_size(s3, ending):
    day = np.arange(4000)[::-1]
    rows, sizes = pd.DataFrame({"id": day % 40, "day": day, "x": day + 1000, "y": 0}), set()
    with Proxy(s3) as proxy:
        proxy.stops_the_clock = True
        for x in (rows.x, rows.x.to_numpy().reshape(-1, 2)[:, ::-1].flatten()):
            options = {"compression": None, "row_group_size": 200} if ending == "parquet" else {}
            content = getattr(rows.assign(x=x), f"to_{ending}")(index=False, **options)
            sizes.add(len(content))
            s3.put(f"replaced.{ending}", content.encode() if ending == "csv" else content)
            uri, flags = f"s3://{BUCKET}/replaced.{ending}", [*PANEL, "--block-rows", 500]
            flags += ["--batch", 16]
            cached, _ = dump(uri, *flags, "--memory", "90K" if options else "1100K", env=proxy.env)
            assert cached.equals(dump(uri, *flags, env=proxy.env)[0])
    assert len(sizes) == 1


def test_csv_on_s3(s3):
    s3.put("a b/panel.csv", panel().to_csv(index=False).encode())
    assert list(dump(f"s3://{BUCKET}/a b/panel.csv", *PANEL, env=s3.env)[0].x0) == PANEL_WINDOWS


def test_what_cannot_be_reached_is_named(s3, panel_uri):
    assert "nowhere: no such object" in refusal(f"s3://{BUCKET}/nowhere", *PANEL, env=s3.env)
    assert "s3://absent/data" in refusal("s3://absent/data", *PANEL, env=s3.env)
    assert "403" in refusal(panel_uri, *PANEL, env={**s3.env, "AWS_SECRET_ACCESS_KEY": "wrong"})
    assert "nosuch://bucket/data" in refusal("nosuch://bucket/data", *PANEL, env=s3.env)


def test_a_delta_partition_whose_log_cannot_be_listed_is_refused(s3, tmp_path):
    for x in (0, 1):
        write_deltalake(tmp_path, series(m=1, x=x), partition_by=["m"], mode="overwrite")
    partition = s3.upload(tmp_path, "locked-log") + "/m=1"
    flags = [*KEYED, *PAIRS, "--repeats", "keep"]
    for status, code in [(403, "AccessDenied"), (503, "SlowDown")]:
        with Proxy(
            s3, lambda _method, path, _asked: "_delta_log" in path, refusal=(status, code)
        ) as proxy:
            error = refusal(partition, *flags, env=proxy.env | {"AWS_MAX_ATTEMPTS": "2"})
        assert "may be a partition of a Delta table" in error and f"status {status}" in error
    assert len(dump(partition, *flags, env=s3.env)[0]) == 2
