"""Build build/gpu-check.pyz, which runs the GPU checks on a host that has no compiler or network.

`./dev gpu-bundle` runs this after it has built the wheel. The archive has the repository's layout,
so the tests in it run unchanged.
"""

import argparse
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIRECTORY = ROOT / "build/gpu"
BUNDLE = ROOT / "build/gpu-check.pyz"
MAX_BUNDLE_BYTES = 45_000_000
SOURCE_PATTERNS = [
    "pyproject.toml",
    "benchmarks/*.py",
    "examples/*.py",
    "tests/gpu/*.py",
    "tests/programs/*.py",
    "tests/programs/stored/**/*.*",
    "tests/python/*.py",
]


def read_output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def build_programs(python, compiler):
    options = [f"-DDDPSTREAM_WHEELS={python}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    options += ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    options += [f"-DTHIRD_PARTY_HEADERS={sys.prefix}/include", "--log-level=ERROR"]
    configure = ["cmake", "-GNinja", "-S", ROOT / "tests/gpu", "-B", BUILD_DIRECTORY, *options]
    job_count = str(len(os.sched_getaffinity(0)))
    for command in (configure, ["cmake", "--build", BUILD_DIRECTORY, "--parallel", job_count]):
        if subprocess.run(command).returncode:
            sys.exit(f"gpu-bundle: the programs did not build against {python}; see above")


def copy_runtime_libraries(compiler):
    """The host's libstdc++ and libgcc may be older than the compiler's."""
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        source = read_output(compiler, f"-print-file-name={name}")
        strip = read_output(compiler, "-print-prog-name=strip")
        subprocess.run([strip, source, "-o", BUILD_DIRECTORY / name], check=True)
        yield BUILD_DIRECTORY / name


def write_bundle(versions, runtime_libraries):
    with zipfile.ZipFile(BUNDLE, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.write(ROOT / "tests/gpu/bundle_main.py", "__main__.py")
        bundle.writestr("versions.json", json.dumps(versions))
        for pattern in SOURCE_PATTERNS:
            for path in ROOT.glob(pattern):
                bundle.write(path, path.relative_to(ROOT))
        for path in (BUILD_DIRECTORY / "bin").iterdir():
            bundle.write(path, f"build/bin/{path.name}")
        for path in runtime_libraries:
            bundle.write(path, f"build/lib/{path.name}")
        [wheel] = (ROOT / "build/dist").glob("*.whl")
        bundle.write(wheel, f"build/dist/{wheel.name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python with the host's versions of torch and pyarrow")
    parser.add_argument("compiler")
    args = parser.parse_args()
    versions = json.loads(read_output(args.python, ROOT / "tests/gpu/versions.py"))
    build_programs(args.python, args.compiler)
    write_bundle(versions, copy_runtime_libraries(args.compiler))
    size = BUNDLE.stat().st_size
    if size > MAX_BUNDLE_BYTES:
        sys.exit(f"gpu-bundle: {BUNDLE} has {size} bytes, and the limit is {MAX_BUNDLE_BYTES}")
    print(f"gpu-bundle: wrote {BUNDLE} ({size / 1e6:.0f} MB) for {versions}", file=sys.stderr)


if __name__ == "__main__":
    main()
