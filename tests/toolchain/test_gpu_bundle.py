"""The GPU bundle's launcher. `./dev gpu-check` tests its programs, which take minutes to build."""

import os
import sys

import pytest
from tools import ROOT, run

sys.path.append(str(ROOT / "tests/gpu"))
import build_bundle
from versions import get_linked_versions


@pytest.fixture
def make_bundle(tmp_path, monkeypatch):
    """Returns a function that writes a bundle with this build's wheel and one of its programs."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ddpstream-windows").symlink_to(ROOT / "build/bin/ddpstream-windows")
    monkeypatch.setattr(build_bundle, "BUILD_DIRECTORY", tmp_path)
    monkeypatch.setattr(build_bundle, "BUNDLE", tmp_path / "gpu-check.pyz")

    def write_bundle(versions):
        build_bundle.write_bundle(versions, [])
        return tmp_path / "gpu-check.pyz"

    return write_bundle


def test_a_bundle_runs_with_python_alone_and_reports_a_failure(make_bundle, tmp_path):
    command = [sys.executable, make_bundle(get_linked_versions()), "--on-cpu"]
    options = {"cwd": tmp_path, "PATH": os.devnull, "PYTHONPATH": ""}
    assert "PASSED device_batches" in run(*command, "device_batches", **options)
    assert "FAILED precisions" in run(*command, "precisions", status=1, **options)


def test_a_bundle_for_other_versions_names_the_hosts(make_bundle):
    versions = get_linked_versions()
    bundle = make_bundle(versions | {"torch": "2.0.0"})
    [line] = run(sys.executable, bundle, status=1).splitlines()
    assert f"build one with torch=={versions['torch']} pyarrow=={versions['pyarrow']}" in line


def test_missing_packages_are_named_before_anything_is_built(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    [line] = run(ROOT / "dev", "gpu-check", PYTHON=tmp_path / "bin/python", status=1).splitlines()
    assert "has no torch, pyarrow, numpy" in line
