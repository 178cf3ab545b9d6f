"""Retrieval, in the Hugging Face Trainer: in-batch negatives from all ranks.

torchrun --nproc-per-node 2 examples/python/retrieval.py run
"""

import json
import sys
from typing import Any

import datasets
import torch
import torch.distributed as dist
import transformers
from torch import Tensor, nn

import ddpstream as ds
from ddpstream.huggingface import Trainer


class Towers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.document = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, queries: Tensor, documents: Tensor) -> dict[str, Tensor]:
        mine = self.document(documents)
        everyone = [torch.empty_like(mine) for _ in range(dist.get_world_size())]
        dist.all_gather(everyone, mine.detach())
        everyone[dist.get_rank()] = mine  # Only this rank's own carry a gradient.
        scores = self.query(queries) @ torch.cat(everyone).T
        matches = dist.get_rank() * len(mine) + torch.arange(len(mine), device=mine.device)
        return {"loss": nn.functional.cross_entropy(scores, matches)}


def collate(pairs: list[dict[str, Any]]) -> dict[str, Tensor]:
    return {name: torch.tensor([pair[name] for pair in pairs]) for name in pairs[0]}


def main(out: str) -> None:
    torch.manual_seed(0)
    queries = torch.randn(2050, 8)
    columns = {"queries": queries.tolist(), "documents": queries.flip(1).tolist()}
    pairs = ds.source(datasets.Dataset.from_dict(columns)) | ds.Shuffle(0) | ds.RankShard()
    # torch's all_gather needs batches of one size.
    batches = pairs | ds.Batch(global_size=64, drop_last=True) | ds.ToTensor(collate=collate)

    arguments = transformers.TrainingArguments(
        out, learning_rate=0.05, use_cpu=not torch.cuda.is_available(), logging_steps=32
    )
    trainer = Trainer(Towers(), arguments, train_dataset=ds.Loader(batches))
    trainer.train()
    if trainer.is_world_process_zero():
        last = trainer.state.log_history[-2]
        print(json.dumps({"steps": last["step"], "loss": last["loss"]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
