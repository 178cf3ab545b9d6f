"""Write the cluster example's validation set: lists of (features, class) from torch.save."""

import argparse
from pathlib import Path

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to create")
    out = parser.parse_args().out
    out.mkdir(parents=True)
    torch.manual_seed(0)
    for number, size in enumerate([300, 41, 159]):
        points = [torch.rand(4) - 0.5 for _ in range(size)]
        torch.save([(point, int(point.argmax())) for point in points], out / f"part-{number}.pt")


if __name__ == "__main__":
    main()
