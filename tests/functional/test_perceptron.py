import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from spkrec import kernels
from spkrec.functional.perceptron import logits, pack, train_epoch, unpack


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("squared_error", [True, False])
@pytest.mark.parametrize(("widths", "batch_size"), [([24, 16, 1], 33), ([2, 3, 40, 5], 7), ([64, 1, 2], 500)])
def test_epochs_equal_torchs_adam_on_each_network_alone(device, backend, squared_error, widths, batch_size):
    table, classes = torch.randn(50, widths[0]), torch.randint(2 * widths[-1], (50,))
    rows = torch.randint(50, (2, 100))
    networks = [nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths)) for _ in rows]

    def stacked():
        layers = zip(*(network.parameters() for network in networks), strict=True)
        return [torch.stack(layer).detach().view(2, len(layer[0]), -1) for layer in layers]

    def forward(network, inputs):
        for layer in network[:-1]:
            inputs = layer(inputs).sigmoid()
        return network[-1](inputs)

    state = F.pad(pack(stacked())[None], (0, 0, 0, 0, 0, 2)).to(device)
    optimizers = [torch.optim.Adam(network.parameters(), 0.01) for network in networks]
    data, steps = [tensor.to(device) for tensor in (table, classes, rows)], -(-100 // batch_size)
    for epoch in range(2):
        with kernels.use(backend):
            state, losses = train_epoch(state, epoch * steps, widths, *data, batch_size, 0.01, squared_error)
        for n, (network, optimizer) in enumerate(zip(networks, optimizers, strict=True)):
            total = 0.0
            for chosen in rows[n].split(batch_size):
                targets = F.one_hot(classes[chosen], 2 * widths[-1]).chunk(2, 1)[n].float()
                measure = F.mse_loss if squared_error else F.binary_cross_entropy
                loss = measure(forward(network, table[chosen]).sigmoid(), targets, reduction="sum")
                optimizer.zero_grad()
                (loss / len(chosen)).backward()
                optimizer.step()
                total += loss.item() / 100
            assert losses[n].item() == pytest.approx(total, rel=1e-4)
    layers = unpack(state[0].cpu(), widths)
    torch.testing.assert_close(layers, stacked(), atol=1e-4, rtol=0)
    expected = torch.stack([forward(network, table).T for network in networks])
    torch.testing.assert_close(logits(layers, table.expand(2, -1, -1)), expected, atol=1e-3, rtol=0)
