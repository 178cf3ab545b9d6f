"""The example jobs, each in its own framework and on two real ranks."""

import json
import re
import runpy
import sys

import pandas as pd
import pytest
import torch
from loopback_torchrun import loopback_store
from programs import BIN, ROOT, Job, free_port, public_data, python, torchrun, wait_until

import ddpstream as ds

EXAMPLES = ROOT / "examples/python"


def results(job):
    """The frameworks print lines of their own."""
    return [json.loads(line) for line in job.out.splitlines() if line.startswith('{"')]


def on_two_ranks(name, *arguments):
    return results(torchrun(2, EXAMPLES / name, *arguments).finish())


def by_python(name, *arguments, **variables):
    """Lightning starts the other ranks. They use a store of the test's, which binds loopback."""
    store = loopback_store(free_port())
    variables |= {"MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    variables |= {"GLOO_SOCKET_IFNAME": "lo"}
    return results(Job(sys.executable, EXAMPLES / name, *arguments, env=variables).finish())


def test_churn_from_s3(s3, churn, tmp_path):
    data = churn(rows=40_000)
    [logged] = by_python("churn.py", s3.upload(data, "churn"), tmp_path, **s3.env)
    example = runpy.run_path(EXAMPLES / "churn.py")
    model = example["Churn"].load_from_checkpoint(tmp_path / "best.ckpt").eval()
    table = ds.parquet(data, label="cqr", drop=["id", "userid", "next_date_trans"])
    groups = table | ds.GroupBy("idd", order_by="date_trans") | ds.SplitByKey(0.2).valid()
    [(x, y)] = ds.Loader(
        groups | ds.SlidingWindow(14) | ds.Replicated() | ds.Batch(10**6) | ds.ToTensor()
    )
    loss = torch.nn.functional.binary_cross_entropy_with_logits(model(x), y)
    assert logged["val_samples"] == len(y)
    assert logged["val_loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert logged["val_accuracy"] == pytest.approx(((model(x) > 0) == y).float().mean(), abs=1e-3)
    assert logged["val_accuracy"] > 0.7


def test_orange_juice():
    [result] = on_two_ranks("orange_juice.py", public_data("orange_juice.parquet"))
    assert result["points"] == 21_054
    assert result["mape"] < 38


def test_the_page_on_forecasting(tmp_path):
    """Its commands and its Python agree on next month's sales."""
    page = (ROOT / "docs/guides/forecasting.md").read_text()
    shell = "".join(re.findall("```sh\n(.*?)```", page, re.S))
    backtest, code = re.findall("```python\n(.*?)```", page, re.S)
    shell = shell.replace("python ", f"{sys.executable} {ROOT}/")
    Job("bash", "-ec", shell.replace("build/bin", str(BIN)), cwd=tmp_path).finish()
    programs = pd.read_csv(tmp_path / "forecast.csv").set_index(["key", "target_time"]).output
    lines = Job(sys.executable, "-c", code, cwd=tmp_path).finish().out.splitlines()
    ratios = [programs[shop, month] / int(sales) for shop, month, sales in map(str.split, lines)]
    assert len(ratios) == 30
    assert (pd.Series(ratios) - 1).abs().median() < 0.1

    scores = Job(sys.executable, "-c", backtest, cwd=tmp_path).finish().out.splitlines()
    assert [float(line.split()[-1]) < 0.15 for line in scores] == [True] * 3
    for origin in ("2023-07-01", "2023-09-01", "2023-11-01"):
        scored = pd.read_csv(tmp_path / f"backtest-{origin}.csv")
        assert (scored.time < origin).all() and scored.target_time.min() == origin
        assert scored.target_time.nunique() == 2


def test_clicks(tmp_path):
    data = tmp_path / "clicks.parquet"
    python(ROOT / "examples/make_click_data.py", data)
    [report] = on_two_ranks("clicks.py", data)
    rows = (
        ds.parquet(data, features=["price"], columns=["user"]) | ds.SplitByKey(0.2, "user").valid()
    )
    [batch] = ds.Loader(rows | ds.Replicated() | ds.Batch(10**6) | ds.ToArrays())
    held_out = pd.read_parquet(data).user.isin(batch["user"])
    assert (report["val_rows"], report["val_users"]) == (held_out.sum(), len(set(batch["user"])))
    assert report["val_accuracy"] > 0.85  # The best is 0.875, and without the list 0.525.


def test_cluster(tmp_path):
    python(ROOT / "examples/make_saved_lists.py", tmp_path / "lists")
    files = list((tmp_path / "lists").iterdir())
    [one], [two] = (by_python("cluster.py", tmp_path / f"{n}", 1, n, *files) for n in (1, 2))
    assert two == pytest.approx(one, abs=1e-4)
    assert (two["val_samples"], two["val_accuracy"] > 0.9) == (500, True)
    weights = (torch.load(next(tmp_path.glob(f"{n}/*/*.ckpt")))["state_dict"] for n in (1, 2))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)


def test_slow_loader():
    [one], [two] = (results(torchrun(n, EXAMPLES / "slow_loader.py").finish()) for n in (1, 2))
    assert one["samples"] == two["samples"] == 1000
    assert two["norm"] == pytest.approx(one["norm"], abs=1e-5)
    assert two["loss"] < 0.01


def test_retrieval(tmp_path):
    [result] = on_two_ranks("retrieval.py", tmp_path)
    assert result["steps"] == 3 * (2050 // 64)
    assert result["loss"] < 2  # Guessing gives log(64), which is above 4.


def test_scaling_reaches_the_weights_of_one_process():
    [one] = results(python(EXAMPLES / "scaling.py"))
    [two] = results(torchrun(2, "--accelerate", EXAMPLES / "scaling.py").finish())
    assert one["right"] == two["right"]
    assert (one["steps"], one["samples"]) == (two["steps"], two["samples"]) == (16, 2003)
    assert two["norm"] == pytest.approx(one["norm"], abs=1e-5)


def test_the_language_model_killed_on_two_ranks_and_resumed_on_three(tmp_path):
    def start(ranks, name):
        sources = ROOT / "docs/**/*.md", ROOT / "tests/core/*.cpp"
        return torchrun(ranks, EXAMPLES / "language_model.py", tmp_path / name, *sources)

    [unbroken] = results(start(2, "unbroken").finish())
    assert unbroken["loss"] < 3.5  # Guessing gives log(256), which is above 5.
    victim = start(2, "run")
    wait_until((tmp_path / "run/last.pt").exists)
    victim.kill()
    victim.finish(-9)
    [resumed] = results(start(3, "run").finish())
    assert 0 < resumed["steps"] < unbroken["steps"]
    weights = (torch.load(tmp_path / name / "last.pt")["model"] for name in ("run", "unbroken"))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)


def test_images_from_s3_killed_on_two_ranks_and_resumed_on_three(s3, tmp_path, monkeypatch):
    python(ROOT / "examples/make_image_shards.py", tmp_path / "digits")
    shards = s3.upload(tmp_path / "digits", "digits") + "/train-{0000..0004}.tar"
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    victim = torchrun(2, EXAMPLES / "images.py", tmp_path / "run", shards)
    wait_until((tmp_path / "run/last.pt").exists)
    victim.kill()
    victim.finish(-9)
    [resumed] = results(torchrun(3, EXAMPLES / "images.py", tmp_path / "run", shards).finish())
    assert 0 < resumed["steps"] < 1797 / 12
    assert resumed["images"] == resumed["distinct"] == 1797
    assert resumed["accuracy"] > 0.85
