"""The trainer's numbers and files against PyTorch, scikit-learn and TensorBoard."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from programs import CHURN, metrics, public_data, run, torchrun
from sklearn import metrics as sk
from torch import nn


def test_twenty_steps_reach_the_weights_of_distributed_data_parallel(tmp_path):
    torch.manual_seed(0)
    start = [torch.randn(shape) / 4 for shape in [(16, 5), (16,), (1, 16), (1,)]]
    torch.save(start, tmp_path / "weights.pt")
    torch.save(
        [(torch.randn(5), torch.randn(1)) for _ in range(20 * 2 * 8)], tmp_path / "samples.pt"
    )

    torchrun(2, Path(__file__).with_name("ddp_reference.py"), tmp_path).finish()
    run("probe", "ddp", tmp_path, 2)
    ours = torch.load(tmp_path / "run/last.pt", weights_only=True)
    assert ours["step"] == 20
    torch.testing.assert_close(
        ours["model"], dict(torch.load(tmp_path / "reference.pt")), atol=1e-5, rtol=0
    )
    assert (ours["model"]["0.weight"] - start[0]).abs().max() > 0.05


@pytest.mark.parametrize("ranks", [1, 3])
def test_metrics_equal_scikit_learns_with_tied_scores(tmp_path, ranks):
    torch.manual_seed(0)
    p = torch.randint(1, 20, (1003,), dtype=torch.float64) / 20
    y = (torch.rand(1003) < p).double()
    torch.save([(a.clone(), b.clone()) for a, b in zip(p, y, strict=True)], tmp_path / "samples.pt")
    [scores] = run("probe", "score", tmp_path, ranks).json
    expected = {
        "samples": 1003,
        "loss": sk.log_loss(y, p),
        "accuracy": sk.accuracy_score(y, p > 0.5),
        "precision": sk.precision_score(y, p > 0.5),
        "recall": sk.recall_score(y, p > 0.5),
        "f1": sk.f1_score(y, p > 0.5),
        "auroc": sk.roc_auc_score(y, p),
        "rmse": sk.root_mean_squared_error(y, p),
        "mae": sk.mean_absolute_error(y, p),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def trained(churn, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    run(
        "ddpstream-train",
        "--data",
        churn(),
        *CHURN,
        "--valid-from",
        "2022-06-01",
        "--normalize",
        "--layers",
        2,
        "--batch",
        64,
        "--epochs",
        3,
        "--nproc",
        2,
        "--out",
        out,
    )
    return out


def test_predictions_need_no_label_and_equal_pythons_from_the_checkpoint(trained, churn, tmp_path):
    rows = pd.concat(pd.read_parquet(path) for path in churn().rglob("*.parquet"))
    rows = rows.sort_values(["idd", "date_trans"])
    rows.drop(columns="cqr").iloc[::-1, ::-1].to_parquet(tmp_path / "today.parquet")
    flags = ["--model", trained, "--data", tmp_path / "today.parquet", "--out", tmp_path / "p.csv"]
    sizes = rows.groupby("idd").size()
    [summary] = run("ddpstream-predict", *flags).json
    assert summary == {
        "predictions": (sizes - 13).clip(lower=0).sum(),
        "keys_too_short": (sizes < 14).sum(),
    }
    run("ddpstream-predict", *flags, "--latest")
    latest = pd.read_csv(tmp_path / "p.csv").set_index("key")

    checkpoint = torch.load(trained / "best.pt", weights_only=True)
    model = nn.ModuleDict(
        {
            "lstm": nn.LSTM(15, 16, 2, batch_first=True),
            "norm": nn.BatchNorm1d(16),
            "head": nn.Linear(16, 1),
        }
    )
    model.load_state_dict(checkpoint["model"])
    model.eval()
    features = [f"f{i}" for i in range(15)]
    mean, deviation = checkpoint["normalization"][:-1].T
    training_rows = rows[rows.date_trans.astype(str) < "2022-06-01"]
    assert mean.tolist() == pytest.approx(training_rows[features].mean().tolist(), abs=1e-6)

    assert set(latest.index) == set(sizes.index[sizes >= 14])
    for key, prediction in latest.iterrows():
        window = rows[rows.idd == key].tail(14)
        x = ((torch.tensor(window[features].to_numpy()) - mean) / deviation).float()
        output = model.head(model.norm(model.lstm(x[None])[0][:, -1])).sigmoid().item()
        assert prediction.time == str(window.date_trans.iloc[-1])
        assert prediction.output == pytest.approx(output, abs=1e-5)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_sixteen_bits_train_as_32_do(churn, precision):
    flags = ["--data", churn(), *CHURN, "--layers", 1, "--batch", 64, "--lr", 0.01, "--nproc", 2]
    [full] = run("ddpstream-train", *flags).json
    [half] = run("ddpstream-train", *flags, "--precision", precision).json
    assert half["train_loss"] != full["train_loss"]
    assert half["train_loss"] == pytest.approx(full["train_loss"], abs=0.02)


def test_turbofan_predictions_give_the_reported_error(tmp_path):
    data = public_data("cmapss")
    flags = (
        "--key unit --time cycle --label rul --nproc 2 --task regression --window 30 --horizon 0 "
        "--normalize --hidden 32 --layers 1 --dropout 0 --batch 128 --epochs 12"
    )
    [last] = run(
        "ddpstream-train",
        "--data",
        data / "train",
        "--valid",
        data / "test",
        "--out",
        tmp_path,
        *flags.split(),
    ).json
    assert (last["train_samples"], last["val_samples"]) == (17_731, 100)
    assert last["val_rmse"] < 20

    truth = pd.read_parquet(data / "test").sort_values("cycle").groupby("unit").rul.last()
    best = min(line["val_rmse"] for line in metrics(tmp_path))
    for model, reported in [(tmp_path / "last.pt", last["val_rmse"]), (tmp_path, best)]:
        run(
            "ddpstream-predict",
            "--model",
            model,
            "--data",
            data / "test",
            "--out",
            tmp_path / "p.csv",
        )
        predicted = pd.read_csv(tmp_path / "p.csv").set_index("key").output
        assert sk.root_mean_squared_error(truth, predicted[truth.index]) == pytest.approx(
            reported, abs=1e-4
        )
