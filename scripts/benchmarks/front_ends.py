"""Front ends on 3 s clips of noise, without pre-emphasis, which the peers leave to their caller."""

import functools
from collections.abc import Callable, Iterator

import librosa
import numpy as np
import torch
import torch.nn.functional as F
import torchaudio
from harness import Peer, Race, within
from peers import FFT, FILTERS, HOP, SIZE, diffsptk_chain
from torch import Tensor

from spkrec.features import BFCC, LFCC, LPC, LPCC, LSP, MFCC, Gammachirp, ShortTime


def in_chunks(name: str, analyze: Callable[[Tensor], Tensor], waveforms: Tensor) -> Peer:
    """The peer at its best: clip by clip, in small batches or all at once."""

    def run(size: int) -> Tensor:
        return torch.cat([analyze(chunk) for chunk in waveforms.split(size)])

    sizes = {min(size, len(waveforms)) for size in (1, 8, len(waveforms))}
    return Peer(name, [functools.partial(run, size) for size in sizes])


def cepstral_peers(ours: ShortTime, waveforms: Tensor) -> list[Peer]:
    padded = F.pad(waveforms, [(FFT - SIZE) // 2] * 2)  # both peers centre the window in the FFT
    framing = {"n_fft": FFT, "win_length": SIZE, "hop_length": HOP, "center": False}
    bank, window = ours.bank[:, :FILTERS].T.cpu().numpy(), np.hamming(SIZE).astype(np.float32)

    def with_librosa(chunk: Tensor) -> Tensor:
        power = np.abs(librosa.stft(chunk.numpy(), window=window, **framing)) ** 2
        return torch.from_numpy(librosa.feature.mfcc(S=np.log(bank @ power), n_mfcc=ours.order + 1))[:, 1:].mT

    peers = [in_chunks("librosa", with_librosa, padded.cpu())]
    spectra = framing | {"window_fn": torch.hamming_window, "wkwargs": {"periodic": False}}
    if isinstance(ours, MFCC):
        peer = torchaudio.transforms.MFCC(
            n_mfcc=ours.order + 1, log_mels=True, melkwargs=spectra | {"n_mels": FILTERS}
        )
    elif isinstance(ours, LFCC):
        peer = torchaudio.transforms.LFCC(
            n_filter=FILTERS, n_lfcc=ours.order + 1, log_lf=True, speckwargs=spectra
        )
    else:
        return peers
    peer.to(waveforms.device)
    return [in_chunks("torchaudio", lambda chunk: peer(chunk)[:, 1:].mT, padded), *peers]


def prediction_peers(ours: ShortTime, waveforms: Tensor) -> list[Peer]:
    chain = diffsptk_chain(type(ours).__name__.lower(), ours.order).to(waveforms.device)
    return [in_chunks("diffsptk", lambda chunk: chain(chunk)[:, :-1, 1:], waveforms)]  # it pads a last frame


def races(kind: type[ShortTime], order: int, device: torch.device) -> Iterator[Race]:
    ours = kind(order=order, preemphasis=0.0).to(device)
    for clips in (1, 200):
        waveforms = torch.randn(clips, 48000, device=device)
        peers = (prediction_peers if isinstance(ours, LPC) else cepstral_peers)(ours, waveforms)
        work = f"{kind.__name__}-{order}, {3 * clips} s"
        yield Race(work, lambda waveforms=waveforms: ours(waveforms)[0], peers, within(5e-3))


ORDERS = {MFCC: 13, LFCC: 13, BFCC: 13, Gammachirp: 13, LPC: 12, LPCC: 12, LSP: 12}
CASES = {kind.__name__.lower(): functools.partial(races, kind, order) for kind, order in ORDERS.items()}
