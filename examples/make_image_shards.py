"""Writes scikit-learn's digits as tar shards, sorted by class: make_image_shards.py FOLDER"""

import io
import sys
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    digits = load_digits()
    for shard, numbers in enumerate(np.array_split(digits.target.argsort(kind="stable"), 5)):
        with tarfile.open(folder / f"train-{shard:04}.tar", "w") as archive:
            for number in numbers:
                png = io.BytesIO()
                Image.fromarray((digits.images[number] * 15).astype(np.uint8)).save(png, "PNG")
                label = str(digits.target[number]).encode()
                for extension, data in ("png", png.getvalue()), ("cls", label):
                    member = tarfile.TarInfo(f"{number:05}.{extension}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
