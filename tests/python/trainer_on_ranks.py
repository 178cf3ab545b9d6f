"""Models of transformers in the Trainer. Usage: torchrun --nproc-per-node 2 ... FOLDER"""

import sys

import pytest
import torch
import transformers
from devices import ON_CPU
from language_models import DOCUMENTS, bert, gpt2, llama, padded

import ddpstream as ds
from ddpstream.huggingface import Trainer


def train(model, rows, kind=Trainer, **options):
    """All the rows are one step, whose batches differ in size and leave a rank empty."""
    options |= {"optim": "sgd", "learning_rate": 0.1, "lr_scheduler_type": "constant"}
    options |= {"use_cpu": ON_CPU, "num_train_epochs": 1, "max_grad_norm": 0, "report_to": []}
    options |= {"gradient_accumulation_steps": 9, "save_strategy": "no", "disable_tqdm": True}
    arguments, loader = transformers.TrainingArguments(sys.argv[1], **options), ds.Loader(rows)
    trainer = kind(model, arguments, train_dataset=loader, eval_dataset=loader)
    return trainer.evaluate()["eval_loss"], trainer.train().training_loss


def check(make, collate, rows=None, **options):
    alone, ours = make(), make()
    loss = alone(**collate(DOCUMENTS)).loss
    loss.backward()
    torch.optim.SGD(alone.parameters(), 0.1).step()
    rows = rows or ds.source(DOCUMENTS) | ds.RankShard() | ds.Batch(1) | ds.ToTensor(
        collate=collate
    )
    losses = train(ours, rows, **options)
    assert losses == pytest.approx((loss.item(),) * 2, rel=1e-5), (losses, loss)
    torch.testing.assert_close(ours.cpu().state_dict(), alone.state_dict(), rtol=0, atol=1e-5)


def classified(documents):
    return padded(documents) | {"labels": torch.tensor([d[0] % 2 for d in documents])}


def shifted(documents):
    batch = padded(documents)
    return batch | {
        "shift_labels": torch.nn.functional.pad(batch["labels"][:, 1:], (0, 1), value=-100)
    }


class TensorParallel(Trainer):
    """Both ranks must get the same batches."""

    def _replica_size(self):
        return 2

    def training_step(self, model, inputs, *args):
        mine, both = inputs["input_ids"].tolist(), [None, None]
        torch.distributed.all_gather_object(both, mine)
        assert both == [mine, mine]
        return super().training_step(model, inputs, *args)


check(bert, classified)
check(lambda: bert(transformers.BertForMaskedLM), padded)
check(llama, padded, average_tokens_across_devices=False)
check(llama, shifted)
check(gpt2, padded)
check(llama, padded, kind=TensorParallel)
for make in (llama, gpt2):
    check(
        make,
        padded,
        ds.source(DOCUMENTS) | ds.Pack(10) | ds.RankShard() | ds.Batch(2) | ds.ToTensor(),
    )
print("all checked")
torch.distributed.destroy_process_group()
