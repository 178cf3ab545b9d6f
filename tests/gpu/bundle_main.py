"""The `__main__` of gpu-check.pyz. It extracts the archive and runs check.py from there."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def extract_bundle(archive, root):
    with zipfile.ZipFile(archive) as bundle:
        bundle.extractall(root)
    for program in root.glob("build/bin/*"):
        program.chmod(0o755)
    for path in root.glob("build/dist/*.whl"):
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(root / "build/site")


def main():
    with tempfile.TemporaryDirectory(prefix="ddpstream-gpu-check-") as root:
        extract_bundle(sys.argv[0], Path(root))
        return subprocess.call([sys.executable, "tests/gpu/check.py", *sys.argv[1:]], cwd=root)


if __name__ == "__main__":
    sys.exit(main())
