"""The Hugging Face Trainer in one process."""

import datasets
import pytest
import tokenizers
import torch
import transformers
import trl
from frameworks import SAMPLES, Model
from language_models import DOCUMENTS, llama, padded
from transformers import TrainingArguments

import ddpstream as ds
from ddpstream.huggingface import Trainer

QUIET = {"use_cpu": True, "report_to": [], "disable_tqdm": True}


def loader(samples, size=1):
    return ds.Loader(samples | ds.RankShard(0, 1) | ds.Batch(size) | ds.ToTensor())


def train(batches, folder, checkpoint=None, **options):
    """Returns the samples that the model was given, and the steps that were taken."""
    model, seen = Model(), []
    model.layers.register_forward_hook(lambda _, x, __: seen.append(x[0][:, 0].tolist()))
    options |= {"num_train_epochs": 3, "save_steps": 99 if checkpoint else 1, **QUIET}
    trainer = Trainer(model, TrainingArguments(folder, **options), train_dataset=batches)
    steps = trainer.train(checkpoint and f"{folder}/checkpoint-{checkpoint}").global_step
    return seen, steps


PACKED = ds.Mix([[[2] * 2, [3] * 3, [5] * 5]], samples=1) | ds.Pack(1)
KINDS = {
    "indexed": (ds.source(SAMPLES[:3]) | ds.Shuffle(0), {}),
    "stream": (ds.from_factory(lambda epoch: SAMPLES[3 * epoch : 3 * epoch + 3]), {"max_steps": 6}),
    "uneven epochs": (PACKED | ds.Map(lambda row: SAMPLES[row.tokens[0]]), {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_checkpoint_resumes_with_the_batches_after_it(kind, tmp_path):
    samples, options = KINDS[kind]
    options = options | {"gradient_accumulation_steps": 2}
    plain = loader(samples)
    epochs = [[batch["x"][:, 0].tolist() for batch in plain] for _ in range(3)]
    steps = [epoch[i : i + 2] for epoch in epochs for i in range(0, len(epoch), 2)]
    for done in range(len(steps)):
        rest = [batch for step in steps[done:] for batch in step]
        assert train(loader(samples), tmp_path, done or None, **options) == (rest, len(steps))


def test_a_resume_with_another_global_batch_is_refused(tmp_path):
    samples = ds.source(SAMPLES[:4])
    train(loader(samples), tmp_path)
    with pytest.raises(ds.Error, match="the same global batch"):
        train(loader(samples, 2), tmp_path, 2)  # It would take half of an epoch for a whole one.
    assert len(train(loader(samples, 2), tmp_path, 2, ignore_data_skip=True)[0]) == 4


@pytest.mark.parametrize("samples", [ds.source(SAMPLES), ds.from_factory(lambda: SAMPLES)])
def test_the_stock_trainer_names_the_import(samples, tmp_path):
    with pytest.raises(ds.Error, match=r"from ddpstream\.huggingface import Trainer"):
        transformers.Trainer(Model(), TrainingArguments(tmp_path), train_dataset=loader(samples))


def test_an_ordinary_data_set_is_left_alone(tmp_path):
    def result(kind):
        arguments = TrainingArguments(tmp_path, save_strategy="no", **QUIET)
        trainer = kind(Model(), arguments, train_dataset=SAMPLES, eval_dataset=SAMPLES)
        return trainer.train().training_loss, trainer.evaluate()["eval_loss"]

    assert result(Trainer) == result(transformers.Trainer)


def test_a_schedule_free_optimizer_is_evaluated_with_its_average(tmp_path):
    def eval_loss(kind, data):
        options = {"optim": "schedule_free_adamw", "lr_scheduler_type": "constant", **QUIET}
        options |= {"learning_rate": 0.1, "per_device_train_batch_size": 8, "save_strategy": "no"}
        trainer = kind(Model(), TrainingArguments(tmp_path, **options), train_dataset=data)
        trainer.train()
        return trainer.evaluate(data)["eval_loss"]

    ours = eval_loss(Trainer, loader(ds.source(SAMPLES[:8]), 8))
    assert ours == pytest.approx(eval_loss(transformers.Trainer, SAMPLES[:8]), rel=1e-5)


def test_the_recipe_for_trl(tmp_path):
    class SFTTrainer(Trainer, trl.SFTTrainer):
        pass

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"end": 0}, "end"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end")
    options = {"optim": "sgd", "learning_rate": 0.1, "max_steps": 1, "max_grad_norm": 0, **QUIET}
    options |= {"gradient_accumulation_steps": 5, "bf16": False, "gradient_checkpointing": False}
    ours, alone = llama(), llama()
    dummy = datasets.Dataset.from_dict({"input_ids": [[0, 0]]})
    trainer = SFTTrainer(
        ours, trl.SFTConfig(tmp_path, **options), train_dataset=dummy, processing_class=tokenizer
    )
    rows = ds.source(DOCUMENTS) | ds.RankShard() | ds.Batch(2) | ds.ToTensor(collate=padded)
    trainer.train_dataset = ds.Loader(rows)
    trainer.train()
    alone(**padded(DOCUMENTS)).loss.backward()
    torch.optim.SGD(alone.parameters(), 0.1).step()
    torch.testing.assert_close(ours.state_dict(), alone.state_dict(), rtol=0, atol=1e-5)
