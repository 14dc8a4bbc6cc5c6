"""Steps between the front ends and the model. Each maps a stream to a stream, and may be fitted."""

from spkrec.steps.anchor import Anchor
from spkrec.steps.base import Step
from spkrec.steps.compensation import Compensation
from spkrec.steps.ivector import IVector
from spkrec.steps.linear import LDA, PCA, WCCN, LengthNorm, SpeakerOffset
from spkrec.steps.network import Network
from spkrec.steps.pretrained import Pretrained
from spkrec.steps.projection import Projection
from spkrec.steps.supervector import Supervector

__all__ = [
    "LDA",
    "PCA",
    "WCCN",
    "Anchor",
    "Compensation",
    "IVector",
    "LengthNorm",
    "Network",
    "Pretrained",
    "Projection",
    "SpeakerOffset",
    "Step",
    "Supervector",
]
