"""The commands that work on a model file."""

import dataclasses
import json
import sys
from collections import Counter
from pathlib import Path

from spkrec import storage
from spkrec.data.corpus import read_recordings
from spkrec.data.tree import SUFFIXES
from spkrec.errors import InputError
from spkrec.recognizer import Match, Recognizer
from spkrec.scoring import Decision


def enroll(
    model_file: Path,
    path: Path,
    experiment: str | None,
    run: Path | None,
    speaker: str | None,
    phrase: str | None,
    false_accept: float | None,
    replace: bool,
) -> int:
    if phrase is not None and speaker is None:
        raise InputError("--phrase needs --speaker")
    if false_accept is not None:
        Decision(false_accept=false_accept)  # refuses an impossible rate before any work
    asked = Recognizer.from_run(run) if run else Recognizer(experiment) if experiment else None
    with storage.lock(model_file):
        if model_file.exists():
            recognizer = Recognizer.load(model_file)
            if asked and not recognizer.system.same_setup(asked.system):
                raise InputError(f"{model_file} has another set-up; leave the option out, or use a new file")
        else:
            phrases = phrase if speaker else any(row.phrase for row in read_recordings(path))
            recognizer = asked or Recognizer("password" if phrases else "speaker")
        decision = recognizer.system.decision
        decision.false_accept = false_accept or decision.false_accept or Decision.false_accept
        recognizer.enroll({(speaker, phrase): _takes(path)} if speaker else path, replace_existing=replace)
        recognizer.save(model_file)
    _print_state(model_file, recognizer)
    return 0


def _takes(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(p for p in path.rglob("*") if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))


def remove(model_file: Path, speaker: str, phrase: str | None) -> int:
    with Recognizer.edit(model_file) as recognizer:
        recognizer.remove(speaker, phrase)
    _print_state(model_file, recognizer)
    return 0


def _print_state(model_file: Path, recognizer: Recognizer) -> None:
    system, entries = recognizer.system, recognizer.entries
    passwords = f", {len(entries)} passwords" if any(phrase for _, phrase in entries) else ""
    corpus = " (synthetic corpus)" if system.synthetic else ""
    print(f"{model_file}: {len({speaker for speaker, _ in entries})} speakers{passwords}{corpus}")
    if system.decision.threshold() is None:
        print(f"no threshold, so verify accepts nobody: {system.no_threshold}")
    else:
        print(f"the threshold is set for a false-accept rate of {system.decision.false_accept}")


def _line(match: Match) -> str:
    score = "" if match.score is None else f"\t{match.score:.3f}"
    return (
        f"{match.path}\t{match.speaker or 'unknown'}" + (f"\t{match.phrase}" if match.phrase else "") + score
    )


def identify(model_file: Path, files: list[str], closed_set: bool, as_json: bool) -> int:
    recognizer = Recognizer.load(model_file)
    matches = recognizer.identify(files, closed_set=closed_set)
    if recognizer.system.decision.threshold() is None and not closed_set:
        print(
            f"note: no threshold, so strangers get a name too: {recognizer.system.no_threshold}",
            file=sys.stderr,
        )
    if as_json:
        print(json.dumps([dataclasses.asdict(match) for match in matches], indent=2))
    else:
        print("\n".join(_line(m) + ("" if m.speaker else f"\t({m.reason})") for m in matches))
    return 0


def verify(model_file: Path, file: str, speaker: str, phrase: str | None, as_json: bool) -> int:
    recognizer = Recognizer.load(model_file)
    match = recognizer.verify(file, speaker, phrase)
    verdict = "accepted" if match else f"rejected: {match.reason}"
    print(json.dumps(dataclasses.asdict(match), indent=2) if as_json else f"{_line(match)}\t{verdict}")
    return 0 if match else 1


def info(model_file: Path, as_json: bool) -> int:
    recognizer = Recognizer.load(model_file)
    system, parts = recognizer.system, Counter[str]()
    for name, tensor in system.state_dict().items():
        parts["decision" if name.startswith("decision.") else name.removeprefix("model.")] += tensor.nbytes
    if system.takes:
        parts["enrolment features (not exported)"] = sum(t.nbytes for t in system.takes.tensors().values())
    if as_json:
        facts = {"setup": system.spec(), "entries": system.entries, "threshold": system.decision.threshold()}
        sizes = {"bytes": parts, "file_bytes": model_file.stat().st_size, "synthetic": system.synthetic}
        print(json.dumps(facts | sizes, indent=2))
        return 0
    _print_state(model_file, recognizer)
    print("front ends:", ", ".join(f"{name} {type(end).__name__}" for name, end in system.front_ends.items()))
    print("model:", ", ".join(dict.fromkeys(type(model).__name__ for model in system.model.models())))
    print(
        "enrolled:", ", ".join(name if text is None else f"{name} ({text})" for name, text in system.entries)
    )
    for name, size in [
        *parts.items(),
        ("all tensors", parts.total()),
        ("the file", model_file.stat().st_size),
    ]:
        print(f"{size:>14,} bytes  {name}")
    return 0


def export(model_file: Path, out: Path) -> int:
    if out.exists():
        raise InputError(f"{out} exists already; choose another name, or delete it first")
    Recognizer.load(model_file).save(out, compact=True)
    print(f"{out}: {out.stat().st_size:,} bytes")
    return 0
