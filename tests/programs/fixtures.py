import pytest
from programs import ROOT, python
from s3 import Server, environment


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def churn(tmp_path_factory):
    """Gives the folder of a small churn data set in one of its layouts."""
    root = tmp_path_factory.mktemp("churn")

    def make(layout="sorted", rows=4000):
        path = root / f"{layout}-{rows}"
        if not path.exists():
            python(
                ROOT / "examples/make_churn_data.py",
                path,
                "--rows",
                rows,
                "--row-group",
                300,
                "--layout",
                layout,
            )
        return path

    return make


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment(port=1).items():  # For pyarrow, in this process.
            patch.setenv(name, value)
        with Server(tmp_path_factory.mktemp("s3")) as server:
            yield server
