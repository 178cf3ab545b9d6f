"""Print the versions of the wheels that the bundle's programs link, as JSON."""

import importlib.util
import json
import sys
from importlib.metadata import version


def get_linked_versions():
    """Exits with a one-line message if this Python lacks a package that every check needs."""
    missing = [name for name in ("torch", "pyarrow", "numpy") if not importlib.util.find_spec(name)]
    if missing:
        sys.exit(f"gpu-check: {sys.executable} has no {', '.join(missing)}; use a Python that has")
    # PyPI's torch has no local version such as +cu130, but is otherwise the same build.
    return {name: version(name).partition("+")[0] for name in ("torch", "pyarrow")}


if __name__ == "__main__":
    print(json.dumps(get_linked_versions()))
