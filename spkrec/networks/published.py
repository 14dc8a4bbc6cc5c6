"""Networks with their authors' weights."""

import re

from torch import Tensor

from spkrec.networks.campplus import CAMPlusPlus
from spkrec.weights import Weights

CAMPPLUS = Weights(  # by 3D-Speaker, under Apache-2.0
    model="iic/speech_campplus_sv_zh_en_16k-common_advanced",
    revision="v1.0.0",
    file="campplus_cn_en_common.pt",
    sha256="92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
)
CAMPPLUS_BANDS = 80

# From the checkpoint's names to ours, applied in order. The checkpoint counts blocks and layers from 1.
_RENAMINGS = {
    r"^head\.conv1": "planes.first.convolution",
    r"^head\.bn1": "planes.first.norm",
    r"^head\.conv2": "planes.last.convolution",
    r"^head\.bn2": "planes.last.norm",
    r"^head\.layer(\d)\.(\d)": lambda match: f"planes.blocks.{2 * (int(match[1]) - 1) + int(match[2])}",
    r"\.conv1": ".first.convolution",
    r"\.bn1": ".first.norm",
    r"\.conv2": ".second.convolution",
    r"\.bn2": ".second.norm",
    r"shortcut\.0": "shortcut.convolution",
    r"shortcut\.1": "shortcut.norm",
    r"\.batchnorm": "",
    r"^xvector\.tdnn\.linear": "first",
    r"^xvector\.tdnn\.nonlinear": "first_norm",
    r"^xvector\.block(\d)\.tdnnd(\d+)": lambda match: (
        f"blocks.{int(match[1]) - 1}.layers.{int(match[2]) - 1}"
    ),
    r"cam_layer\.linear_local": "local",
    r"cam_layer\.linear1": "mask.0",
    r"cam_layer\.linear2": "mask.2",
    r"\.nonlinear1": ".input_norm",
    r"\.linear1": ".narrow",
    r"\.nonlinear2": ".norm",
    r"^xvector\.transit(\d)\.nonlinear": lambda match: f"blocks.{int(match[1]) - 1}.norm",
    r"^xvector\.transit(\d)\.linear": lambda match: f"blocks.{int(match[1]) - 1}.transition",
    r"^xvector\.out_nonlinear": "last_norm",
    r"^xvector\.dense\.linear": "embedding",
    r"^xvector\.dense\.nonlinear": "embedding_norm",
}


def pretrained_campplus() -> CAMPlusPlus:
    """CAM++ in eval mode, downloaded if need be. It takes 80 log-mel bands at 16 kHz, less their mean."""
    network = CAMPlusPlus(inputs=CAMPPLUS_BANDS)
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    state: dict[str, Tensor] = {}
    for name, tensor in CAMPPLUS.load().items():
        for pattern, replacement in _RENAMINGS.items():
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        state[name] = tensor.view(shapes[name])  # where we have linear layers, it has convolutions of width 1
    network.load_state_dict(state)
    return network.eval()
