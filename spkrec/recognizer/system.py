"""A set-up: front ends, steps, a model and a decision."""

import copy
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

import torch
from torch import Tensor

from spkrec.buffers import view
from spkrec.component import Component, build
from spkrec.data import Augmentation, Channel
from spkrec.errors import InputError
from spkrec.features import FrontEnd
from spkrec.models import Model
from spkrec.models.parts import Learner, Part
from spkrec.scoring import Decision
from spkrec.steps import Step


class System(Component):
    """Front ends make streams, steps change them or make more, in order, and the model scores them."""

    front_ends: dict[str, Component]  # by stream name
    steps: dict[str, Step] = field(default_factory=dict)
    model: Model
    channel: Channel = field(default_factory=Channel)  # every recording passes through its band
    remove_offset: bool = True  # takes each waveform's mean off it
    augment: Augmentation = field(default_factory=Augmentation)
    decision: Decision = field(default_factory=Decision)

    def setup(self) -> None:
        if plain := [name for name, step in self.steps.items() if not isinstance(step, Step)]:
            raise InputError(
                f"steps.{plain[0]} is no spkrec.steps.Step; a network goes inside a Network step"
            )
        if any(name.split(".")[0] in ("model", "front_ends") for name in self.steps):
            raise InputError("no step can be called model or front_ends")
        streams = list(self.front_ends)
        for reader in self.learners():
            if reader.stream not in streams:
                reader.refuse("stream", f"the streams are {', '.join(dict.fromkeys(streams))}")
            if isinstance(reader, Step):
                streams.append(reader.written)
        self.decision.gates = [gate for model in self.model.models() for gate in model.gates()]
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.model.background.like.device

    @property
    def watches(self) -> bool:
        """Whether any front end looks at video."""
        return not all(isinstance(front_end, FrontEnd) for front_end in self.front_ends.values())

    @property
    def learns(self) -> bool:
        """Whether it needs a background at all."""
        return any(part.fit for part in self.parts())

    @property
    def joint(self) -> bool:
        """Whether its entries train against each other."""
        return any(model.joint for model in self.model.models())

    @property
    def keeps_templates(self) -> bool:
        """Whether its background holds templates of the background's speakers."""
        return any(learner.background_holds_speakers for learner in self.learners())

    @property
    def speech_stream(self) -> str:
        """The front end's stream that the model's comes from. Its frames say how much speech a take has."""
        stream = self.model.parts()[0].streams[0]
        for step in reversed(list(self.steps.values())):
            if step.written == stream:
                stream = step.stream
        return stream

    def learners(self) -> list[Learner]:
        """The steps, and then the models that hold entries or cohorts."""
        owners = [part.owner for part in self.model.parts()]
        return [*self.steps.values(), *(owner for owner in owners if isinstance(owner, Learner))]

    def parts(self) -> list[Part]:
        """Everything that has tensors, in the order in which data meets it."""
        front_ends = [
            Part(f"front_ends.{name}", end, end, end.spec()) for name, end in self.front_ends.items()
        ]
        return [*front_ends, *(step.part(name) for name, step in self.steps.items()), *self.model.parts()]

    def visible_streams(self, parts: list[Part]) -> set[str]:
        """What these parts are shown: the streams that they name, and any front end's that no step reads."""
        spare = set(self.front_ends) - {step.stream for step in self.steps.values()}
        return spare.union(*(part.streams for part in parts))

    def shaping_settings(self) -> dict[str, dict[str, Any]]:
        """For each part, its own settings and those of all that comes before it, by dotted name."""
        band = self.channel.without_noise().spec()
        heard = {
            "remove_offset": self.remove_offset,
            **{f"channel.{key}": value for key, value in band.items()},
        }

        def dotted(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
            return {f"{name}.{key}": value for key, value in settings.items()}

        by_stream = {
            name: heard | dotted("features" if name == "audio" else f"streams.{name}", end.spec())
            for name, end in self.front_ends.items()
        }
        shaping = {f"front_ends.{name}": settings for name, settings in by_stream.items()}
        for name, step in self.steps.items():
            shaping[name] = by_stream[step.stream] | dotted(f"steps.{name}", step.training_spec())
            by_stream[step.written] = by_stream[step.stream] | dotted(f"steps.{name}", step.spec())
        for part in self.model.parts():
            streams = [by_stream[name] for name in sorted(self.visible_streams([part]))]
            before = {key: value for settings in streams for key, value in settings.items()}
            shaping[part.name] = before | dotted(part.name, part.settings)
        return shaping

    def with_rows(self, rows: Mapping[str, Tensor]) -> "System":
        """This system with other entries. The two share everything that the background taught them."""
        other = view(self, Decision)
        other.model = self.model.with_rows(rows)
        return other

    def untrained(self) -> "System":
        """This set-up and its front ends' weights, with nothing learnt."""
        fresh = {name: build(self.spec()[name], self) for name in ("steps", "model", "decision")}
        return replace(self, front_ends=copy.deepcopy(dict(self.front_ends.items())), **fresh).to(self.device)
