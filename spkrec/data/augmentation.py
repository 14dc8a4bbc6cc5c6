"""Copies of the training takes through other channels."""

from collections.abc import Sequence
from dataclasses import field, replace

from spkrec.component import Component
from spkrec.data.channels import Channel, Speed
from spkrec.data.recording import Recording
from spkrec.data.sounds import Folder, Sounds, no_folder
from spkrec.data.takes import SPEED_MARK


class Augmentation(Component):
    """Which copies are made of each enrolment and background take. By default there are none."""

    snr_db: list[float] = field(default_factory=list)  # a copy with noise at each of these ratios
    # Real noises for those copies, in place of white noise. With no snr_db, one copy is made at 5 to 20 dB.
    noise: Folder = field(default_factory=no_folder)
    rooms: Folder = field(default_factory=no_folder)  # a copy through one of these impulse responses
    telephone: bool = False  # a copy limited to 300 to 3400 Hz
    speeds: list[Speed] = field(default_factory=list)  # a copy of background takes at each, as a new speaker
    enrolment: bool = True  # false copies only the background

    def setup(self) -> None:
        self.noise, self.rooms = Sounds.of(self.noise), Sounds.of(self.rooms)

    def channels(self, band: Channel) -> list[Channel]:
        """A channel for each copy but those at other speeds. Each is a change of `band`, the system's own."""
        channels = [replace(band, snr_db=snr_db, noise=self.noise) for snr_db in self.snr_db]
        if self.noise and not self.snr_db:
            channels.append(replace(band, noise=self.noise, snr_db=12.5, snr_spread_db=7.5))
        if self.rooms:
            channels.append(replace(band, rooms=self.rooms))
        if self.telephone:
            channels.append(replace(band, low_hz=300.0, high_hz=3400.0))
        return channels

    def copies(self, rows: Sequence[Recording], band: Channel) -> list[tuple[int, Recording]]:
        """The copies of `rows`, each as (the index of its original, the copy)."""
        background = [(place, row) for place, row in enumerate(rows) if row.split == "background"]
        copied = list(enumerate(rows)) if self.enrolment else background
        copies = [(place, replace(row, channel=c)) for c in self.channels(band) for place, row in copied]
        for speed in sorted(set(self.speeds) - {1.0}):
            channel = replace(band, speed=speed)
            copies += [(place, _as_new_speaker(row, channel)) for place, row in background]
        return copies


def _as_new_speaker(row: Recording, channel: Channel) -> Recording:
    mark = f"{SPEED_MARK}{channel.speed}"
    return replace(row, channel=channel, speaker=row.speaker + mark, person=row.identity + mark)
