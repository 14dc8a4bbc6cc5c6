"""Copies of the training takes through other channels."""

from collections.abc import Sequence
from dataclasses import field, replace

from spkrec.component import Component
from spkrec.data.channels import Channel
from spkrec.data.recording import Recording


class Augmentation(Component):
    """Which copies are made of each enrolment and background take. By default there are none."""

    snr_db: list[float] = field(default_factory=list)  # one with white noise at each of these ratios
    telephone: bool = False  # one limited to 300 to 3400 Hz

    def copies(self, rows: Sequence[Recording], band: Channel) -> list[Recording]:
        """Derived rows: for each kind of copy in turn, one of every row. `band` is the system's channel."""
        channels = [replace(band, snr_db=snr_db) for snr_db in self.snr_db]
        if self.telephone:
            channels.append(replace(band, low_hz=300.0, high_hz=3400.0))
        return [replace(row, channel=channel) for channel in channels for row in rows]
