"""The manual's C++ is compiled code, and its links lead somewhere."""

import os
import re

import pytest
from tools import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def bare(code):
    """Without comments and layout, which a page may have its own way."""
    return re.sub(r"\s+", "", re.sub(r"(^|\s)//.*", "", code))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_block_is_cut_from_a_file_that_is_compiled(page):
    files = [*ROOT.glob("examples/**/*.cpp"), *ROOT.glob("tests/manual/*.cpp")]
    sources = [bare(path.read_text()) for path in [*files, *ROOT.glob("tests/guest/*.cpp")]]
    for block in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL):
        assert any(bare(block) in source for source in sources), block


def test_the_lines_that_mend_a_job_are_cut_from_its_example():
    for section in (ROOT / "docs/guides/five-jobs.md").read_text().split("\n## ")[1:-1]:
        example = (ROOT / re.search(r"examples/python/\w+\.py", section)[0]).read_text()
        added = re.findall(r"^\+ *(.*)", section, re.MULTILINE)
        assert added
        assert [line for line in added if line not in example] == []


def test_the_reference_shows_what_its_examples_print():
    text = "".join((ROOT / f"docs/reference/{n}.md").read_text() for n in ("pipelines", "stages"))
    shown = re.findall(r"```cpp\n[^`]*```\n\n```text\n([^`]*)```", text)
    program = ROOT / os.environ.get("DDPSTREAM_BIN", "build/bin") / "manual-pipelines"
    assert run(program) == "".join(block + "\n" for block in shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
