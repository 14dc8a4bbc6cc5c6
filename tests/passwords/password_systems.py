"""Small password models, and what their tests share."""

import os
from dataclasses import replace

import torch

from spkrec.batch import Stream
from spkrec.features import Motion
from spkrec.models import Password

SEED = int(os.environ.get("SPKREC_TEST_SEED", 0))
SMALL = {"components": 16, "iterations": 4, "states": 8, "gaussians": 4, "video_states": 4}
RICH = {"adaptation": "map", "state_relevance": 1.0, "up_to": "synchrony"}
OWN = RICH | {"video_tables": "own", "video_states": 32, "cosine_weight": 10.0, "noisy_video_weight": 4.0}


def trained(background, enrolment, **settings):
    """Each split is a batch, or a list of them."""
    model = Password(**SMALL | settings)
    model.fit_background(background if isinstance(background, list) else [background])
    model.enroll(enrolment if isinstance(enrolment, list) else [enrolment])
    return model


def without_video(batch):
    motion = Stream.concatenate([Motion(shape=True).missing()] * len(batch))
    return replace(batch, streams=batch.streams | {"motion": motion})


def own_claims(batch):
    return torch.stack([torch.arange(len(batch)), batch.labels], 1)


def assert_same(first, second):
    torch.testing.assert_close(
        [first.value, first.parts], [second.value, second.parts], atol=2e-4, rtol=1e-4, equal_nan=True
    )
