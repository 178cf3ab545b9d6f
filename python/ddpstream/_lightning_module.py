"""What stands in for the methods of a LightningModule while it runs on `Loader`s."""

import inspect
import math
import sys
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

from ._batches.trees import emptied, is_tensor, map_tensors
from ._native import Error
from ._ranks import distributed, gather_from_ranks
from ._runtime.hosts import Host


@lru_cache(8)
def parameters(function: Any) -> Any:
    return inspect.signature(function).parameters


def pause_metrics(module: Any, paused: ExitStack) -> None:
    """Has TorchMetrics pass over a batch. Many fail on an empty one, and would count a filler."""
    torch, metrics = sys.modules["torch"], sys.modules.get("torchmetrics")
    for metric in module.modules() if metrics else ():
        if metrics and isinstance(metric, metrics.Metric) and not metric.dist_sync_on_step:
            paused.callback(setattr, metric, "update", metric.update)
            paused.callback(delattr, metric, "forward")
            metric.update = metric.forward = lambda *_, **__: torch.zeros((), device=module.device)


def drop_prediction(module: Any, restore: ExitStack) -> None:
    """The model still runs on a filler, since other ranks may wait for it."""
    predict = module.predict_step

    def predict_nothing(*args: Any, **kwargs: Any) -> Any:
        prediction = predict(*args, **kwargs)
        try:
            return emptied(prediction)
        except Error:  # It is no container of tensors.
            return None

    module.predict_step = predict_nothing
    restore.callback(delattr, module, "predict_step")


_EMPTY = {"sum": 0.0, "max": -math.inf, "min": math.inf}  # What changes no such reduction.


def log(module: Any, name: str, value: Any, *args: Any, **options: Any) -> None:
    """Stands in for `module.log`. It weighs a batch's value by what this rank has of the batch."""
    original = type(module).log
    run: Any = next((run for run in Host.active if getattr(run, "module", None) is module), None)
    hook = module._current_fx_name or ""
    is_number = is_tensor(value) or isinstance(value, int | float)  # And no TorchMetric.
    is_of_batch = hook.endswith(("_step", "_batch_end")) and hook != "on_before_optimizer_step"
    is_of_epoch = is_number and hook.endswith("_epoch_end")
    if run and run.has_had_empty_batch and is_of_epoch and math.isnan(value):
        raise Error(
            f"{name!r} is NaN, as is the mean of the empty batch that this rank has had. Leave"
            " empty batches out of your own sums, or log it in each step with sync_dist=True."
        )
    if not (run and run.batch and is_number and is_of_batch):
        return original(module, name, value, *args, **options)  # type: ignore[no-any-return]

    options |= zip(list(parameters(original))[3:], args, strict=False)
    step = run.batch[0][1]
    size = (options.get("batch_size") or step.items) if step.count else 0
    is_synced = options.get("sync_dist") and not options.get("rank_zero_only") and distributed()
    on_step = run.trainer.training if options.get("on_step") is None else options["on_step"]
    reduction = options.get("reduce_fx", "mean")
    reduction = getattr(reduction, "__name__", reduction).lower()
    if not size and on_step and not is_synced:
        return None
    torch = sys.modules["torch"]
    value = torch.as_tensor(value, device=module.device, dtype=_precise(value))
    if not size and (reduction in ("mean", "avg") or not step.count):
        value = torch.full_like(value, _EMPTY.get(reduction, 0.0))
    size = torch.tensor(size, dtype=torch.float32, device=value.device)  # A count would be rounded.
    if is_synced and on_step and reduction in ("mean", "avg"):
        sums = torch.stack([value.detach().reshape(()) * size, size])
        total, size = run.trainer.strategy.reduce(sums, options.get("sync_dist_group"), "sum")
        value = total / size.clamp(min=1e-30)
    return original(module, name, value, **options | {"batch_size": size})  # type: ignore[no-any-return]


def _precise(value: Any) -> Any:
    torch = sys.modules["torch"]
    is_double = torch.float64 in (getattr(value, "dtype", None), torch.get_default_dtype())
    return torch.float64 if is_double else torch.float32


def all_gather(module: Any, data: Any, group: Any = None, sync_grads: bool = False) -> Any:
    """Stands in for `module.all_gather`, which hangs or aborts on tensors that differ in shape."""
    shapes: list[Any] = []
    map_tensors(data, lambda tensor: shapes.append(tensor.shape))
    if distributed() and any(other != shapes for other in gather_from_ranks(shapes, group)):
        raise Error(
            "all_gather needs tensors of the same shape on all ranks, and a Loader pads no rank's"
            " batches. Join a pass's outputs with loader.gather(outputs), or in training use"
            " Batch(size, drop_last=True)."
        )
    return type(module).all_gather(module, data, group, sync_grads)


STAND_INS = log, all_gather
