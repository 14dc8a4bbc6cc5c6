"""Several channels as one. A channel wired the wrong way round is inverted, or it would cancel the voice."""

from collections.abc import Iterable, Iterator

import numpy as np

OPPOSED = -0.5  # the correlation with the loudest channel below which a channel counts as inverted


class Mixer:
    """Averages blocks (samples, channels), and learns meanwhile which channels oppose the loudest."""

    def __init__(self, channels: int) -> None:
        self.signs = np.ones(channels, np.float32)
        self.scatter = np.zeros((channels, channels))  # sums of products of the channels' centred samples

    def mix(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Blocks (samples, channels) -> blocks (samples,)."""
        for block in filter(len, blocks):
            channels = np.ascontiguousarray(block.T)
            with np.errstate(all="ignore"):  # NaN and infinite samples are refused later, by name
                centred = channels - channels.mean(1, keepdims=True)
                self.scatter += np.einsum("an,bn->ab", centred, centred)
            yield np.einsum("c,cn->n", self.signs / len(self.signs), channels)

    def invert_opposed(self) -> bool:
        """Make later calls of `mix` invert the channels that oppose the loudest. True if there are any."""
        power = self.scatter.diagonal()
        if not np.isfinite(power).all():
            return False
        loudest = power.argmax()
        opposed = self.scatter[loudest] < OPPOSED * np.sqrt(power * power[loudest])
        self.signs[opposed] = -1
        return bool(opposed.any())


def mono(samples: np.ndarray) -> np.ndarray:
    """Mix a whole waveform (samples, channels) down to (samples,)."""
    if not samples.size:
        return np.zeros(0, np.float32)
    mixer = Mixer(samples.shape[1])
    (mixed,) = mixer.mix([samples])
    return next(mixer.mix([samples])) if mixer.invert_opposed() else mixed
