"""Print the flags for building against this Python's `torch` or `pyarrow` wheel, one on each line.

Those that begin with -D or -i are the compiler's, and the rest the linker's. LibTorch's own CMake
files want a CUDA toolkit, and pyarrow has none. This needs only what pip has installed.
"""

import argparse
import importlib.util
import os
import re
import sys
from pathlib import Path

OLDEST_ARROW = 24


def folder_of(package: str) -> Path:
    """It does not import the package, which would take seconds."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"{sys.executable} has no {package}; install it with pip")
    return Path(spec.origin).parent


def home_of(package: str, header: str) -> Path:
    """The folder with the package's `include`. conda keeps that, and `lib`, in its prefix."""
    for home in (folder_of(package), Path(sys.prefix)):
        if (home / "include" / header).exists():
            return home
    sys.exit(f"the {package} of {sys.executable} has no {header}; install it with pip")


def linking(folder: Path, names: list[str]) -> list[str]:
    """Those of the libraries that exist. Some only register themselves, and must not be dropped."""
    found = [sorted(folder.glob(f"lib{name}.so*"))[:1] for name in names]
    paths = ",".join(str(path) for paths in found for path in paths)
    linked = f"-Wl,--push-state,--no-as-needed,{paths},--pop-state"
    return [f"-L{folder}", linked, f"-Wl,-rpath,{folder}"]


def pyarrow_flags() -> list[str]:
    root = home_of("pyarrow", "parquet/file_reader.h")
    config = (root / "include/arrow/util/config.h").read_text()
    major = int(re.findall(r"#define ARROW_VERSION_MAJOR (\d+)", config)[0])
    if major < OLDEST_ARROW:
        sys.exit(f"pyarrow {major} is too old; install {OLDEST_ARROW} or later")
    folder = root / "lib" if root == Path(sys.prefix) else root
    return [f"-isystem{root}/include", *linking(folder, ["parquet", "arrow_s3", "arrow"])]


def torch_flags() -> list[str]:
    root = home_of("torch", "ATen/ATen.h")
    includes = [root / "include", root / "include/torch/csrc/api/include"]
    # The wheel exports its own copies of parts of std::filesystem, and remove_all crashes. So the
    # real ones must come first.
    flags = ["-Wl,--push-state,--no-as-needed,-lstdc++,--pop-state"]
    flags += linking(root / "lib", ["torch", "torch_cpu", "torch_cuda", "c10", "c10_cuda"])
    if (root / "lib/libtorch_cuda.so").exists():
        # nccl.h must be the wheel's, since its structs change. The wheels lack the compiler's own
        # headers, crt/, but Triton, which torch requires, has them.
        includes += sorted(root.parent.glob("nvidia/*/include"))
        toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
        spare = [root.parent / "triton/backends/nvidia/include", toolkit, toolkit / "cccl"]
        flags += [f"-idirafter{path}" for path in spare if path.is_dir()]
        flags += ["-DUSE_C10D_NCCL"]
        for runtime in root.parent.glob("nvidia/*/lib/libcudart.so*"):
            flags += linking(runtime.parent, ["cudart"])
    return [*(f"-isystem{path}" for path in includes), *flags]


def main() -> None:
    wheels = {"pyarrow": pyarrow_flags, "torch": torch_flags}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", choices=wheels)
    print("\n".join(wheels[parser.parse_args().wheel]()))


if __name__ == "__main__":
    main()
