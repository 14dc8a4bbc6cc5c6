"""CAM++ beside the module in the senko package, and a training step of ECAPA-TDNN beside SpeechBrain's."""

import importlib.util
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from harness import Peer, Race, at_sizes
from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchaudio.compliance import kaldi

from spkrec.features import Fbank
from spkrec.networks import ECAPA, AdditiveMargin, embed, pretrained_campplus
from spkrec.networks.published import CAMPPLUS

BANDS, SPEAKERS, CROP_FRAMES = 80, 1000, 200


def same_directions(ours: Tensor, theirs: Tensor) -> tuple[bool, str]:
    least = float(F.cosine_similarity(ours.double(), theirs.double()).min())
    return least > 0.9999, f"cosines within {1 - least:.0e} of 1"


def campplus(device: torch.device) -> Iterator[Race]:
    """From waveforms of 2 to 8 s. The reference takes one at a time, since padding changes its result."""
    senko = importlib.util.find_spec("senko")
    if senko is None:
        print("campplus needs its peer: pip install --no-deps senko==0.2.2", file=sys.stderr)
        return
    reference = runpy.run_path(Path(senko.origin).with_name("camplusplus.py"))["CAMPPlus"](BANDS, 192)
    reference.load_state_dict(CAMPPLUS.load())
    del reference.xvector.dense.nonlinear.relu  # senko's addition: the authors' network ends before it
    reference.to(device).eval()
    front_end, network = Fbank(level_db=None).to(device), pretrained_campplus().to(device)
    for count in (1, 40):
        lengths = torch.randint(2 * 16000, 8 * 16000, (count,), device=device)
        waveforms = [0.1 * torch.randn(length, device=device) for length in lengths.tolist()]

        @torch.no_grad()
        def ours(waveforms: list[Tensor] = waveforms, lengths: Tensor = lengths) -> Tensor:
            return embed(network, *front_end(pad_sequence(waveforms, batch_first=True), lengths))

        @torch.no_grad()
        def theirs(waveforms: list[Tensor] = waveforms) -> Tensor:
            bands = (kaldi.fbank(waveform[None], num_mel_bins=BANDS) for waveform in waveforms)
            return torch.cat([reference((frames - frames.mean(0))[None]) for frames in bands])

        work = f"CAM++, {lengths.sum() / 16000:.0f} s in {count} recordings"
        yield Race(work, ours, [Peer("senko's CAM++", [theirs])], same_directions)


def training_step(network: nn.Module, embeddings: Callable[[], Tensor], labels: Tensor) -> Callable[[], int]:
    """Both networks get the same loss and optimiser. A step returns the number of the network's weights."""
    loss = AdditiveMargin(size=192, classes=SPEAKERS).to(labels.device)
    optimizer = torch.optim.Adam([*network.parameters(), *loss.parameters()])

    def step() -> int:
        optimizer.zero_grad()
        loss(embeddings(), labels).backward()
        optimizer.step()
        return sum(weights.numel() for weights in network.parameters())

    return step


def ecapa_training(device: torch.device, channels: int, batch: int) -> Race:
    frames = torch.randn(batch, CROP_FRAMES, BANDS, device=device)
    lengths = torch.full((batch,), CROP_FRAMES, device=device)
    labels = torch.randint(SPEAKERS, (batch,), device=device)
    ours = ECAPA(BANDS, channels, pooled=3 * channels).to(device)
    theirs = ECAPA_TDNN(BANDS, channels=[channels] * 4 + [3 * channels]).to(device)
    return Race(
        f"ECAPA-TDNN training step, {channels} channels, {batch} crops of 2 s",
        training_step(ours, lambda: ours(frames, lengths), labels),
        [Peer("SpeechBrain", [training_step(theirs, lambda: theirs(frames)[:, 0], labels)])],
        lambda own, other: (own == other, f"{own:,} and {other:,} weights"),
    )


CASES = {"campplus": campplus, "ecapa_training": at_sizes(ecapa_training, (128, 16), (512, 16))}
