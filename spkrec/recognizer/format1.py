"""Model files of format 1, in which steps were models that held other models, as files of format 2."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from spkrec.batch import Stream
from spkrec.buffers import under
from spkrec.component import build
from spkrec.data.takes import person_number
from spkrec.recognizer.system import System

Spec = dict[str, Any]
Tensors = dict[str, Tensor]

WRAPPERS = {"spkrec.models.Compensated": "Compensation", "spkrec.models.Projected": "Projection"}
VECTOR_MODELS = {"spkrec.models.Supervector": "Supervector", "spkrec.models.Anchor": "Anchor"}


def migrate(description: Spec, old: Tensors, donor: System | None) -> tuple[Spec, Tensors]:
    """The description and tensors that format 2 has for the same system."""
    spec = dict(description["spec"])
    if "model" not in spec:
        return description, old  # it describes no system, as loading will say
    decision = dict(spec["decision"])
    tree = _Tree({name: decision.pop(name) for name in ("speaker_gate", "sync_gate")}, donor)
    streams = {name: name for name in spec["front_ends"]}
    model = tree.convert(spec["model"], "model", under("model.", old), streams, in_place=True)
    augment = {"snr_db": spec.pop("noisy_copies"), "telephone": spec.pop("telephone_copy")}
    spec |= {"steps": tree.steps, "model": model, "decision": decision, "remove_offset": False}
    spec["augment"] = {"_target_": "spkrec.data.Augmentation", **augment}
    tensors = tree.tensors
    for name in spec["front_ends"]:
        tensors |= _prefixed(f"background/front_ends.{name}/", under(f"front_ends.{name}.", old))
    tensors |= _prefixed("thresholds/", under("decision.", old)) | _prefixed("takes/", under("takes.", old))
    people = [person_number(name) for name in description["in_background"]]
    tensors["trained_on/people"] = torch.tensor(people, dtype=torch.long)
    tensors["trained_on/recordings"] = torch.zeros(0, dtype=torch.long)
    measured = len({speaker for speaker, _ in description["entries"]})
    unknown = [None] * len(description["entries"])
    return description | {
        "spec": spec,
        "measured": measured,
        "flaws": unknown,
        "own_scores": unknown,
    }, tensors


@dataclass
class _Tree:
    """Walks the old models, and collects the steps and the renamed tensors."""

    gates: Spec  # the decision's settings that are now the password model's
    donor: System | None
    steps: dict[str, Spec] = field(default_factory=dict)
    tensors: Tensors = field(default_factory=dict)

    def convert(self, spec: Spec, name: str, old: Tensors, streams: dict[str, str], in_place: bool) -> Spec:
        """The new spec of the part `name`. `streams` has the new names of the streams that it was shown."""
        target, stream = spec["_target_"], spec["stream"]
        if target in WRAPPERS:
            written = self._add_step(WRAPPERS[target], spec, old, streams[stream], in_place)
            return self.convert(
                spec["model"], name, under("model.", old), streams | {stream: written}, in_place
            )
        if target in VECTOR_MODELS:
            written = self._add_step(VECTOR_MODELS[target], spec, old, streams[stream], in_place)
            for rows in under("enrolled.", old).values():
                self.tensors[f"gallery/{name}/enrolled/directions"] = rows
            return {"_target_": "spkrec.models.Cosine", "stream": written}
        if target == "spkrec.models.Fusion":
            members = [
                self.convert(member, f"{name}.{place}", under(f"members.{place}.", old), streams, False)
                for place, member in enumerate(spec["members"])
            ]
            return spec | {"members": members}
        if target == "spkrec.scoring.Normalized":
            return self._normalized(spec, name, old, streams, in_place)
        return self._leaf(spec, name, old) | {"stream": streams[stream]}

    def _add_step(self, kind: str, spec: Spec, old: Tensors, stream: str, in_place: bool) -> str:
        """Returns the stream that it writes. Members of a fusion must not replace what the others read."""
        name = kind.lower() if kind.lower() not in self.steps else f"{kind.lower()}_{len(self.steps)}"
        settings = {key: value for key, value in spec.items() if key not in ("model", "deltas")}
        output = None if in_place else name
        self.steps[name] = settings | {"_target_": f"spkrec.steps.{kind}", "stream": stream, "output": output}
        self.tensors |= _prefixed(f"background/{name}/background.", under("background.", old))
        return output or stream

    def _leaf(self, spec: Spec, name: str, old: Tensors) -> Spec:
        spec = spec | self.gates if spec["_target_"] == "spkrec.models.Password" else spec
        if spec["_target_"] in ("spkrec.models.MLP", "spkrec.models.GMMMLP"):
            old = {key.replace("background.layer", "shared.layer"): tensor for key, tensor in old.items()}
        (part,) = build(spec, self.donor).parts(name)
        rows = {f"{path}.": f"gallery/{name}/{path.replace('.', '/')}/" for path, _ in part.row_buffers()}
        for key, tensor in old.items():
            prefix = next((prefix for prefix in rows if key.startswith(prefix)), None)
            self.tensors[
                rows[prefix] + key.removeprefix(prefix) if prefix else f"background/{name}/{key}"
            ] = tensor
        return spec

    def _normalized(
        self, spec: Spec, name: str, old: Tensors, streams: dict[str, str], in_place: bool
    ) -> Spec:
        earlier = len(self.steps)
        inner = self.convert(spec["model"], name, under("model.", old), streams, in_place)
        depth = ".cohort" * (1 + (inner["_target_"] == spec["_target_"]))
        self.tensors |= _prefixed(f"gallery/{name}{depth}/enrolled/", under("enrolled.", old))
        stored, cohort = under("background.", old), {}
        if "speakers" in stored:
            twin = _Tree(
                self.gates, self.donor
            )  # the cohort was a copy of the model, of which the rows remain
            twin.convert(spec["model"], "model", under("cohort.", old), streams, in_place)
            rows = {key.replace(".", ":"): tensor for key, tensor in under("gallery/", twin.tensors).items()}
            cohort = {"speakers": stored["speakers"], **_prefixed("rows/", rows)}
            cohort |= self._cohort_recordings(stored, streams, list(self.steps)[earlier:])
        self.tensors |= _prefixed(f"background/{name}{depth}/background.", cohort)
        return spec | {"model": inner}

    def _cohort_recordings(self, stored: Tensors, streams: dict[str, str], steps: list[str]) -> Tensors:
        """They were kept as the model was shown them, and are now kept as they are after its steps."""
        found = {
            new: Stream(*(stored[f"{name}_{key}"] for key in Stream._fields))
            for name, new in streams.items()
            if f"{name}_values" in stored
        }
        for name in steps if found else ():
            step = build(self.steps[name])
            step.load_state_dict(under(f"background/{name}/", self.tensors))
            found[step.written] = step.transform(found[step.stream])
        return {
            f"recordings/{name}/{key}": tensor
            for name, stream in found.items()
            for key, tensor in stream._asdict().items()
        }


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}
