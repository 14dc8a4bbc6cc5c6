"""Speaker models, and the Gaussian mixture as a layer."""

from spkrec.models.base import Model
from spkrec.models.cosine import Cosine
from spkrec.models.dtw import DTW
from spkrec.models.fusion import Fusion
from spkrec.models.gmm import GMM, SpeakerGMM
from spkrec.models.hmm import HMM
from spkrec.models.mlp import GMMMLP, MLP
from spkrec.models.password import Password
from spkrec.models.plda import PLDA
from spkrec.models.pnn import PNN
from spkrec.models.ubm import GMMUBM
from spkrec.models.vq import VQ

__all__ = [
    "DTW",
    "GMM",
    "GMMMLP",
    "GMMUBM",
    "HMM",
    "MLP",
    "PLDA",
    "PNN",
    "VQ",
    "Cosine",
    "Fusion",
    "Model",
    "Password",
    "SpeakerGMM",
]
