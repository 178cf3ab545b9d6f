"""Cluster, in Lightning: training data in memory, and validation from files of `torch.save`.

python examples/make_saved_lists.py lists
srun --nodes 2 --ntasks-per-node 8 python examples/python/cluster.py run 2 8 lists/*.pt
"""

import json
import sys

import lightning
import torch
from torch import Tensor, nn

import ddpstream as ds


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 4))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        x, y = batch
        return nn.functional.cross_entropy(self.layers(x), y)

    def validation_step(self, batch: list[Tensor]) -> None:
        x, y = batch
        logits = self.layers(x)
        self.log("val_loss", nn.functional.cross_entropy(logits, y), sync_dist=True)
        self.log("val_accuracy", (logits.argmax(1) == y).float().mean(), sync_dist=True)
        self.log("val_samples", float(len(y)), sync_dist=True, reduce_fx="sum")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.02)


def main(out: str, nodes: str, per_node: str, *files: str) -> None:
    torch.manual_seed(0)
    points = torch.rand(4096, 4) - 0.5  # Each one's class is its largest coordinate.
    dataset = torch.utils.data.TensorDataset(points, points.argmax(1))
    shuffled = ds.source(dataset) | ds.Shuffle(1) | ds.RankShard()
    train = ds.Loader(shuffled | ds.Batch(global_size=256) | ds.ToTensor())
    saved = ds.from_shards(sorted(files), torch.load) | ds.RankShard()
    valid = ds.Loader(saved | ds.Batch(64) | ds.ToTensor())

    options = {"default_root_dir": out, "logger": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        max_epochs=3, num_nodes=int(nodes), devices=int(per_node), **options
    )
    trainer.fit(Classifier(), train, valid)
    if trainer.is_global_zero:
        print(json.dumps({name: float(value) for name, value in trainer.callback_metrics.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
