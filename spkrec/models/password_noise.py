"""Each take's signal-to-noise ratio, and what a password model makes of it.

The ratio is that of pre-emphasised energies, as the cepstra see them: rumble counts for little and hiss for
much. A quiet room gives an estimate of 20 dB or more. White noise at 20 dB gives about 5, and at 10 dB
about -5.
"""

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings
from spkrec.errors import InputError
from spkrec.functional.padding import length_mask, masked_mean
from spkrec.models.base import count_labels
from spkrec.models.password_levels import only_takes

NOISE_SHARE = 0.1  # the faintest frames, which are taken to hold noise alone
NOISY_DB = 15.0  # below this, states trained on quiet takes alone do worse than those that have heard noise
DROWNED_DB = -5.0  # at and below this, the sound says little about the words
ALIKE_DB = 3.0  # takes this near to a label's least noisy one count as equally quiet


def estimated_snr(batch: Batch, stream: str) -> Tensor:
    """(B,) in dB, from a stream that keeps every frame and ends each with its log energy."""
    if stream not in batch.streams:
        raise InputError(f"nothing makes the stream {stream!r}; add +features@streams.{stream}=energy")
    values, lengths, _ = batch.streams[stream]
    energies = values[..., -1].exp()
    ordered = energies.where(length_mask(lengths, energies.shape[1]), torch.inf).sort().values
    noise = ordered.gather(1, (NOISE_SHARE * lengths).long()[:, None])[:, 0]
    return 10 * (masked_mean(energies, lengths) / noise - 1).clamp(min=0.01).log10()


def quiet_takes(data: Recordings, stream: str) -> Recordings:
    """The takes that are not noisy. A label's least noisy takes are always kept, within ALIKE_DB."""
    best = estimated_snr(data[0], stream).new_full((count_labels(data),), -torch.inf)
    for batch in data:
        best.scatter_reduce_(0, batch.labels, estimated_snr(batch, stream), "amax")
    needed = (best - ALIKE_DB).clamp(max=NOISY_DB)
    return only_takes(data, lambda batch: estimated_snr(batch, stream) >= needed[batch.labels])


def noisiness(snr: Tensor) -> Tensor:
    """Estimated ratios in dB -> 0 at NOISY_DB and above, rising in a line to 1 at DROWNED_DB."""
    return ((NOISY_DB - snr) / (NOISY_DB - DROWNED_DB)).clamp(0, 1)
