"""A whole system, as `spkrec run` and `spkrec enroll` both train it."""

from collections.abc import Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any

import torch

from spkrec.component import Component, build
from spkrec.data import Channel
from spkrec.data.audio import probe_all
from spkrec.data.extraction import Extractor
from spkrec.data.recording import Entry, Probe, Recording
from spkrec.data.takes import Take, Takes
from spkrec.errors import InputError
from spkrec.features import FrontEnd
from spkrec.models import Model
from spkrec.models.stages import Driver, plain_loop
from spkrec.recognizer.held_out import cross_validate, score_by_kind
from spkrec.scoring import Decision
from spkrec.scoring.decision import Evidence
from spkrec.storage import read_model, write_model

MIN_SPEECH_FRAMES = 100  # a test needs this many, or half as many as the shorter enrolment takes have


class System(Component):
    """Front ends, a model, the names of its entries, and a decision."""

    front_ends: dict[str, Component]  # by stream name
    model: Model
    channel: Channel = field(default_factory=Channel)  # every recording passes through its band
    noisy_copies: list[float] = field(default_factory=list)  # SNRs in dB at which training takes are copied
    telephone_copy: bool = False  # one more copy, limited to 300 to 3400 Hz
    decision: Decision = field(default_factory=Decision)

    def setup(self) -> None:
        self.entries: list[Entry] = []
        self.takes: Takes | None = Takes([], [])  # the features of all that is enrolled, if they were kept
        self.pooled = True  # the background comes from the enrolment data, and changes with them
        self.synthetic = False
        self.min_frames = 1
        self.no_threshold = "nobody is enrolled"  # the cause, if there is none
        for model in self.model.models():
            if model.stream not in self.front_ends:
                model.refuse("stream", f"the streams are {', '.join(self.front_ends)}")

    @property
    def device(self) -> torch.device:
        return next(self.model.buffers()).device

    def needs(self, trait: str) -> bool:
        return any(getattr(model, trait) for model in self.model.models())

    def same_setup(self, other: "System") -> bool:
        """Whether both were built alike, whatever rate their thresholds are set for."""
        return {**self.spec(), "decision": None} == {**other.spec(), "decision": None}

    def extractor(self, **options: Any) -> Extractor:
        return Extractor(dict(self.front_ends.items()), self.device, **options)

    def features(
        self,
        recordings: Sequence[Recording],
        probes: Sequence[Probe] | None = None,
        extractor: Extractor | None = None,
        training: bool = False,
    ) -> Takes:
        """The recordings' features and, for `training`, those of their noisy and band-limited copies."""
        probes = list(probes or probe_all(recordings))
        band = self.channel.without_noise()
        rows = [row if row.channel is not None else replace(row, channel=band) for row in recordings]
        channels = [replace(band, snr_db=snr_db) for snr_db in self.noisy_copies] if training else []
        if training and self.telephone_copy:
            channels.append(replace(band, low_hz=300.0, high_hz=3400.0))
        copies = [replace(row, channel=channel) for channel in channels for row in rows]
        return (extractor or self.extractor())(rows + copies, probes * (1 + len(channels)), len(copies))

    def video_variants(
        self, recordings: Sequence[Recording], kinds: tuple[str, ...]
    ) -> tuple[list[Recording], list[Probe]]:
        """Takes with the wrong video, and their probes; none for a system that does not look."""
        if all(isinstance(front_end, FrontEnd) for front_end in self.front_ends.values()):
            return [], []
        from spkrec.data.variants import video_variants  # PyAV is slow to import

        variants = video_variants(list(recordings), kinds)
        return variants, probe_all(variants) if variants else []

    def enrolment_features(
        self, recordings: Sequence[Recording], probes: Sequence[Probe], extractor: Extractor | None = None
    ) -> Takes:
        takes = self.features(recordings, probes, extractor, training=True)
        for kind in (
            ("dubbed", "shifted") if self.decision.false_accept else ()
        ):  # these set the synchrony gate
            variants, variant_probes = self.video_variants(recordings, (kind,))
            if variants:
                return takes + self.features(variants, variant_probes, extractor)
        return takes

    def fit_background(self, takes: Takes, driver: Driver = plain_loop) -> None:
        self.model.fit_background(takes.batches(self.device, takes.entries()), driver)

    @torch.no_grad()
    def train_on(self, takes: Takes, background: Takes | None = None, driver: Driver = plain_loop) -> None:
        """Enrol `takes` in place of all entries. With no `background` now or earlier, they are that too."""
        usable = takes.where(lambda take: take.variant in ("", "copy"))
        if len({take.phrase is None for take in usable.rows}) > 1:
            raise InputError("either every enrolment take has a phrase, or none has")
        self.keep([])
        self.pooled = self.pooled and not background and self.needs("background_settings")
        if background or self.pooled:
            self.fit_background(background or usable, driver)
        self.entries, self.takes = usable.entries(), takes
        data = usable.batches(self.device, self.entries)
        self.model.enroll(data, driver)
        lengths = torch.cat([self.model.read(batch).lengths for batch in data]).sort().values
        self.min_frames = max(min(int(lengths[len(lengths) // 10]) // 2, MIN_SPEECH_FRAMES), 1)

    @torch.no_grad()
    def find_thresholds(
        self, background: Takes | None = None, dev: Takes | None = None, driver: Driver = plain_loop
    ) -> None:
        """Set thresholds and calibration from `dev` if it is enough, else from held-out enrolment data."""
        decision, takes = self.decision, self.takes
        decision.own.clear()
        self.no_threshold = "decision.false_accept is null"
        if takes is None or not (decision.false_accept or decision.calibrate):
            return
        evidence = None
        if dev:
            person = {take.entry: take.person for take in takes.rows}
            scores = score_by_kind(
                self.model, self.entries, [person[e] for e in self.entries], dev, self.device
            )
            evidence = Evidence(scores, len(dev.people()))
        if (
            evidence is None
            or decision.shortfall(evidence)
            or (decision.calibrate and "target" not in scores)
        ):
            source = takes if self.pooled else background
            try:
                evidence = cross_validate(self.model, takes, source, decision.calibrate, self.device, driver)
            except InputError:  # what a fold leaves is too little for this model
                evidence = Evidence({}, 0)
        decision.fit(evidence, decision.own)
        self.no_threshold = decision.shortfall(evidence) or self.no_threshold
        if not self.pooled and (dev or len(takes.people()) < evidence.impostors):
            decision.inherit()

    def keep(self, entries: Sequence[Entry]) -> None:
        """Drop every other entry, without retraining."""
        places = {entry: place for place, entry in enumerate(self.entries)}
        self.model.keep(
            torch.tensor([places[entry] for entry in entries], dtype=torch.long, device=self.device)
        )
        self.entries = list(entries)

    def without_speakers(self) -> "System":
        """This set-up with its background and thresholds, and no trace of who was enrolled."""
        fresh: System = build(self.spec()).to(self.device)
        fresh.synthetic = self.synthetic
        if self.pooled and self.needs("background_holds_speakers"):
            return fresh
        fresh.load_state_dict(self.state_dict())
        fresh.keep([])
        fresh.pooled = False
        if (
            self.pooled
        ):  # its thresholds hold for speakers whom the background knew, and new ones score higher
            fresh.decision.own.clear()
        fresh.decision.inherit()
        return fresh

    def save(self, path: Path, takes: bool = True) -> None:
        kept = self.takes if takes else None
        description = {
            "spec": self.spec(),
            "entries": self.entries,
            "takes": kept and kept.rows,
            **{name: getattr(self, name) for name in _NOTES},
        }
        stored = {f"takes.{name}": tensor for name, tensor in (kept.tensors() if kept else {}).items()}
        write_model(path, description, self.state_dict() | stored)

    @staticmethod
    def load(path: Path) -> "System":
        description, tensors = read_model(path)
        stored = {k.removeprefix("takes."): tensors.pop(k) for k in list(tensors) if k.startswith("takes.")}
        try:
            system = build(description["spec"])
            system.load_state_dict(tensors)
            system.entries = [tuple(entry) for entry in description["entries"]]
            system.takes = None
            if description["takes"] is not None:
                rows = [Take(*row) for row in description["takes"]]
                system.takes = Takes.from_tensors(rows, stored, list(system.front_ends))
            for name in _NOTES:
                setattr(system, name, description[name])
        except (InputError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} cannot be loaded: {str(error).splitlines()[0]}") from error
        return system


_NOTES = ("pooled", "synthetic", "min_frames", "no_threshold")
