"""Fine-tunes a Hugging Face model on chats in Parquet, with prompts masked and rows packed.

torchrun --nproc-per-node 2 examples/python/finetune.py run 'chats/*.parquet' \\
    HuggingFaceTB/SmolLM2-135M-Instruct

The chats are a column `messages` of roles and contents, as on the Hub. They are tokenised once for
the whole job. Kill it, and start it again on any number of ranks. It ends with the same weights.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import ddpstream as ds


def encode(tokenizer: Any, row: ds.Row) -> dict[str, list[int]]:
    """Only the assistant's turns get labels."""
    messages = row["messages"]
    tokens_of = partial(tokenizer.apply_chat_template, return_dict=False)
    tokens = tokens_of(messages)
    labels = [-100] * len(tokens)
    for turn, message in enumerate(messages):
        if message["role"] == "assistant":
            first = len(tokens_of(messages[:turn], add_generation_prompt=True))
            end = len(tokens_of(messages[: turn + 1]))
            labels[first:end] = tokens[first:end]
    return {"input_ids": tokens, "labels": labels}


def packed_chats(files: str, tokenizer: Any, folder: str) -> ds.Pipeline[ds.PackedRow]:
    chats = ds.parquet(files, columns=["messages"]) | ds.Map(partial(encode, tokenizer))
    return chats | ds.Materialize(folder) | ds.Pack(256, too_long="drop")


def main(out: str, files: str, name: str) -> None:
    dist.init_process_group("gloo")
    rows = packed_chats(files, AutoTokenizer.from_pretrained(name), f"{out}/tokens")
    # With the lanes and the global batch fixed, a step is the same on any number of ranks.
    batches = rows | ds.Shuffle(0, lanes=6) | ds.RankShard() | ds.Batch(global_size=6)
    loader = ds.Loader(batches | ds.ToTensor(), fill=True)

    pretrained = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = torch.nn.parallel.DistributedDataParallel(pretrained.train())
    sgd = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    parts: dict[str, Any] = {"model": model, "optimizer": sgd, "loader": loader}
    checkpoint = Path(out) / "last.pt"
    if checkpoint.exists():
        for part, state in torch.load(checkpoint).items():
            parts[part].load_state_dict(state)

    def save() -> None:
        if dist.get_rank() == 0:
            torch.save({key: part.state_dict() for key, part in parts.items()}, f"{out}/draft")
            Path(out, "draft").replace(checkpoint)

    losses = []
    for batch in loader:
        loss = loader.weigh(model(**batch.model_inputs()).loss)  # By its labels, among all ranks'
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        dist.all_reduce(total := loss.detach())
        losses.append(total.item() / dist.get_world_size())
        if len(losses) % 10 == 0:
            save()
    save()
    if dist.get_rank() == 0:
        print(json.dumps({"steps": len(losses), "first loss": losses[0], "last loss": losses[-1]}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
