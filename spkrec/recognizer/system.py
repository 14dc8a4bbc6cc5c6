"""A whole system, as `spkrec run` and `spkrec enroll` both train it."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from pathlib import Path
from typing import Any

import torch

from spkrec.component import Component, build
from spkrec.data import Channel
from spkrec.data.audio import probe_all, read_audio
from spkrec.data.extraction import Extractor
from spkrec.data.recording import Entry, Probe, Recording
from spkrec.data.takes import Take, Takes
from spkrec.errors import InputError, refuse_all
from spkrec.features import FrontEnd
from spkrec.models import Model
from spkrec.models.stages import Driver, plain_loop
from spkrec.recognizer.held_out import cross_validate, is_genuine, score_dev
from spkrec.scoring import Decision
from spkrec.storage import read_model, write_model

MIN_SPEECH_FRAMES = 100  # a test needs this many, or half as many as the shorter enrolment takes have
NOTES = ("pooled", "in_background", "synthetic", "min_frames", "no_threshold")  # saved beside the tensors
NEEDS_TAKES = (
    "this change retrains the model, and a run's or an exported file has no enrolment features; "
    "enrol everyone into a new file (--from reuses this one's set-up)"
)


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
        self.in_background: list[str] = []  # enrolled speakers who are in a separate background too
        self.synthetic = False
        self.min_frames = 1
        self.no_threshold = "nobody is enrolled"  # the cause, if there is none
        for model in self.model.models():
            if model.stream not in self.front_ends:
                model.refuse("stream", f"the streams are {', '.join(self.front_ends)}")

    @property
    def device(self) -> torch.device:
        return next(self.model.buffers()).device

    @property
    def watches(self) -> bool:
        """Whether any front end looks at video."""
        return not all(isinstance(front_end, FrontEnd) for front_end in self.front_ends.values())

    @property
    def independent(self) -> bool:
        """Whether an entry's scores are the same whoever else is enrolled, so that old evidence lasts."""
        return not (self.pooled or self.needs("joint"))

    def needs(self, trait: str) -> bool:
        return any(getattr(model, trait) for model in self.model.models())

    def background_members(self) -> set[str]:
        """The enrolled speakers of whom the background keeps templates."""
        if not self.needs("background_holds_speakers"):
            return set()
        return {speaker for speaker, _ in self.entries} if self.pooled else set(self.in_background)

    def has_setup(self, wanted: "System") -> bool:
        """Whether it is built like `wanted`, thresholds aside, and on its background if that has one."""
        if {**self.spec(), "decision": None} != {**wanted.spec(), "decision": None}:
            return False
        return all(
            name in own.background and torch.equal(own.background[name], tensor)
            for own, other in zip(self.model.models(), wanted.model.models(), strict=True)
            for name, tensor in other.background.tensors().items()
        )

    @contextmanager
    def listing_faults(self, recordings: Sequence[Recording]) -> Iterator[None]:
        """Reading stops at the first step that finds a fault. This adds what later steps would have found."""
        try:
            yield
        except InputError as error:
            problems = list(error.problems)
            rates = [end.sample_rate for end in self.front_ends.values() if isinstance(end, FrontEnd)]
            for recording in recordings if rates else ():
                try:
                    read_audio(recording, max(rates))
                except InputError as fault:
                    problems.append(str(fault))
            refuse_all(problems, "recordings")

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
        if not self.watches:
            return [], []
        from spkrec.data.variants import video_variants  # PyAV is slow to import

        variants = video_variants(list(recordings), kinds)
        return variants, probe_all(variants) if variants else []

    def enrolment_features(
        self, recordings: Sequence[Recording], probes: Sequence[Probe], extractor: Extractor | None = None
    ) -> Takes:
        takes = self.features(recordings, probes, extractor, training=True)
        gate_setters = ("dubbed", "shifted") if self.decision.false_accept else ()  # the first that exists
        for kind in gate_setters:
            variants, variant_probes = self.video_variants(recordings, (kind,))
            if variants:
                return takes + self.features(variants, variant_probes, extractor)
        return takes

    @torch.no_grad()
    def train_on(self, takes: Takes, background: Takes | None = None, driver: Driver = plain_loop) -> None:
        """Enrol `takes` in place of all entries. With no `background` now or earlier, they are that too."""
        usable = takes.where(is_genuine)
        if len({take.phrase is None for take in usable.rows}) > 1:
            raise InputError("either every enrolment take has a phrase, or none has")
        self.keep([])
        self.pooled = self.pooled and not background and self.needs("background_settings")
        if background or not self.independent:
            self.decision.forget()  # scores are about to change their scale
        if background or self.pooled:
            source = background or usable
            self.model.fit_background(source.batches(self.device, source.entries()), driver)
        if background:
            people = background.people()
            self.in_background = sorted({take.speaker for take in usable.rows if take.person in people})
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
        self.no_threshold = "decision.false_accept is null"
        if takes is None or not (decision.false_accept or decision.calibrate):
            return
        evidence = dev and score_dev(self.model, takes.where(is_genuine), self.entries, dev, self.device)
        if not evidence or not decision.can_use(evidence):
            source, dev = takes if self.pooled else background, None
            try:
                evidence = cross_validate(self.model, takes, source, decision.calibrate, self.device, driver)
            except InputError as error:
                self.no_threshold = f"with some speakers held out, {error}"
                return
        shortfall = decision.shortfall(evidence)
        self.no_threshold = shortfall or "too few trials were seen for so low a false-accept rate"
        if shortfall and "score" in decision.own:  # it was found with more speakers, and still holds
            return
        decision.fit(evidence)
        if self.independent and (dev or len(takes.people()) < evidence.impostors):
            decision.inherit()

    @torch.no_grad()
    def append(self, takes: Takes) -> None:
        """Add or replace entries where the earlier takes are gone, if that needs no retraining."""
        takes = takes.where(is_genuine)
        entries = takes.entries()
        others = [entry for entry in self.entries if entry not in entries]
        if not self.independent or {speaker for speaker, _ in entries} & {speaker for speaker, _ in others}:
            raise InputError(NEEDS_TAKES)
        self.keep(others)
        self.model.enroll(takes.batches(self.device, entries))
        self.entries += entries

    def drop(self, gone: set[Entry]) -> None:
        """Remove some of the entries, and retrain whatever had learnt from them."""
        members = self.background_members() & {speaker for speaker, _ in gone}
        if members and not self.pooled:
            raise InputError(
                f"{min(members)!r} is in the background too, which keeps templates; "
                "enrol the others into a new file, with a background that lacks this speaker"
            )
        if self.takes is not None:
            self.train_on(self.takes.where(lambda take: take.entry not in gone))
            self.find_thresholds()
        elif self.independent:
            self.keep([entry for entry in self.entries if entry not in gone])
        else:
            raise InputError(NEEDS_TAKES)

    def keep(self, entries: Sequence[Entry]) -> None:
        """Drop every other entry, without retraining."""
        places = {entry: place for place, entry in enumerate(self.entries)}
        kept = [places[entry] for entry in entries]
        self.model.keep(torch.tensor(kept, dtype=torch.long, device=self.device))
        self.entries = list(entries)

    def blank(self) -> "System":
        """This set-up and its front ends' weights, with an untrained model."""
        untrained = {"model": build(self.model.spec()), "decision": build(self.decision.spec())}
        front_ends = copy.deepcopy(dict(self.front_ends.items()))
        return replace(self, front_ends=front_ends, **untrained).to(self.device)

    def without_speakers(self) -> "System":
        """This set-up with the background and thresholds that hold for others, and nobody's templates."""
        fresh = self.blank()
        if self.background_members():
            return fresh
        fresh.synthetic, fresh.pooled = self.synthetic, False
        if self.needs("background_settings"):
            fresh.model.load_state_dict(self.model.state_dict())
            fresh.keep([])
        # A pooled background knew its speakers, and strangers score higher against those it does not know.
        if self.independent:
            fresh.decision.load_state_dict(self.decision.state_dict())
            fresh.decision.inherit()
        return fresh

    def save(self, path: Path, takes: bool = True) -> None:
        kept = self.takes if takes else None
        description = {
            "spec": self.spec(),
            "entries": self.entries,
            "takes": kept and kept.rows,
            **{name: getattr(self, name) for name in NOTES},
        }
        stored = {f"takes.{name}": tensor for name, tensor in (kept.tensors() if kept else {}).items()}
        write_model(path, description, self.state_dict() | stored)

    @staticmethod
    def load(path: Path) -> "System":
        description, tensors = read_model(path)
        stored = {k.removeprefix("takes."): tensors.pop(k) for k in list(tensors) if k.startswith("takes.")}
        try:
            system = build(description["spec"])
            if not isinstance(system, System):
                raise InputError("it describes no system")
            system.load_state_dict(tensors)
            system.entries = [tuple(entry) for entry in description["entries"]]
            if len(system.entries) != system.model.size:
                raise InputError(f"it has {len(system.entries)} names for {system.model.size} entries")
            system.takes = None
            if description["takes"] is not None:
                rows = [Take(*row) for row in description["takes"]]
                system.takes = Takes.from_tensors(rows, stored, list(system.front_ends))
            for name in NOTES:
                setattr(system, name, description[name])
        except (ValueError, LookupError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} cannot be loaded: {' '.join(str(error).split())[:300]}") from error
        return system
