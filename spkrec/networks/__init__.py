"""Plain modules from frames (B, T, D) and lengths (B,) to embeddings (B, E), and the losses that train them.

In eval mode, no embedding depends on padding or batch mates.
"""

from spkrec.networks.batching import embed
from spkrec.networks.campplus import CAMPlusPlus
from spkrec.networks.ecapa import ECAPA
from spkrec.networks.losses import AdditiveMargin, Softmax
from spkrec.networks.published import pretrained_campplus
from spkrec.networks.xvector import XVector

__all__ = ["ECAPA", "AdditiveMargin", "CAMPlusPlus", "Softmax", "XVector", "embed", "pretrained_campplus"]
