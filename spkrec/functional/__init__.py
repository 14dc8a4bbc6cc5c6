"""Stateless, batched, differentiable tensor maths."""

from spkrec.functional.adaptation import LinearTransform, apply_mllr, liamap, map_adapt, mllr
from spkrec.functional.decoding import forward_backward, forward_scores, left_to_right, viterbi
from spkrec.functional.em import maximize
from spkrec.functional.lsp import lpc_to_lsp, lsp_to_lpc
from spkrec.functional.mixture import Mixture, Statistics, gather_statistics, mean_log_likelihoods
from spkrec.functional.plda import plda_scores, train_plda
from spkrec.functional.prediction import levinson, lpc_to_cepstrum
from spkrec.functional.quantization import lbg
from spkrec.functional.scatter import ClassSums, discriminants, shrink
from spkrec.functional.variability import TotalVariability
from spkrec.functional.warping import dtw

__all__ = [
    "ClassSums",
    "LinearTransform",
    "Mixture",
    "Statistics",
    "TotalVariability",
    "apply_mllr",
    "discriminants",
    "dtw",
    "forward_backward",
    "forward_scores",
    "gather_statistics",
    "lbg",
    "left_to_right",
    "levinson",
    "liamap",
    "lpc_to_cepstrum",
    "lpc_to_lsp",
    "lsp_to_lpc",
    "map_adapt",
    "maximize",
    "mean_log_likelihoods",
    "mllr",
    "plda_scores",
    "shrink",
    "train_plda",
    "viterbi",
]
