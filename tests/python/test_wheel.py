"""The wheel that `./dev` has built: what it needs, and how it lives beside any pyarrow or none."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from elftools.elf.elffile import ELFFile
from programs import ROOT, Job, python
from s3 import Server

import ddpstream as ds

PACKAGE = Path(ds.__file__).parent
READ = """
import ddpstream as ds
def read(table):
    return [row.x.item() for row in (ds.table(table) | ds.Replicated()).epoch(0)]
"""
NO_PYARROW = "import sys; sys.modules['pyarrow'] = None\n"


@pytest.fixture
def wheel():
    [path] = (ROOT / "build/dist").glob("*.whl")
    return path


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table").mkdir()
    pq.write_table(pa.table({"a": [1.0, 2.0, 3.0]}), tmp_path / "table/0.parquet")
    return tmp_path / "table"


@pytest.fixture(scope="module", params=["conda", "18.*", "27.*"])
def beside_pyarrow(request):
    """The variables of a process that finds that pyarrow. 27 is the one that the wheel carries."""
    if request.param == "conda":
        return {}
    folder = ROOT / "build" / f"pyarrow-{request.param[:2]}"
    if not folder.exists():
        python("-m", "pip", "install", "--target", folder, f"pyarrow=={request.param}")
    return {"PYTHONPATH": f"{folder}:{PACKAGE.parent}"}


def run(code, env, *before, status=0):
    return Job(*before, sys.executable, "-c", code, env=env).finish(status)


def test_it_requires_only_numpy_and_has_arrows_notices(wheel):
    with zipfile.ZipFile(wheel) as archive:
        info = {name.partition(".dist-info/")[2]: name for name in archive.namelist()}
        metadata = archive.read(info["METADATA"]).decode()
        assert re.findall(r"^Requires-Dist: (.*)", metadata, re.MULTILINE) == ["numpy"]
        assert b"Apache Arrow" in archive.read(info["licenses/arrow/NOTICE.txt"])
        assert b"Apache License" in archive.read(info["licenses/arrow/LICENSE.txt"])
    assert "-cp312-abi3-" in wheel.name


def test_it_is_manylinux_and_has_no_path_of_the_build(wheel):
    shown = " ".join(python("-m", "auditwheel", "show", wheel).out.split())
    assert 'consistent with the following platform tag: "manylinux_' in shown
    assert sys.prefix.encode() not in (PACKAGE / "_native.abi3.so").read_bytes()


def find_new_runtime_versions(library):
    """The symbol versions that `library` requires, and that GCC 8's runtime libraries lack."""
    max_versions = {"GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
    with library.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        names = [version.name for _, versions in section.iter_versions() for version in versions]
    matches = [re.fullmatch(r"(GLIBCXX|CXXABI|GCC)_([\d.]+)", name) for name in names]
    return [m[0] for m in matches if m and tuple(map(int, m[2].split("."))) > max_versions[m[1]]]


def test_it_needs_no_new_libstdcxx(tmp_path):
    libraries = list(PACKAGE.rglob("*.so*"))
    assert len(libraries) == 4
    assert [name for library in libraries for name in find_new_runtime_versions(library)] == []

    source, control = tmp_path / "control.cpp", tmp_path / "control.so"
    source.write_text("#include <chrono>\nauto* zone = std::chrono::current_zone();")
    compiler = os.environ.get("CXX", "g++")
    Job(compiler, "-std=c++23", "-shared", "-fPIC", source, "-o", control).finish()
    assert find_new_runtime_versions(control)


def test_it_reads_and_catches_arrows_exceptions_under_an_older_libstdcxx(table):
    directory = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    older = [path for path in directory.glob("libstdc++.so.6.0.??") if int(path.suffix[1:]) < 36]
    if not older:
        pytest.skip("this system has no libstdc++ that is older than GCC 16's")
    corrupt = table.parent / "corrupt.parquet"
    corrupt.write_bytes(b"PAR1" + b"\xff" * 16 + b"\x10\0\0\0PAR1")
    code = NO_PYARROW + READ + f"print(read('{table}'))\nread('{corrupt}')"
    job = run(code, {"LD_PRELOAD": str(older[0])}, status=1)
    assert job.out == "[1.0, 2.0, 3.0]\n"
    assert f"Error: {corrupt}" in job.err


def test_it_reads_files_and_frames_without_pyarrow(table):
    frame = "__import__('polars').DataFrame({'a': [4, 5]})"
    job = run(NO_PYARROW + READ + f"print(read('{table}'), read({frame}))", {})
    assert job.out == "[1.0, 2.0, 3.0] [4.0, 5.0]\n"


@pytest.mark.parametrize("first", ["pyarrow.parquet", "ddpstream"])
def test_it_and_pyarrow_both_read_s3_and_the_process_exits_cleanly(
    first, beside_pyarrow, table, s3
):
    uri = s3.upload(table, "table")
    code = f"""import {first}{READ}
import pyarrow.parquet
print(read('{uri}'))
frame = pyarrow.parquet.read_table('{uri}?region=us-east-1&endpoint_override=127.0.0.1:{s3.port}&scheme=http')
print(read(frame), read('{uri}'))
"""  # noqa: E501
    job = run(code, s3.env | beside_pyarrow)
    assert job.out.split("]")[:3] == ["[1.0, 2.0, 3.0", "\n[1.0, 2.0, 3.0", " [1.0, 2.0, 3.0"]
    assert job.err == ""


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
def test_a_frame_has_the_row_groups_that_stored_states_depend_on(make, tmp_path):
    frame = {"a": np.arange(300_000)}
    pq.write_table(pa.table(frame), tmp_path / "frame.parquet", row_group_size=1 << 17)

    def first_batch(table):
        rows = ds.table(table, block_rows=100_000) | ds.Shuffle(0) | ds.Replicated()
        return next((rows | ds.Batch(50) | ds.ToArrays()).epoch(0)).x.tolist()

    assert first_batch(make(frame)) == first_batch(tmp_path / "frame.parquet")


@pytest.fixture(scope="module")
def server(tmp_path_factory, s3):
    """`s3` gives this process its dummy credentials."""
    folder = tmp_path_factory.mktemp("https")
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    Job(Path(sys.executable).with_name("openssl"), *request).finish()
    with Server(folder, certificate=certificate, key=key) as server:
        server.certificate = certificate
        yield server


def read_https(server, table, *before, status=0, **variables):
    env = server.env | {"AWS_ENDPOINT_URL": f"https://127.0.0.1:{server.https_port}"}
    env |= {"AWS_MAX_ATTEMPTS": "1", "AWS_CA_BUNDLE": "", "SSL_CERT_FILE": "", **variables}
    code = NO_PYARROW + READ + f"print(read('{server.upload(table, 'table')}'))"
    return run(code, env, *before, status=status)


def test_an_unknown_certificate_is_refused(server, table):
    assert "certificate" in read_https(server, table, status=1).err


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "AWS_CA_BUNDLE"])
def test_a_variable_names_the_certificates(name, server, table):
    assert read_https(server, table, **{name: str(server.certificate)}).out == "[1.0, 2.0, 3.0]\n"


def test_the_systems_certificates_are_found(server, table):
    """Only the reading process sees the server's certificate in their place."""
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    mount = f'mount --bind {server.certificate} {bundle} && exec "$@"'
    private = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    if os.geteuid() or not shutil.which("unshare") or subprocess.call([*private, "true"]):
        pytest.skip(f"mounting over {bundle} needs that file, root and unshare")
    assert read_https(server, table, *private).out == "[1.0, 2.0, 3.0]\n"
