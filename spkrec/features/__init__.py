"""Front ends: batched, differentiable modules from waveforms or video to frames."""

from spkrec.features.base import FrontEnd, ShortTime
from spkrec.features.cepstra import BFCC, LFCC, MFCC, Gammachirp
from spkrec.features.embedding import Embedding
from spkrec.features.fbank import Fbank
from spkrec.features.motion import Motion
from spkrec.features.prediction import LPC, LPCC, LSP
from spkrec.features.ssl import SSL

__all__ = [
    "BFCC",
    "LFCC",
    "LPC",
    "LPCC",
    "LSP",
    "MFCC",
    "SSL",
    "Embedding",
    "Fbank",
    "FrontEnd",
    "Gammachirp",
    "Motion",
    "ShortTime",
]
