"""Which of the config's `trainer` settings go to the Trainer of which stage."""

import difflib
import inspect
from typing import Any

from spkrec.errors import InputError

PLACEMENT = ("accelerator", "devices", "num_nodes", "threads", "strategy", "_target_")  # see hardware.py
LISTED = ("max_epochs", "precision", "gradient_clip_val", "accumulate_grad_batches", "log_every_n_steps")
# The others concern minibatches and gradients, which a pass over all the data does not have.
FOR_PASSES = (
    *("max_epochs", "max_steps", "max_time", "deterministic", "benchmark", "detect_anomaly", "profiler"),
    *("enable_progress_bar", "enable_checkpointing", "default_root_dir"),
)
NO_EFFECT_ON_RESULTS = (*PLACEMENT, "log_every_n_steps", "enable_progress_bar", "default_root_dir")
RESERVED = {
    "logger": "use the group logger=",
    "callbacks": "use the group callbacks=, or +callbacks.NAME._target_=",
    "plugins": "the ranks' environment is spkrec's own",
    "use_distributed_sampler": "each rank is given its own share already",
}


def check_arguments(trainer: dict[str, Any]) -> None:
    strategy = trainer.get("strategy", "auto")
    if not str(strategy).startswith(("auto", "ddp")):
        raise InputError(f"trainer.strategy={strategy}: several ranks always use a form of ddp")
    epochs = trainer.get("max_epochs")
    if epochs is not None and not (isinstance(epochs, int) and epochs > 0):
        raise InputError(f"trainer.max_epochs={epochs}: give a whole number from 1 up, or null")
    for key in trainer.keys() - {*PLACEMENT, *LISTED}:
        from lightning.pytorch import Trainer  # it takes seconds, so only added keys are looked up

        known = inspect.signature(Trainer).parameters
        if key in RESERVED:
            raise InputError(f"trainer.{key} cannot be set: {RESERVED[key]}")
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            raise InputError(
                f"there is no setting trainer.{key}" + (f"; did you mean {close[0]}?" if close else "")
            )


def stage_arguments(trainer: dict[str, Any], by_gradient: bool) -> dict[str, Any]:
    """Those that are set, less the placement."""
    given = {key: value for key, value in trainer.items() if value is not None and key not in PLACEMENT}
    return given if by_gradient else {key: value for key, value in given.items() if key in FOR_PASSES}


def deciding(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that can change a result."""
    return {key: value for key, value in arguments.items() if key not in NO_EFFECT_ON_RESULTS}
