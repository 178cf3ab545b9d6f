"""The Hugging Face Trainer, fed by `Loader`s. It imports transformers, 4.57 or later."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, repeat
from typing import Any

import numpy as np
import torch
import transformers
from transformers.loss.loss_utils import LOSS_MAPPING, ForCausalLMLoss
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.trainer_utils import EvalLoopOutput, EvalPrediction

from ._batches.labels import IGNORED, count_labels, labels_of
from ._batches.tokens import PackedBatch
from ._batches.trees import is_tensor
from ._native import Error
from ._runtime.hosts import Host, data_parallel_group, require_version
from ._runtime.loader import Loader
from ._runtime.weights import Step

__all__ = ["Trainer"]

require_version("transformers", transformers.__version__)

_STATE = "ddpstream"  # The name of the loader's state in a checkpoint's trainer_state.json.


class Trainer(transformers.Trainer):
    """Takes a `Loader` for `train_dataset` and `eval_dataset`, and for `evaluate` and `predict`.

    The pipeline decides the batch size, the collation and the workers, and gives dicts of the
    model's arguments or packed rows. Ranks take the step of one process, evaluation counts every
    sample once, and a checkpoint resumes on exactly the samples that it had not seen. Any other
    data set is treated as the Trainer of transformers treats it.
    """

    control: Any
    compute_loss: Any
    _takes_loaders = True
    _feed: "_Feed | None" = None

    def _own(self, loader: Loader, accumulate: int = 1) -> Loader:
        Host.accelerate_is_ours = True
        own = Loader(
            loader.pipeline,
            accumulate=accumulate,
            count=loader.count or self._counter(),
            fill=True,  # Few of the library's models can take an empty batch.
            group=loader.group or data_parallel_group(self._replica_size()),
            pin_memory=loader.pin_memory or self.args.dataloader_pin_memory,
            check=loader.check,
        )
        own._site, loader._stand_in = loader._site, own
        return own

    def _replica_size(self) -> int:
        config = getattr(self.accelerator, "parallelism_config", None)
        return int(max(self.get_tp_size(), config.non_data_parallel_size if config else 1))

    def _counter(self) -> Any:
        """What a batch's loss covers, where the model shows that."""
        models = [m for m in self.model.modules() if isinstance(m, transformers.PreTrainedModel)]
        if not (models or self.model_accepts_loss_kwargs or self.compute_loss_func):
            return None
        shifted = any(map(_is_causal, models))

        def count(batch: Any) -> float | None:
            if isinstance(batch, PackedBatch):
                return None  # It knows its labels.
            if is_tensor(batch.get("shift_labels")):
                return count_labels({"labels": batch["shift_labels"]})
            labels = labels_of(batch)
            return count_labels(batch, shifted and labels.ndim > 1) if is_tensor(labels) else None

        return count

    def get_train_dataloader(self) -> Any:
        self._feed = None
        if not isinstance(self.train_dataset, Loader):
            return super().get_train_dataloader()
        loader = self._own(self.train_dataset, self.args.gradient_accumulation_steps)
        self._feed = _Feed(self, loader)
        # Around a data set of whole batches, it is what every version can skip the start of.
        options = {"batch_size": None, "collate_fn": _inputs_of, "generator": torch.Generator()}
        return torch.utils.data.DataLoader(self._feed, **options)  # type: ignore[arg-type]

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        chosen = self.eval_dataset if chosen is None else chosen
        if isinstance(chosen, Loader):
            return self._own(chosen)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._own(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def num_examples(self, dataloader: Any) -> Any:
        if self._feed and dataloader.dataset is self._feed:
            return self._feed.loader.pipeline.samples()
        return super().num_examples(dataloader)

    def get_total_train_batch_size(self, args: Any) -> Any:
        if not self._feed:
            return super().get_total_train_batch_size(args)
        plan = self._feed.loader.pipeline._plan_for(self._feed.loader.group)
        return plan.global_batch() * args.gradient_accumulation_steps

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: Any
    ) -> Any:
        if not self._feed:
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        loader, batches = self._feed.loader, list(islice(epoch_iterator, num_batches))
        if not batches:
            self.control.should_epoch_stop = True
            return [], None
        self.state.stateful_callbacks[_STATE] = loader.state_dict()
        # Without a length, some versions step only after a whole number of batches.
        missing = 0 if self._feed.is_sized else num_batches - len(batches)
        self._feed.steps = deque([*repeat(None, missing), *list(loader._recent)[-len(batches) :]])
        return [*({} for _ in range(missing)), *batches], None

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        if not self._feed:
            return super().training_step(model, inputs, num_items_in_batch)
        feed, none = self._feed, torch.zeros((), device=self.args.device)
        if step := feed.steps.popleft():
            self.current_gradient_accumulation_steps = 1  # The weight allows for those.
            feed.loader._has_weighed = True
            with self._loss_of(step, step.weight() / step.accumulate):
                feed.losses.append(super().training_step(model, inputs, None))
        if feed.steps:
            return none
        # The Trainer reports this rank's sum, which is right only as the mean over all ranks.
        loss, feed.losses = sum(feed.losses, none), []
        return self.accelerator.reduce(loss, "mean")

    @contextmanager
    def _loss_of(self, step: Step, weight: float) -> Iterator[None]:
        """Has any subclass's `compute_loss` give this batch's own mean, times `weight`.

        A model may take `num_items_in_batch` and ignore it. Given its own batch's, it need not.
        """
        compute_loss, averages = self.compute_loss, self.args.average_tokens_across_devices
        takes_items = self.model_accepts_loss_kwargs or self.compute_loss_func

        def weighted(model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            items = torch.tensor(step.items or 1, dtype=torch.float32, device=self.args.device)
            kwargs["num_items_in_batch"] = items if takes_items and "labels" in inputs else None
            loss = compute_loss(model, inputs, *args, **kwargs)
            return (loss if weight else loss.nan_to_num()) * weight if is_tensor(loss) else loss

        self.compute_loss, self.args.average_tokens_across_devices = weighted, False
        try:
            yield
        finally:
            del self.compute_loss
            self.args.average_tokens_across_devices = averages

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        if not isinstance(dataloader, Loader):
            arguments = description, prediction_loss_only, ignore_keys, metric_key_prefix
            return super().evaluation_loop(dataloader, *arguments)
        loss_only = prediction_loss_only or self.args.prediction_loss_only
        self.model.eval()
        if callable(getattr(self.optimizer, "eval", None)):  # A schedule-free one has that.
            self.optimizer.eval()
        self.callback_handler.eval_dataloader = dataloader
        outputs = []
        for inputs in map(_inputs_of, dataloader):
            step = dataloader._recent[-1]
            with self._loss_of(step, 1):
                loss, logits, labels = self.prediction_step(
                    self.model, inputs, loss_only, ignore_keys
                )
            if logits is not None and self.preprocess_logits_for_metrics:
                logits = self.preprocess_logits_for_metrics(logits, labels)
            mean = None if loss is None else loss.item()
            logits, labels = _on_host(logits), _on_host(labels)
            share = step.items / max(step.count, 1)
            rows = range(step.count)
            outputs.append([(mean, share, _row(logits, i), _row(labels, i)) for i in rows])
            self.control = self.callback_handler.on_prediction_step(
                self.args, self.state, self.control
            )
        samples = dataloader.gather(outputs)
        if not samples:
            raise Error("the validation data has no samples; check its source, filters and split")
        losses, shares, logits, labels = map(_stacked, zip(*samples, strict=True))

        metrics = {}
        if self.compute_metrics and logits is not None and labels is not None:
            metrics = self.compute_metrics(EvalPrediction(predictions=logits, label_ids=labels))
        if losses is not None:
            metrics["loss"] = (losses * shares)[shares > 0].sum() / shares.sum()
        prefix = metric_key_prefix + "_"
        metrics = {
            prefix + name.removeprefix(prefix): value.item() if hasattr(value, "item") else value
            for name, value in metrics.items()
        }
        return EvalLoopOutput(logits, labels, metrics, len(samples))


class _Feed(torch.utils.data.IterableDataset[Any]):
    """The training loader as the Trainer counts it."""

    def __init__(self, trainer: Trainer, loader: Loader) -> None:
        self.trainer, self.loader, self.is_first = trainer, loader, True
        self.steps: deque[Step | None] = deque()  #: Of the batches that the Trainer has taken.
        self.losses: list[Any] = []  #: Of those that it has trained on, in this step.
        args, pipeline = trainer.args, loader.pipeline
        # The Trainer asks for the length once, so epochs that differ in it need max_steps.
        self.is_sized = pipeline.indexed and not pipeline._traits.lengths_vary
        if pipeline.indexed and not self.is_sized and args.max_steps <= 0:
            epochs = range(math.ceil(args.num_train_epochs))
            parts = (min(args.num_train_epochs - e, 1) * self._updates(e) for e in epochs)
            args.max_steps = math.ceil(sum(parts))

    def _updates(self, epoch: int) -> int:
        return math.ceil(self.loader._length(epoch) / self.loader.accumulate)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.is_sized:
            raise TypeError("these epochs have no fixed length")
        return self.loader._length()

    def __iter__(self) -> Iterator[Any]:
        if self.is_first and self.trainer.state.global_step:
            yield from repeat(None, self._resume())
        self.is_first, was_resumed = False, self.loader._step > 0
        yield from self.loader._batches()
        if was_resumed and not self.loader._counts:  # The checkpoint had ended its epoch.
            yield from self.loader._batches()

    def _resume(self) -> int:
        """Returns the batches that the Trainer is going to skip."""
        trainer, loader = self.trainer, self.loader
        done: int = trainer.state.global_step
        epoch, done = divmod(done, self._updates(0)) if self.is_sized else (0, done)
        if trainer.args.ignore_data_skip:
            loader.set_epoch(epoch)
            return 0
        skipped, state = done * loader.accumulate, trainer.state.stateful_callbacks.get(_STATE)
        if state:
            loader.load_state_dict(state)
        place = (loader.epoch + 1, 0) if loader._is_at_end() else (loader.epoch, loader._step)
        if not state or (self.is_sized and place != (epoch, skipped)):
            raise Error(
                "the checkpoint's loader is not where the Trainer's count of steps puts it."
                " Resuming needs the same global batch, as Batch(global_size=...) gives, and epochs"
                " of the same length. With ignore_data_skip, it begins an epoch afresh."
            )
        return skipped


def _inputs_of(batch: Any) -> Any:
    return batch.model_inputs() if isinstance(batch, PackedBatch) else batch


def _is_causal(model: Any) -> bool:
    """Whether it shifts its labels."""
    by_loss = LOSS_MAPPING.get(getattr(model, "loss_type", None)) is ForCausalLMLoss
    by_name = type(model).__name__ in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()
    return bool((by_loss or by_name) and not model.config.is_encoder_decoder)


def _on_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_on_host(part) for part in value)
    if value is None:
        return None
    return (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy()


def _row(value: Any, i: int) -> Any:
    if isinstance(value, tuple):
        return tuple(_row(part, i) for part in value)
    return None if value is None else value[i]


def _stacked(rows: tuple[Any, ...]) -> Any:
    """Rows of different lengths are padded as the Trainer's own loop pads them."""
    if rows[0] is None:
        return None
    if isinstance(rows[0], tuple):
        return tuple(_stacked(column) for column in zip(*rows, strict=True))
    shapes = {np.shape(row) for row in rows}
    if len(shapes) == 1:
        return np.array(rows)
    whole = np.full((len(rows), *np.max([*shapes], axis=0)), IGNORED, rows[0].dtype)
    for place, row in zip(whole, rows, strict=True):
        place[tuple(map(slice, row.shape))] = row
    return whole
