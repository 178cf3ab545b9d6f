"""The README and the manual run as they are written, and print what they show."""

import re

import pytest
from pages import BLOCK, outputs, shell
from programs import ROOT

import ddpstream as ds


@pytest.mark.parametrize(
    "name",
    [
        "tutorial",
        "guides/clicks",
        "guides/images",
        "guides/pretraining",
        "reference/pipelines",
        "reference/stages",
    ],
)
def test_a_page_prints_what_it_shows(name, tmp_path):
    pairs = outputs((ROOT / f"docs/{name}.md").read_text(), tmp_path)
    assert len(pairs) > 1
    assert [printed for _, printed in pairs] == [shown for shown, _ in pairs]


def test_the_example_of_the_readme_runs_alone_and_on_two_ranks(tmp_path):
    blocks = dict(BLOCK.findall((ROOT / "README.md").read_text()))
    assert blocks["python"] == (ROOT / "examples/python/quickstart.py").read_text()
    (tmp_path / "pasted.py").write_text(blocks["python"])
    report = "All ranks together saw 1001 samples, 1001 of them different."
    assert shell("python pasted.py", tmp_path).count(report) == 1
    [command] = re.findall("^torchrun .*", blocks["sh"], re.M)
    assert shell(command, tmp_path).count(report) == 2


def test_the_reference_has_each_stage():
    page = (ROOT / "docs/reference/stages.md").read_text()
    kinds = [getattr(ds, name) for name in ds.__all__]
    stages = {
        kind.__name__ for kind in kinds if isinstance(kind, type) and issubclass(kind, ds.Stage)
    }
    headings = re.findall(r"\w+", " ".join(re.findall("^### (.*)", page, re.M)))
    assert {name for name in stages if headings.count(name) != 1} == {"Stage", "WholeGroups"}


def test_the_api_page_has_each_public_name():
    page = (ROOT / "docs/reference/api.md").read_text()
    assert sorted(re.findall(r":: ddpstream\.(\w+)(?:\(\))?$", page, re.M)) == sorted(ds.__all__)
