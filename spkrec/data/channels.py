"""What happens to audio between the speaker and the front end (Mechhoud 4.5.1, with real noise and rooms)."""

from dataclasses import field, replace
from typing import Annotated, Any

import msgspec
import soxr
import torch
from torch import Tensor
from torchaudio.functional import add_noise

from spkrec.component import Component, Positive
from spkrec.data.sounds import Folder, Sounds, no_folder
from spkrec.functional.acoustics import band_limit, reverberate

Decibels = Annotated[float, msgspec.Meta(ge=-100, le=200)]
Speed = Annotated[float, msgspec.Meta(ge=0.5, le=2)]

# The values at which these settings do nothing.
UNDISTURBED: dict[str, Any] = {"noise": None, "snr_spread_db": 0.0, "rooms": None, "speed": 1.0}


class Channel(Component):
    """Sets the rate at which audio is read, then changes its speed and adds a room, a band limit and noise.

    By default it changes nothing.

    >>> telephone = Channel(sample_rate=8000, low_hz=300, high_hz=3400, snr_db=20)
    >>> telephone(torch.randn(8000), 8000, seed=0).shape
    torch.Size([8000])
    """

    sample_rate: Annotated[int, msgspec.Meta(ge=4000, le=192000)] = 16000
    low_hz: Positive | None = None
    high_hz: Positive | None = None
    snr_db: Decibels | None = None
    # Each take's SNR is drawn within this many dB of snr_db.
    snr_spread_db: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.0
    noise: Folder = field(default_factory=no_folder)  # without any, the noise is white
    rooms: Folder = field(default_factory=no_folder)  # impulse responses
    speed: Speed = 1.0  # pitch and formants move with it
    noisy_enrolment: bool = False  # else only tests get the noise, rooms and speed

    def setup(self) -> None:
        if self.high_hz is not None and self.high_hz > self.sample_rate / 2:
            self.refuse("high_hz", f"it is above half the sample rate, {self.sample_rate / 2:g} Hz")
        if self.low_hz is not None and self.low_hz >= (top := self.high_hz or self.sample_rate / 2):
            self.refuse("low_hz", f"it must be below the top of the band, {top:g} Hz")
        for name in ("noise", "snr_spread_db"):
            if getattr(self, name) and self.snr_db is None:
                self.refuse(name, "it needs snr_db, to say how loud the noise is")
        self.noise, self.rooms = Sounds.of(self.noise), Sounds.of(self.rooms)

    @property
    def random(self) -> bool:
        """Whether the channel draws random numbers, so that the seed changes its output."""
        return self.snr_db is not None or self.rooms is not None

    def without_noise(self) -> "Channel":
        """A channel with the same rate and band, but no noise, room or change of speed."""
        return replace(self, snr_db=None, noisy_enrolment=False, **UNDISTURBED)  # type: ignore[type-var]

    def key(self) -> dict[str, Any]:
        """The settings that decide the sound, for cache keys and seeds. Those not in use are left out."""
        spec = self.spec() | {"noisy_enrolment": False}
        return {name: value for name, value in spec.items() if (name, value) not in UNDISTURBED.items()}

    def forward(self, waveform: Tensor, sample_rate: int, seed: int) -> Tensor:
        """(N,) at `sample_rate` -> (N / speed,), not delayed. The SNR is of mean powers, within the band."""
        generator = torch.Generator().manual_seed(seed % (1 << 63))  # on the CPU, so that devices agree
        if self.speed != 1:
            played = soxr.resample(waveform.detach().cpu().numpy(), sample_rate * self.speed, sample_rate)
            waveform = torch.from_numpy(played).to(waveform)
        if isinstance(self.rooms, Sounds):
            waveform = reverberate(waveform, self.rooms.response(sample_rate, generator))
        waveform = self._limit(waveform, sample_rate)
        if self.snr_db is None:
            return waveform
        if isinstance(self.noise, Sounds):  # it is heard through the same line as the voice
            noise = self._limit(self.noise.noise(len(waveform), sample_rate, generator), sample_rate)
        else:
            noise = torch.randn(len(waveform), generator=generator, dtype=torch.float32)
        snr_db = self.snr_db + self.snr_spread_db * (2 * torch.rand((), generator=generator) - 1)
        return add_noise(waveform, noise.to(waveform), snr_db.to(waveform))

    def _limit(self, waveform: Tensor, sample_rate: int) -> Tensor:
        if self.low_hz is None and self.high_hz is None:
            return waveform
        return band_limit(waveform, self.low_hz or 0.0, self.high_hz or sample_rate / 2, sample_rate)
