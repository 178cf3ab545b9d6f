"""A small language model over bytes, on a mix of two packed sources, in plain PyTorch.

torchrun --nproc-per-node 2 examples/python/language_model.py run 'docs/**/*.md' 'tests/core/*.cpp'

Kill it, and start it again on any number of ranks. It ends with the same weights.
"""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

import ddpstream as ds

LENGTH, WIDTH = 128, 32


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.attention = nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Sequential(nn.Linear(WIDTH, 128), nn.GELU(), nn.Linear(128, 256))

    def forward(self, batch: ds.PackedBatch) -> Tensor:
        x = self.tokens(batch.tokens) + self.positions(batch.positions)
        sees = (batch.segments[:, :, None] == batch.segments[:, None, :]).tril()
        queries, keys, values = self.attention(x).chunk(3, -1)
        logits: Tensor = self.head(x + scaled_dot_product_attention(queries, keys, values, sees))
        return logits


def rows_of(files: str) -> ds.Pipeline:
    return ds.lines(files) | ds.Map(str.encode) | ds.Pack(LENGTH)


def main(out: str, prose: str, code: str) -> None:
    dist.init_process_group("gloo")
    # With the lanes and the global batch fixed, a step is the same on any number of ranks.
    mix = ds.Mix([(rows_of(prose), 0.7), (rows_of(code), 0.3)], samples=1200, lanes=6)
    loader = ds.Loader(mix | ds.RankShard() | ds.Batch(global_size=12) | ds.ToTensor())

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Model())
    sgd = torch.optim.SGD(model.parameters(), 0.3, momentum=0.9)
    parts: dict[str, nn.Module | torch.optim.Optimizer | ds.Loader]
    parts = {"model": model, "optimizer": sgd, "loader": loader}
    checkpoint = Path(out) / "last.pt"
    checkpoint.parent.mkdir(exist_ok=True)
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    steps, loss = 0, torch.tensor(torch.nan)
    for steps, batch in enumerate(loader, 1):
        loss = cross_entropy(model(batch).flatten(0, 1), batch.labels.flatten())
        sgd.zero_grad()
        torch.autograd.backward(loader.weigh(loss))  # By its labels, among those of all ranks
        sgd.step()
        if steps % 10 == 0 and dist.get_rank() == 0:
            torch.save({name: part.state_dict() for name, part in parts.items()}, f"{out}/draft")
            Path(out, "draft").replace(checkpoint)
    if dist.get_rank() == 0:
        print(json.dumps({"steps": steps, "loss": loss.item()}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
