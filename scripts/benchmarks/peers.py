"""Front ends and speaker models as one would write them over other libraries, without spkrec.

Libraries that few of them need are imported late, so that a script pays only for what it uses.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import librosa
import numpy as np
import scipy.special
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances
from sklearn.mixture import GaussianMixture

SIZE, HOP, FFT, FILTERS = 320, 160, 512, 26


def diffsptk_chain(kind: str, order: int) -> Any:
    """(B, N) -> the gain and coefficients (B, T, order + 1) of "lpc", "lpcc" or "lsp"."""
    import diffsptk
    from torch import nn

    chain = nn.Sequential(
        diffsptk.Frame(SIZE, HOP, center=False),
        diffsptk.Window(SIZE, window="hamming", norm="none"),
        diffsptk.LPC(SIZE, order),
    )
    if kind == "lpcc":
        convert = diffsptk.MelGeneralizedCepstrumToMelGeneralizedCepstrum
        chain.append(convert(order, order, in_gamma=-1, in_norm=True, in_mul=True))
    elif kind == "lsp":
        chain.append(diffsptk.LinearPredictiveCoefficientsToLineSpectralPairs(order))
    return chain


class Frames(NamedTuple):
    """A corpus as unpadded arrays (T, D)."""

    background: np.ndarray
    takes: list[list[np.ndarray]]  # by speaker
    tests: list[np.ndarray]

    def speakers(self) -> list[np.ndarray]:
        return [np.concatenate(takes) for takes in self.takes]

    def averaged(self, scorers: list[Callable[[np.ndarray], np.ndarray]]) -> np.ndarray:
        """(tests, speakers), from each speaker's function of frames."""
        frames = np.concatenate(self.tests)
        return self.per_test(np.stack([scorer(frames) for scorer in scorers], 1))

    def per_test(self, values: np.ndarray) -> np.ndarray:
        lengths = np.array([len(test) for test in self.tests])
        return np.add.reduceat(values, lengths.cumsum() - lengths) / lengths[:, None]


def k_means(frames: np.ndarray, codes: int) -> np.ndarray:
    return KMeans(codes, init="random", n_init=1, max_iter=20, random_state=0).fit(frames).cluster_centers_


def gaussian_mixture(frames: np.ndarray, components: int) -> GaussianMixture:
    """From its cheapest start, with about as much EM as spkrec's growth and ten steps at full size."""
    settings = {"covariance_type": "diag", "init_params": "random_from_data", "reg_covar": 1e-3}
    return GaussianMixture(components, max_iter=14, tol=0, random_state=0, **settings).fit(frames)


def map_means(ubm: GaussianMixture, frames: np.ndarray, relevance: float = 16) -> GaussianMixture:
    posteriors, adapted = ubm.predict_proba(frames), GaussianMixture()
    vars(adapted).update(vars(ubm))
    adapted.means_ = (posteriors.T @ frames + relevance * ubm.means_) / (
        posteriors.sum(0)[:, None] + relevance
    )
    return adapted


def vq_peer(data: Frames, codes: int = 32) -> np.ndarray:
    books = [k_means(frames, codes) for frames in data.speakers()]
    return -data.averaged([lambda x, book=book: euclidean_distances(book, x).min(0) for book in books])


def gmm_peer(data: Frames) -> np.ndarray:
    return data.averaged([gaussian_mixture(frames, 16).score_samples for frames in data.speakers()])


def ubm_peer(data: Frames) -> np.ndarray:
    ubm = gaussian_mixture(data.background, 256)
    scores = data.averaged([map_means(ubm, frames).score_samples for frames in data.speakers()])
    return scores - data.averaged([ubm.score_samples])


def pnn_peer(data: Frames) -> np.ndarray:
    books = np.stack([k_means(frames, 32) for frames in data.speakers()])
    width = 0.25 * books.std((0, 1))
    frames = np.concatenate(data.tests) / width
    logits = (-euclidean_distances(book / width, frames, squared=True) / 2 for book in books)
    winners = np.argmax([scipy.special.logsumexp(values, 0) for values in logits], 0)
    return data.per_test(np.eye(len(books))[winners])


def dtw_peer(data: Frames) -> np.ndarray:
    def cost(x: np.ndarray, y: np.ndarray) -> float:
        costs = librosa.sequence.dtw(x.T, y.T, weights_mul=np.array([2.0, 1, 1]), backtrack=False)
        return costs[-1, -1] / (len(x) + len(y))

    return -np.array([[min(cost(test, y) for y in takes) for takes in data.takes] for test in data.tests])


def hmm_peer(data: Frames) -> np.ndarray:
    from hmmlearn.hmm import GMMHMM

    models = [
        GMMHMM(4, 4, n_iter=6, random_state=0).fit(np.concatenate(takes), [len(take) for take in takes])
        for takes in data.takes
    ]
    return np.array([[model.score(test) for model in models] for test in data.tests])
