"""The fine-tuning example and TRL's recipe, on a tiny model of the same kind as SmolLM2."""

import runpy

import datasets
import numpy as np
import pytest
import tokenizers
import torch
import transformers
import trl
from programs import ROOT, torchrun, wait_until

import ddpstream as ds
from ddpstream.huggingface import Trainer

EXAMPLE = ROOT / "examples/python/finetune.py"
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} end {% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)
WORDS = ["end", "user", "assistant", *map(str, range(30))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has a model, and chats in which the assistant repeats the user."""
    folder, random = tmp_path_factory.mktemp("chats"), np.random.default_rng(0)
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, "end")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="end", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder / "model")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder / "model")

    def chat():
        texts = [
            " ".join(random.choice(WORDS[3:], random.integers(1, 20)))
            for _ in range(random.integers(1, 4))
        ]
        return [{"role": role, "content": text} for text in texts for role in ("user", "assistant")]

    for name, count in ("train-0", 1000), ("train-1", 700), ("few", 12):
        datasets.Dataset.from_dict({"messages": [chat() for _ in range(count)]}).to_parquet(
            folder / f"{name}.parquet"
        )
    return folder


def few_chats(folder, tmp_path):
    """The model, the tokenizer, the packed rows, and the mean loss of the chats one by one."""
    example = runpy.run_path(EXAMPLE)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    total = count = 0
    for row in datasets.Dataset.from_parquet(
        str(folder / "few.parquet"), cache_dir=tmp_path / "hf"
    ):
        chat = {
            name: torch.tensor([values])
            for name, values in example["encode"](tokenizer, row).items()
        }
        answers = sum(len(m["content"].split()) + 1 for m in row["messages"][1::2])
        assert (chat["labels"] != -100).sum() == answers
        total, count = total + model(**chat).loss * answers, count + answers
    rows = example["packed_chats"](folder / "few.parquet", tokenizer, tmp_path / "tokens")
    assert rows.samples() < 6
    return model, tokenizer, rows, total / count


def test_the_loss_is_that_of_the_same_chats_unpacked(folder, tmp_path):
    unpacked = few_chats(folder, tmp_path)[-1]
    [report] = (
        torchrun(2, EXAMPLE, tmp_path / "run", folder / "few.parquet", folder / "model")
        .finish()
        .json
    )
    assert report["first loss"] == pytest.approx(unpacked.item(), rel=1e-5)


def test_killed_on_two_ranks_and_resumed_on_three(folder, tmp_path):
    def start(ranks, name):
        return torchrun(
            ranks, EXAMPLE, tmp_path / name, folder / "train-*.parquet", folder / "model"
        )

    [unbroken] = start(2, "unbroken").finish().json
    assert unbroken["last loss"] < unbroken["first loss"]
    victim = start(2, "run")
    wait_until((tmp_path / "run/last.pt").exists)
    victim.kill()
    victim.finish(-9)
    [resumed] = start(3, "run").finish().json
    assert 0 < resumed["steps"] < unbroken["steps"]
    weights = (torch.load(tmp_path / name / "last.pt")["model"] for name in ("run", "unbroken"))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-5)


def test_the_recipe_for_trl_takes_the_step_of_the_unpacked_chats(folder, tmp_path):
    class SFTTrainer(Trainer, trl.SFTTrainer):
        pass

    expected, tokenizer, rows, loss = few_chats(folder, tmp_path)
    loss.backward()
    torch.optim.SGD(expected.parameters(), 0.5).step()
    options = {
        "use_cpu": True,
        "bf16": False,
        "report_to": [],
        "save_strategy": "no",
        "max_steps": 1,
    }
    config = trl.SFTConfig(tmp_path, optim="sgd", learning_rate=0.5, max_grad_norm=0, **options)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder / "model")
    dummy = datasets.Dataset.from_dict({"input_ids": [[0, 0]]})
    trainer = SFTTrainer(model, config, train_dataset=dummy, processing_class=tokenizer)
    trainer.train_dataset = ds.Loader(rows | ds.RankShard() | ds.Batch(6) | ds.ToTensor())
    trainer.train()
    assert trainer.train_dataset.report().samples == rows.samples()
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=1e-6)
