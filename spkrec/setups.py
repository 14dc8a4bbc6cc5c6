"""The shipped configs, and the part of them that describes a system."""

from pathlib import Path
from typing import Any

from spkrec.errors import InputError

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
CONFIGS, EXPERIMENTS = _ROOT / "configs", _ROOT / "experiments"


def system_spec(config: dict[str, Any]) -> dict[str, Any]:
    """The spec of the System that a resolved config describes."""
    model, normalization = config["model"], config["normalization"]
    steps = {name: _step_spec(step) for name, step in config["steps"].items() if step is not None}
    # A step may stand in the model's place. Its `model`, or else cosine scoring, then follows it.
    while str(model.get("_target_")).startswith("spkrec.steps."):
        step = dict(model)
        model = step.pop("model", {"_target_": "spkrec.models.Cosine", "stream": step.get("stream", "audio")})
        name = step["_target_"].rpartition(".")[2].lower()
        if name in steps:
            raise InputError(f"the model is a step called {name}, and so is steps.{name}; rename that one")
        steps[name] = _step_spec({"stream": model.get("stream", "audio"), **step})
    if normalization["method"] not in (None, "none"):
        model = {"_target_": "spkrec.scoring.Normalized", "model": model, **normalization}
    return {
        "_target_": "spkrec.recognizer.System",
        "front_ends": {"audio": config["features"], **config["streams"]},
        "steps": steps,
        "model": model,
        "channel": config["channel"],
        "augment": config["augment"],
        "remove_offset": config["remove_offset"],
        # The `*_gate` rates belong to the model, whose config copies them with ${decision.…}.
        "decision": {key: value for key, value in config["decision"].items() if not key.endswith("_gate")},
    }


def _step_spec(step: dict[str, Any]) -> dict[str, Any]:
    """Mark a step's network and loss as partial, since their sizes are known only from the data."""
    spec = dict(step)
    for key in ("network", "loss"):
        if isinstance(step.get(key), dict):  # it is empty if the group was not chosen
            spec[key] = {**step[key], "_partial_": True} if step[key] else None
    return spec


def experiment_config(name: str) -> dict[str, Any]:
    """A shipped experiment's settings, composed as Hydra would, but without importing Hydra."""
    from omegaconf import OmegaConf  # commands that only load a model file never need it

    names = sorted(path.stem for path in EXPERIMENTS.glob("*.yaml"))
    if name not in names:
        raise InputError(f"there is no experiment {name!r}; choose from {', '.join(names)}")
    choices: dict[str, str] = {}

    def read(path: Path) -> Any:
        """A config merged over the files in its `defaults`. Its `group: option` lines go into `choices`."""
        node: Any = OmegaConf.load(path)
        bases = []
        for item in node.pop("defaults", []):
            if not isinstance(item, str):
                choices.update(
                    {key.removeprefix("override ").lstrip("/"): option for key, option in item.items()}
                )
            elif item != "_self_":
                bases.append(read(path.with_name(f"{item}.yaml")))
        return OmegaConf.merge(*bases, node)

    config, overlay = read(CONFIGS / "config.yaml"), read(EXPERIMENTS / f"{name}.yaml")
    for key, option in list(choices.items()):
        group, _, package = key.partition("@")
        if option and not group.startswith("hydra"):
            OmegaConf.update(config, package or group, read(CONFIGS / group / f"{option}.yaml"))
    merged: Any = OmegaConf.merge(config, overlay)
    if merged.pop("hydra", {}).get("mode") == "MULTIRUN":
        raise InputError(f"{name} is a sweep; choose an experiment that is a single run")
    return OmegaConf.to_container(merged, resolve=True)  # type: ignore[return-value]
