"""The commands that work on a model file."""

import dataclasses
import json
import sys
from collections import Counter
from pathlib import Path

from spkrec import storage
from spkrec.buffers import tensor_digest
from spkrec.data.corpus import read_recordings
from spkrec.data.tree import media_files
from spkrec.errors import InputError
from spkrec.recognizer import Match, Recognizer, System
from spkrec.recognizer.background import same_setup
from spkrec.recognizer.inputs import TakesByName
from spkrec.scoring import Decision
from spkrec.scoring.decision import TAIL_SPEAKERS

FEW_SPEAKERS = 20  # with fewer, a pooled background rejects many genuine takes


def enroll(
    model_file: Path,
    paths: list[Path],
    experiment: str | None,
    run: Path | None,
    speaker: str | None,
    phrase: str | None,
    false_accept: float | None,
    replace: bool,
    pooled: bool,
    device: str | None,
) -> int:
    if pooled and run:
        raise InputError("--pooled and --from are two different backgrounds; choose one")
    if phrase is not None and speaker is None:
        raise InputError("--phrase needs --speaker")
    if len(paths) > 1 and speaker is None:
        raise InputError("several paths need --speaker; else give one manifest or one folder of speakers")
    if false_accept is not None:
        Decision(false_accept=false_accept)  # refuses an impossible rate before any work
    source: Path | TakesByName
    if speaker is None:
        source = paths[0]
        has_phrases = any(row.phrase for row in read_recordings(source))
    else:
        source = {(speaker, phrase): _takes(paths)}
        has_phrases = bool(phrase)
    with storage.lock(model_file):
        if not model_file.exists():
            default = "password" if has_phrases else "speaker"
            recognizer = Recognizer.from_run(run) if run else Recognizer(experiment or default, pooled=pooled)
        else:
            recognizer = Recognizer.load(model_file)
            if not _is_as_asked(recognizer, experiment, run, pooled):
                raise InputError(
                    f"{model_file} has another set-up or background; "
                    "leave out --from, --experiment and --pooled, or enrol into a new file"
                )
        decision = recognizer.to(device or "cpu").system.decision
        decision.false_accept = false_accept or decision.false_accept or Decision.false_accept
        recognizer.enroll(source, replace_existing=replace)
        recognizer.save(model_file)
    _print_state(model_file, recognizer)
    return 0


def _is_as_asked(recognizer: Recognizer, experiment: str | None, run: Path | None, pooled: bool) -> bool:
    """Whether an existing file agrees with the options that would have set up a new one."""
    system = recognizer.system
    if pooled and system.learns and not recognizer.gallery.background.pooled:
        return False
    if run:
        return _has_setup(system, Recognizer.from_run(run).system)
    return not experiment or _has_setup(system, Recognizer(experiment, pooled=True).system)


def _has_setup(system: System, wanted: System) -> bool:
    """Whether `system` is built like `wanted`, thresholds aside, and has the tensors that it learnt."""
    wanted.remove_offset = system.remove_offset  # format 1 files have it off, which is no mismatch
    return same_setup(system, wanted) and all(
        tensor_digest(own.learnt()) == tensor_digest(other.learnt())
        for own, other in zip(system.parts(), wanted.parts(), strict=True)
        if other.learnt()
    )


def _takes(paths: list[Path]) -> list[Path]:
    return [take for path in paths for take in (media_files(path) if path.is_dir() else [path])]


def remove(model_file: Path, speaker: str, phrase: str | None, device: str | None) -> int:
    with Recognizer.edit(model_file, device) as recognizer:
        recognizer.remove(speaker, phrase)
    _print_state(model_file, recognizer)
    return 0


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _print_state(model_file: Path, recognizer: Recognizer) -> None:
    gallery, system, entries = recognizer.gallery, recognizer.system, recognizer.entries
    passwords = f", {_count(len(entries), 'password')}" if any(phrase for _, phrase in entries) else ""
    corpus = " (synthetic corpus)" if gallery.synthetic else ""
    print(f"{model_file}: {_count(len({speaker for speaker, _ in entries}), 'speaker')}{passwords}{corpus}")
    if system.decision.threshold() is None:
        print(f"no threshold, so verify accepts nobody: {gallery.no_threshold}")
    elif system.decision.checked:
        print(f"the threshold is set for a false-accept rate of {system.decision.false_accept}")
    else:
        print(
            "the threshold has not been checked on other microphones and rooms, so no rate is stated for it"
        )
        if system.decision.cautious and gallery.takes:
            print(f"it was found on other people, so it is made stricter until {TAIL_SPEAKERS} are enrolled")
        if gallery.background.pooled and len(gallery.speakers) < FEW_SPEAKERS:
            print("these few speakers are their own background, so many genuine takes will be rejected")


def _line(match: Match) -> str:
    score = "" if match.score is None else f"\t{match.score:.3f}"
    phrase = f"\t{match.phrase}" if match.phrase else ""
    return f"{match.path}\t{match.speaker or 'unknown'}{phrase}{score}"


def identify(model_file: Path, files: list[str], closed_set: bool, as_json: bool, device: str | None) -> int:
    recognizer = Recognizer.load(model_file, device)
    matches = recognizer.identify(files, closed_set=closed_set)
    if recognizer.system.decision.threshold() is None and not closed_set:
        cause = recognizer.gallery.no_threshold
        print(f"note: no threshold, so strangers get a name too: {cause}", file=sys.stderr)
    if as_json:
        print(json.dumps([dataclasses.asdict(match) for match in matches], indent=2))
    else:
        print("\n".join(_line(m) + ("" if m.speaker else f"\t({m.reason})") for m in matches))
    return 0


def verify(
    model_file: Path, file: str, speaker: str, phrase: str | None, as_json: bool, device: str | None
) -> int:
    return verdict(Recognizer.load(model_file, device).verify(file, speaker, phrase), as_json)


def verdict(match: Match, as_json: bool) -> int:
    """Print the answer, and return the exit status."""
    words = "accepted" if match else f"rejected: {match.reason}"
    print(json.dumps(dataclasses.asdict(match), indent=2) if as_json else f"{_line(match)}\t{words}")
    return 0 if match else 1


def info(model_file: Path, as_json: bool) -> int:
    recognizer = Recognizer.load(model_file)
    gallery, system = recognizer.gallery, recognizer.system
    parts = Counter[str]()  # bytes by name
    for name, tensor in system.state_dict().items():
        parts["decision" if name.startswith("decision.") else name.removeprefix("model.")] += tensor.nbytes
    if gallery.takes:
        parts["enrolment features (not exported)"] = sum(t.nbytes for t in gallery.takes.tensors().values())
    if as_json:
        limit = system.decision.threshold()
        threshold = None if limit is None else system.decision.report(limit)
        facts = {
            "setup": system.spec(),
            "entries": gallery.entries,
            "threshold": threshold,
            "false_accept": system.decision.false_accept if system.decision.checked else None,
            "bytes": parts,
            "file_bytes": model_file.stat().st_size,
            "synthetic": gallery.synthetic,
        }
        print(json.dumps(facts, indent=2))
        return 0
    _print_state(model_file, recognizer)
    print("front ends:", ", ".join(f"{name} {type(end).__name__}" for name, end in system.front_ends.items()))
    if system.steps:
        print("steps:", ", ".join(f"{name} {type(step).__name__}" for name, step in system.steps.items()))
    print("model:", ", ".join(dict.fromkeys(type(model).__name__ for model in system.model.models())))
    names = (name if phrase is None else f"{name} ({phrase})" for name, phrase in gallery.entries)
    print("enrolled:", ", ".join(names) or "nobody")
    totals = {"all tensors": parts.total(), "the file": model_file.stat().st_size}
    for name, size in {**parts, **totals}.items():
        print(f"{size:>14,} bytes  {name}")
    return 0


def export(model_file: Path, out: Path) -> int:
    if out.exists():
        raise InputError(f"{out} exists already; choose another name, or delete it first")
    Recognizer.load(model_file).save(out, compact=True, like=model_file)
    print(f"{out}: {out.stat().st_size:,} bytes")
    return 0
