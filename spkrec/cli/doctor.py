"""`spkrec doctor`: report the installation and, on a card, choose the Triton kernels that it will use."""

import contextlib
import io
import json
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import torch

from spkrec import kernels
from spkrec.cli import main
from spkrec.diagnosis.cases import KERNELS, Kernel
from spkrec.diagnosis.checks import try_kernel
from spkrec.diagnosis.children import Failure, in_child
from spkrec.diagnosis.installation import describe_installation
from spkrec.kernels import verdicts
from spkrec.training.hardware import Hardware

Finding = dict[str, Any]  # a check's results as --json prints them, or {"failure": cause}

TOTAL_SECONDS, CHILD_SECONDS = 280, 60
WINNING_SHARE = 0.9  # a kernel must take less than this share of the torch form's time; the rest is noise
MAX_DIFFERENCE = 0.02  # between two devices' scores, on average, as a share of the scores' spread
CORPUS = "data.speakers=6 data.background_speakers=8 data.takes=4 data.seconds=1"
SETUPS = (  # together they call every kernel
    f"{CORPUS} features=lsp model=vq model.codes=4",
    f"{CORPUS} model=gmm_ubm model.components=8",
    f"{CORPUS} model=hmm model.components=2 model.scoring=viterbi",
    f"{CORPUS} model=mlp model.impostors=frames model.epochs=5",
)


def doctor(as_json: bool) -> int:
    """Returns 1 if a kernel or a whole run has failed. A kernel that is only slower is no failure."""
    installation = describe_installation()
    device = Hardware("cpu" if verdicts.interpreted() else "auto").local_devices()[0]
    if not as_json:
        for name, value in installation.items():
            print(f"{name.replace('_', ' ')}: {_in_words(value)}", flush=True)
    has_card = device.type == "cuda" or verdicts.interpreted()
    card = examine(device, KERNELS.values(), SETUPS) if has_card else None
    if as_json:
        print(json.dumps({"installation": installation, "card": card}, indent=2))
    else:
        print(_card_in_words(card))
    findings = [*card["kernels"].values(), *card["runs"].values()] if card else []
    return int(any("failure" in found for found in findings))


def examine(device: torch.device, candidates: Iterable[Kernel], setups: Sequence[str]) -> Finding:
    """Try the kernels and whole runs on the device, and store the verdict."""
    deadline, conditions = time.monotonic() + TOTAL_SECONDS, verdicts.conditions(device)

    def attempt(function: Any, *arguments: Any, reserve: float = 0) -> Finding:
        """Run a check in a child, leaving `reserve` seconds before the deadline for later checks."""
        seconds = min(CHILD_SECONDS, deadline - reserve - time.monotonic())
        try:
            return in_child(function, *arguments, seconds=seconds)
        except Failure as failure:
            return {"failure": str(failure)}

    reference = attempt(whole_runs, setups, "cpu", "torch")  # the torch forms need no compiling
    runs = {"torch forms": _against(attempt(whole_runs, setups, device.type, "torch"), reference)}
    tried = {
        kernel.name: attempt(try_kernel, kernel, device, reserve=CHILD_SECONDS)
        for kernel in (candidates if conditions["triton"] else ())
    }
    winners = frozenset(name for name, found in tried.items() if _wins(found))
    if winners:
        runs["kernels"] = _against(attempt(whole_runs, setups, device.type, winners), reference)
    approved = sorted(winners) if winners and "failure" not in runs["kernels"] else []
    verdicts.approve(device, approved)
    return {
        "name": conditions["card"],
        "kernels": tried,
        "runs": runs,
        "approved": approved,
        "verdict": str(verdicts.path(device)),
    }


def _wins(found: Finding) -> bool:
    return "failure" not in found and found["triton_seconds"] < WINNING_SHARE * found["torch_seconds"]


def whole_runs(setups: Sequence[str], accelerator: str, backend: kernels.Backend) -> Finding:
    """The scores of `spkrec run` for each set-up, from an empty cache."""
    scores = {}
    for setup in setups:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), kernels.use(backend):
            settings = f"trainer.accelerator={accelerator} decision.false_accept=null figures=false"
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()) as errors,
            ):
                status = main(["run", *f"{setup} {settings} cache_dir=cache hydra.run.dir=run".split()])
            if status:
                raise Failure(errors.getvalue().strip().rpartition("\n")[2])
            scores[setup] = pl.read_csv(Path("run", "scores.csv"))["score"].to_numpy()
    return {"scores": scores}


def _against(run: Finding, reference: Finding) -> Finding:
    """How far a result of `whole_runs` is from the CPU's `reference`, or a failure if that is too far."""
    if "failure" in reference:
        return {"failure": f"on the CPU: {reference['failure']}"}
    if "failure" in run:
        return run
    differences = {
        setup: float(abs(run["scores"][setup] - expected).mean() / expected.std())
        for setup, expected in reference["scores"].items()
    }
    for setup, difference in differences.items():
        if not difference < MAX_DIFFERENCE:  # NaN fails too
            return {
                "failure": f"the scores of {setup} differ from the CPU's by {difference:.2g} of their spread"
            }
    return {"difference": max(differences.values())}


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_in_words(part)}" for name, part in value.items())
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return "none" if value is None else str(value)


def _times_in_words(torch_seconds: float, triton_seconds: float) -> str:
    return f"agrees, and takes {1e3 * triton_seconds:.3f} ms to the torch form's {1e3 * torch_seconds:.3f}"


def _card_in_words(card: Finding | None) -> str:
    if card is None:
        return "card: none that torch can use"
    lines = [f"card: {card['name']}"]
    for name, found in card["kernels"].items():
        outcome = found.get("failure") or _times_in_words(**found)
        lines.append(f"  {name:<20} {'on ' if name in card['approved'] else 'off'}  {outcome}")
    for name, found in card["runs"].items():
        outcome = (
            found.get("failure") or f"the CPU's scores, within {found['difference']:.1g} of their spread"
        )
        lines.append(f"whole runs with the {name}: {outcome}")
    return "\n".join([*lines, f"verdict: {card['verdict']}"])
