"""A layer of a self-supervised speech model from Hugging Face, as frames."""

import hashlib
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from spkrec.batch import Stream
from spkrec.component import Positive
from spkrec.errors import InputError
from spkrec.features.base import FrontEnd, normalized
from spkrec.files import digest, file_digest
from spkrec.functional.framing import frame_counts, speech_mask
from spkrec.functional.padding import length_mask, pad_to

# These read waveforms through the same stack of convolutions, and transformers has their code.
FAMILIES = ("data2vec-audio", "hubert", "unispeech", "unispeech-sat", "wav2vec2", "wavlm")


class SSL(FrontEnd):
    """The output of transformer layer `layer`; 0 is the input of the first. Later layers are never built.

    The weights are frozen and stay out of `state_dict`. `revision` and `digest` are filled in when they
    are loaded, so a model file names exactly the weights that it was trained with.
    """

    model: str = "facebook/wav2vec2-base-960h"  # an id on the hub, or a folder
    layer: Annotated[int, msgspec.Meta(ge=0)] = 2
    revision: str | None = None
    digest: str | None = None
    window_seconds: Annotated[float, msgspec.Meta(ge=1)] = 20.0  # a longer recording is heard in equal parts
    silence_db: Positive | None = None
    normalize: Literal["none", "mean", "mean_variance"] = "none"

    def setup(self) -> None:
        try:
            with _quiet_transformers():
                network, found = self._load()
        except InputError:
            raise
        except Exception as error:  # the hub, transformers and each format of weights raise their own types
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"cannot load the speech model {self.model}: {cause}") from error
        if self.digest not in (None, found):
            raise InputError(
                f"the speech model {self.model} has changed: its digest is {found}, not {self.digest}"
            )
        self.digest = found
        # In a tuple, the network is no submodule: it stays out of `state_dict` and out of training mode.
        self._frozen = (network.eval().requires_grad_(False),)
        kernels, strides = network.config.conv_kernel, network.config.conv_stride
        self.hop = math.prod(strides)
        # A frame is the receptive field of the convolutions.
        self.frame_size = 1 + sum((size - 1) * math.prod(strides[:i]) for i, size in enumerate(kernels))

    def _load(self) -> tuple[Any, str]:
        """The network up to the chosen layer, and a digest of all that decides its output."""
        import transformers

        file = Path(transformers.utils.cached_file(self.model, "config.json", revision=self.revision) or "")
        if not Path(self.model).is_dir():
            self.revision = file.parent.name  # the hub's cache has a folder for each commit
        source: dict[str, Any] = {"revision": self.revision, "trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(self.model, **source)
        if config.model_type not in FAMILIES or hasattr(config, "quantization_config"):
            self.refuse("model", f"it must be one of these kinds, not quantised: {', '.join(FAMILIES)}")
        if self.layer > config.num_hidden_layers:
            self.refuse("layer", f"{self.model} has {config.num_hidden_layers} layers")
        inputs = transformers.Wav2Vec2FeatureExtractor.from_pretrained(self.model, **source)
        if inputs.sampling_rate != self.sample_rate:
            self.refuse("sample_rate", f"{self.model} hears {inputs.sampling_rate} Hz")
        self.standardize = inputs.do_normalize

        config.num_hidden_layers, config.add_adapter = self.layer, False
        config.mask_time_prob = config.mask_feature_prob = 0.0  # or it makes a random vector for masking
        network, report = transformers.AutoModel.from_pretrained(
            self.model,
            config=config,
            attn_implementation="eager",  # a config could otherwise name a kernel to fetch from the hub
            output_loading_info=True,
            **source,
        )
        if report["missing_keys"]:
            self.refuse("model", f"its weights lack {min(report['missing_keys'])}")
        if getattr(config, "do_stable_layer_norm", False):
            network.encoder.layer_norm = nn.Identity()  # it belongs after the last layer of the whole model
        return network.float(), digest(file_digest(file), self.standardize, _weights_digest(network))

    def stream(self, waveforms: Tensor, lengths: Tensor) -> Stream:
        network, counts = self._frozen[0].to(waveforms), frame_counts(lengths, self.frame_size, self.hop)
        rows = [
            self._hear(network, waveform[:length], count)
            for waveform, length, count in zip(waveforms, lengths.tolist(), counts.tolist(), strict=True)
        ]
        width = max(int(counts.max()), 1)
        values = pad_to(pad_sequence(rows, batch_first=True), [width, network.config.hidden_size])
        steps = torch.arange(width, device=values.device)
        times = ((steps * self.hop + self.frame_size / 2) / self.sample_rate).expand(len(values), -1)
        keep = length_mask(counts, width)
        if self.silence_db is not None:
            samples = F.pad(waveforms.detach(), (0, self.frame_size))
            energies = samples.unfold(1, self.frame_size, self.hop)[:, :width].var(2)
            keep = speech_mask(energies, counts, self.silence_db)
        return normalized(Stream(values, counts, times).keep_frames(keep), self.normalize)

    def _hear(self, network: Any, waveform: Tensor, count: int) -> Tensor:
        """(N,) -> (count, D). Each recording goes alone: the first convolution's norm would see padding."""
        if not count:
            return waveform.new_zeros(0, network.config.hidden_size)
        if self.standardize:
            waveform = F.layer_norm(waveform, waveform.shape, eps=1e-7)
        parts = math.ceil(count * self.hop / (self.window_seconds * self.sample_rate))
        starts = [count * part // parts * self.hop for part in range(parts)]
        stops = [start + self.frame_size - self.hop for start in starts[1:]] + [len(waveform)]
        heard = [network(waveform[None, start:stop]) for start, stop in zip(starts, stops, strict=True)]
        return torch.cat([output.last_hidden_state[0] for output in heard])


def _weights_digest(network: nn.Module) -> list[str]:
    """Sorted digests of the weights' values. Their names and order vary between transformers' versions."""
    tensors = network.state_dict().values()
    return sorted(hashlib.sha256(tensor.contiguous().numpy().data).hexdigest() for tensor in tensors)


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Silence transformers, which would list every weight of the layers that are left out."""
    try:
        from transformers.utils import logging
    except ImportError as error:
        raise InputError("features=ssl needs transformers: install spkrec with its `ssl` extra") from error
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
