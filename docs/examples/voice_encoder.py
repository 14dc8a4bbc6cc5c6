"""Resemblyzer's pretrained encoder, as the network of a `spkrec.features.Embedding`."""

import resemblyzer
import torch

from spkrec.component import Component


class VoiceEncoder(Component):
    def setup(self) -> None:
        self.encoder = resemblyzer.VoiceEncoder("cpu", verbose=False)

    def forward(self, waveforms: torch.Tensor) -> torch.Tensor:
        """(1, N) at 16 kHz -> (1, 256)."""
        self.encoder.device = waveforms.device
        speech = resemblyzer.preprocess_wav(waveforms[0].cpu().numpy())
        return torch.from_numpy(self.encoder.embed_utterance(speech))[None].to(waveforms.device)
