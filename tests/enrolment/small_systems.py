"""A small system of every kind of model, and what the enrolment tests share."""

from collections import defaultdict

import torch

from spkrec import Recognizer, models, steps
from spkrec.features import LSP, MFCC, Motion
from spkrec.recognizer import System
from spkrec.recognizer.streams import apply_steps, extract
from spkrec.scoring import Normalized


def ubm(**settings):
    return models.GMMUBM(components=8, iterations=3, relevance=4.0, **settings)


def password(**settings):
    return models.Password(components=8, iterations=3, states=3, gaussians=3, video_states=3, **settings)


SPEAKER_MODELS = {
    "vq": lambda: models.VQ(codes=8),
    "gmm": lambda: models.SpeakerGMM(components=4, iterations=3),
    "gmm_ubm": ubm,
    "mlp": lambda: models.MLP(hidden=8, codes=8, epochs=12, batch_size=64),
    "gmm_mlp": lambda: models.GMMMLP(components=32, iterations=3, epochs=40, single_network=True),
    "pnn": lambda: models.PNN(codes=8),
    "dtw": models.DTW,
    "hmm": lambda: models.HMM(states=2, components=2, iterations=2),
    "anchor": models.Cosine,
    "supervector": models.Cosine,
    "cosine": models.Cosine,
    "projected": ubm,
    "compensated": ubm,
    "normalized_fusion": lambda: Normalized(model=models.Fusion(members=[ubm(), ubm(stream="lsp")])),
}
PASSWORD_MODELS = {
    "password": lambda: password(up_to="hmm"),
    "password_video": lambda: password(up_to="synchrony", sync_values=6),
}
MODELS = SPEAKER_MODELS | PASSWORD_MODELS
STEPS = {
    "anchor": lambda: steps.Anchor(components=8, iterations=3),
    "supervector": lambda: steps.Supervector(components=8, iterations=3, coarse=6),
    "projected": lambda: steps.Projection(components=4, epochs=1),
    "compensated": lambda: steps.Compensation(components=8, strength=0.3),
}


def small(kind, hop_seconds=0.01):
    """A recognizer with nobody enrolled."""
    front_ends = {"audio": MFCC(hop_seconds=hop_seconds, trim_ends_only=kind in PASSWORD_MODELS)}
    if kind == "normalized_fusion":
        front_ends["lsp"] = LSP(order=6, hop_seconds=hop_seconds)
    if kind == "password_video":
        front_ends["motion"] = Motion()
    before = {kind: STEPS[kind]()} if kind in STEPS else {}
    return Recognizer(System(front_ends=front_ends, steps=before, model=MODELS[kind]()))


def batches_of(system, rows):
    """What the system's model is shown of these recordings."""
    return apply_steps(system, extract(system, rows)).batches(system.device)


def takes_of(corpus, split, *speakers):
    """Paths by speaker or, where there are phrases, by (speaker, phrase)."""
    takes = defaultdict(list)
    for row in corpus.split(split):
        if row.speaker in speakers or not speakers:
            takes[row.entry if row.phrase else row.speaker].append(row.source)
    return dict(takes)


def manifest_of(corpus):
    return corpus.recordings[0].source.parents[1] / "manifest.csv"


def write_manifest(path, **splits):
    rows = [
        f"{take},{name},{split}\n"
        for split, takes in splits.items()
        for name in takes
        for take in takes[name]
    ]
    path.write_text("path,speaker,split\n" + "".join(rows))
    return path


def voices(*numbers):
    return [f"voice{number:02}" for number in numbers]


def same_tensors(first, second):
    first, second = ({k: v for k, v in m.state_dict().items() if v.numel()} for m in (first, second))
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
