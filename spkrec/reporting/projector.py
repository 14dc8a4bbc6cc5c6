"""Vectors for TensorBoard's Projector."""

from pathlib import Path

import numpy as np
import polars as pl
from tensorboard.plugins import projector

VECTORS, LABELS, CONFIG = "projector_vectors.tsv", "projector_labels.tsv", "projector_config.pbtxt"
MAX_POINTS, MAX_OF_A_SPEAKER = 1000, 25
MAX_SIZE = 200  # the Projector itself projects larger vectors at random


def write_vectors(folder: Path, vectors: np.ndarray, labels: pl.DataFrame, name: str) -> None:
    """Write vectors (N, E), with a row of labels each. The Projector names points by the first column."""
    if vectors.shape[1] > MAX_SIZE:
        vectors = _principal_parts(vectors)
    pl.DataFrame(vectors).write_csv(folder / VECTORS, separator="\t", include_header=False)
    # The Projector knows no quotes, and skips a line that is blank.
    cells = labels.select(pl.all().cast(pl.String).str.replace_all(r"\s+", " ").fill_null("-"))
    cells.write_csv(folder / LABELS, separator="\t", quote_style="never")
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name=name, tensor_path=VECTORS, metadata_path=LABELS)
    projector.visualize_embeddings(str(folder), config)


def _principal_parts(vectors: np.ndarray) -> np.ndarray:
    """Vectors (N, E) in at most MAX_SIZE dimensions, by an uncentred PCA that best keeps inner products."""
    values, axes = np.linalg.eigh((vectors @ vectors.T).astype(np.float64))
    return (axes * np.sqrt(values.clip(min=0)))[:, ::-1][:, :MAX_SIZE].astype(np.float32)
