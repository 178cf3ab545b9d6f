"""The programs on columns with roles, and on plain rows."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
import torch
from programs import BIN, ROOT, Job, metrics, python, run, wait_until
from tables import dump

MONTHS = pd.date_range("2021-01-01", periods=38, freq="MS").date
PANEL = ["--key", "shop", "--time", "month", "--task", "regression", "--window", 6]
ROLES = [
    *("--label", "sales,returns", "--features", "sales,stock", "--future", "price,offer"),
    *("--static", "area,city", "--categorical", "offer,city", "--weight", "importance"),
    *("--every", "1mo", "--calendar", "month", "--min-window", 1, "--targets", 2),
    *("--scale", "key", "--normalize"),
]
SPLIT = MONTHS[30]


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    path = tmp_path_factory.mktemp("shops") / "sales.csv"
    python(ROOT / "examples/make_sales_data.py", path)
    return path


@pytest.fixture
def frame(shops):
    return pd.read_csv(shops, converters={"month": dt.date.fromisoformat})


def training(shops, out):
    more = ["--valid-from", SPLIT, "--global-batch", 32, "--epochs", 12, "--lr", 0.005]
    return ["--data", shops, *PANEL, *ROLES, *more, "--out", out]


@pytest.fixture(scope="module")
def trained(shops):
    out = shops.with_name("run")
    [report] = run("ddpstream-train", *training(shops, out), "--nproc", 2).json
    return out, report


def predict(model, data, out, *flags):
    job = run("ddpstream-predict", "--model", model, "--data", data, "--out", out, *flags)
    return job, pd.read_csv(out) if out.suffix == ".csv" else pd.read_parquet(out)


def test_scores_are_weighted_and_in_the_labels_units(shops, trained, tmp_path):
    out, report = trained
    _, rows = predict(out / "last.pt", shops, tmp_path / "a.csv", "--from", SPLIT, "--nproc", 2)
    table = pd.read_csv(shops).melt(["shop", "month", "importance"], ["sales", "returns"]).dropna()
    rows = rows.merge(
        table, left_on=["key", "target_time", "label"], right_on=["shop", "month", "variable"]
    )
    errors = (rows.output - rows.value).abs()
    assert report["val_mae"] == pytest.approx(np.average(errors, weights=rows.importance), 1e-4)

    def last_value(row):
        own = table[(table.shop == row.key) & (table.variable == row.label)]
        start = str(pd.Timestamp(row.time) - pd.DateOffset(months=6))
        seen = own.value[(own.month > start) & (own.month <= row.time)]
        return seen.iloc[-1]

    naive = (rows.apply(last_value, axis=1) - rows.value).abs()
    assert report["val_last_value_mae"] == pytest.approx(
        np.average(naive, weights=rows.importance), 1e-4
    )
    assert report["val_mae"] < report["val_last_value_mae"] / 2


def test_a_forecast_for_old_and_new_keys(frame, trained, tmp_path):
    new = frame[(frame.shop == "s3") & frame.sales.isna()].assign(shop="new", city="elsewhere")
    frame = pd.concat([frame, new]).drop(columns="importance")
    frame[(frame.shop != "s1") | (frame.month < MONTHS[37])].to_parquet(data := tmp_path / "a.pq")
    job, rows = predict(trained[0], data, tmp_path / "out.parquet")
    assert job.json == [{"predictions": 118, "keys_too_short": 1, "targets_without_row": 1}]
    assert "--min-window 0" in job.err
    assert '1 values of "city"' in job.err
    assert list(rows) == ["key", "time", "target_time", "label", "output"]
    assert (set(rows.time), set(rows.target_time)) == ({MONTHS[35]}, set(MONTHS[36:]))
    rows = rows[rows.label == "sales"].merge(
        frame, left_on=["key", "target_time"], right_on=["shop", "month"]
    )
    truth = 10 * 2 ** ((rows.area - 100) % 8) * (10 - 2 * rows.price + 3 * (rows.offer == "flyer"))
    assert (rows.output / truth - 1).abs().median() < 0.1

    _, rows = predict(trained[0], data, tmp_path / "out.csv", "--min-window", 0)
    assert rows[rows.key == "new"].target_time.tolist() == [
        str(m) for m in MONTHS[[36, 36, 37, 37]]
    ]

    frame.assign(price=frame.price.mask(frame.shop == "s2")).to_parquet(data)
    assert len(predict(trained[0], data, tmp_path / "out.csv", "--nulls", "zero")[1]) == 120

    frame.dropna(subset="sales").to_parquet(data)
    flags = ["--model", trained[0], "--data", data, "--out", tmp_path / "none.csv"]
    [error] = run("ddpstream-predict", *flags, status=1).errors
    assert "add rows with their key, time and price, offer" in error


def test_a_calendar_needs_the_targets_time(shops, frame, tmp_path):
    flags = [
        "--label",
        "sales",
        "--features",
        "sales",
        "--calendar",
        "month",
        "--out",
        tmp_path / "run",
    ]
    run("ddpstream-train", "--data", shops, *PANEL, *flags)
    frame[(frame.shop != "s0") | frame.sales.notna()].to_parquet(data := tmp_path / "a.parquet")
    job, rows = predict(tmp_path / "run", data, tmp_path / "out.csv")
    assert job.json[0]["targets_without_row"] == 1
    assert "after key s0 at 2023-12-01; add rows" in job.err
    assert set(rows.target_time) == {"2024-01-01"}


def weights(folder):
    return torch.load(folder / "last.pt", weights_only=True)["model"]


def test_the_best_checkpoint_goes_by_the_labels_units(trained):
    best = min(metrics(trained[0]), key=lambda report: report["val_mae"])
    assert torch.load(trained[0] / "best.pt", weights_only=True)["epoch"] == best["epoch"] + 1


def test_killed_and_resumed(shops, trained, tmp_path):
    flags = [*training(shops, tmp_path), "--checkpoint-every", 7, "--resume"]
    job = Job(BIN / "ddpstream-train", *flags, "--nproc", 2)
    wait_until((tmp_path / "best.pt").exists)
    job.kill()
    job.finish(status=-9)
    assert torch.load(tmp_path / "last.pt", weights_only=True)["epoch"] < 12
    run("ddpstream-train", *flags, "--nproc", 2)
    torch.testing.assert_close(weights(tmp_path), weights(trained[0]), rtol=0, atol=0)


def test_three_ranks_take_the_steps_of_two(shops, trained, tmp_path):
    flags = ["--data", shops, *PANEL, *ROLES, "--valid-from", SPLIT, "--global-batch", 32]
    [report] = run("ddpstream-train", *flags, "--lr", 0.005, "--nproc", 3, "--lanes", 8).json
    assert report["val_loss"] == pytest.approx(metrics(trained[0])[0]["val_loss"], 1e-3)


def test_a_new_run_and_another_table_keep_the_vocabulary(shops, frame, trained, tmp_path):
    frame[frame.city != "c0"].to_parquet(fewer := tmp_path / "fewer.parquet")
    flags = ["--data", fewer, "--valid", shops, *PANEL, *ROLES, "--init-from", trained[0]]
    job = run("ddpstream-train", *flags, "--lr", 1e-9)
    assert job.json[0]["val_mae"] < job.json[0]["val_last_value_mae"] / 2
    assert not job.warnings
    [error] = run("ddpstream-train", *flags, "--calendar", "quarter", status=1).errors
    assert "--calendar month;" in error


def test_plain_rows(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"size": rng.normal(size=900), "kind": rng.choice([*"abc"], 900)})
    frame["sold"] = (frame["size"] > 0) ^ (frame.kind == "b")
    frame.to_parquet(data := tmp_path / "rows.parquet")
    flags = ["--data", data, "--label", "sold", "--batch", 16, "--lr", 0.01]
    assert "as categorical" in run("ddpstream-train", *flags, status=1).errors[0]
    flags += ["--categorical", "kind", "--valid-fraction", 0.2, "--epochs", 4, "--nproc", 2]
    [report] = run("ddpstream-train", *flags, "--out", tmp_path / "run").json
    assert report["train_samples"] + report["val_samples"] == 900

    frame.drop(columns="sold").to_parquet(data)
    _, rows = predict(tmp_path / "run", data, tmp_path / "out.parquet", "--nproc", 2)
    assert list(rows) == ["key", "label", "output"]
    assert sorted(rows.key) == list(range(900))
    assert ((rows.output > 0.5) == frame.sold[rows.key].to_numpy()).mean() > 0.95


def test_a_dump_has_every_part(tmp_path):
    (data := tmp_path / "a.csv").write_text("t,y,c\n1,5,p\n3,7,q\n4,9,p\n")
    flags = ["--data", data, "--time", "t", "--label", "y", "--features", "y", "--window", 2]
    flags += ["--every", 1, "--future", "c", "--categorical", "c"]
    run("ddpstream-windows", *flags, "--dump", tmp_path / "dump.csv")
    assert (tmp_path / "dump.csv").read_text().splitlines() == [
        "step,key,time,y0,x0,x1,cat0,cat1,y_mask0,weight0,mask0,mask1,future_cat0,future_mask0,center0,scale0",
        "0,,2,7,5,0,1,0,1,1,1,0,2,1,0,1",
        "0,,3,9,0,7,0,2,1,1,0,1,1,1,0,1",
    ]
    [described] = run("ddpstream-windows", *flags, "--describe").json
    assert (described["windows"], described["label"]["mean"]) == (2, 8)


def test_the_last_value_of_a_table_of_floats(tmp_path):
    frame = pd.DataFrame({"t": range(9), "x": 1.0, "a,b": np.arange(9) ** 2})
    frame.to_csv(data := tmp_path / "a.csv", index=False)
    flags = ["--time", "t", "--label", "a,b", "--window", 2, "--task", "regression"]
    job = run("ddpstream-train", "--data", data, *flags, "--valid-from", 7)
    assert job.json[0]["val_last_value_mae"] == 14
    assert 'the past of "a,b"; add it to --features' in job.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--valid-from", MONTHS[35]], "and 0 for validation"),
        (["--valid-from", MONTHS[0]], "leaves 0 samples for training"),
        (["--categorical", "sales"], "cannot be categorical"),
        (["--scale", "key", "--horizon", 0], "--scale is for forecasts"),
        (["--static", "price"], 'several values for the key "s0"'),
        (["--min-window", 7], "at most the window's 6"),
    ],
)
def test_a_mistake_is_named(shops, flags, message):
    own = ["--label", "sales", "--features", "stock", "--targets", 4, "--where", "stock >= 0"]
    assert (
        message in run("ddpstream-train", "--data", shops, *PANEL, *own, *flags, status=1).errors[0]
    )


def test_windows_need_a_time(shops):
    job = run("ddpstream-windows", "--data", shops, "--label", "sales", "--window", 3, status=2)
    assert "--window requires --time" in job.err


def test_a_click_model_from_hashed_ids_and_a_list_split_by_user(tmp_path):
    data, out = tmp_path / "clicks.parquet", tmp_path / "out.parquet"
    python(ROOT / "examples/make_click_data.py", data, 20_000)
    flags = ["--data", data, "--label", "click", "--features", "item,recent,price", "--normalize"]
    flags += ["--hashed", "item=4096", "--same-codes", "recent=item", "--lr", 0.02, "--epochs", 4]
    flags += ["--valid-fraction", 0.2, "--split-by", "user", "--batch", 128, "--nproc", 2]
    [report] = run("ddpstream-train", *flags, "--out", tmp_path / "run").json
    assert report["val_accuracy"] > 0.8
    flags = ["--model", tmp_path / "run", "--data", data, "--columns", "impression,user"]
    run("ddpstream-predict", *flags, "--out", out)
    rows, predicted = pd.read_parquet(data), pd.read_parquet(out)
    pd.testing.assert_frame_equal(predicted[["impression", "user"]], rows[["impression", "user"]])
    assert ((predicted.output > 0.5) == rows.click).mean() > 0.8


def test_plain_rows_split_by_time_and_weighted_scores(tmp_path):
    n = np.arange(100)
    pd.DataFrame({"day": n, "x": n % 3, "w": 1 + n % 2, "y": n % 2}).to_parquet(tmp_path / "a.pq")
    flags = ["--data", tmp_path, "--label", "y", "--features", "x", "--weight", "w"]
    job = run("ddpstream-train", *flags, "--valid-from", 70, "--split-by", "day")
    assert (job.json[0]["val_samples"], job.json[0]["weighted"]) == (30, 1)
    assert 'all scores are weighted by "w"' in job.err
    assert (
        "needs --valid-fraction"
        in run("ddpstream-train", *flags, "--split-by", "day", status=2).err
    )


def test_business_days_and_rare_categories_in_a_dump(tmp_path):
    days = pd.bdate_range("2024-03-07", periods=4)
    frame = pd.DataFrame({"t": days, "c": list("aaba"), "id": 2**60 + np.arange(4), "y": 1})
    frame.to_parquet(tmp_path / "a.parquet")
    flags = ["--time", "t", "--label", "y", "--window", 3, "--every", "1b", "--categorical", "c"]
    rows, _ = dump(tmp_path, *flags, "--min-count", 2, "--columns", "id")
    assert rows.filter(regex="^(cat|mask)").to_numpy().tolist() == [[1, 1, 0, 1, 1, 1]]
    assert rows.id.tolist() == [2**60 + 2]
