"""Dropout passes that share their first layers equal whole passes."""

import pytest
import torch
from torch import nn

from al_lightning.ops.dropout import DropoutPasses


class Awkward(nn.Module):
    """Layers that change their input, run twice, run inside another, and skip the dropout."""

    def __init__(self):
        super().__init__()
        self.stem, self.twice = nn.Linear(4, 4), nn.Linear(4, 4)
        self.in_place = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 4))
        self.blocks = nn.ModuleList([nn.Sequential(self.twice, nn.Tanh()), nn.Linear(4, 4)])
        self.pair, self.dropout = nn.GRU(4, 4, batch_first=True), nn.Dropout(inplace=True)

    def forward(self, x):
        x = self.stem(x).mul_(2)
        x = self.in_place(x) + x
        for block in self.blocks:
            x = block(x)
        x = self.twice(self.pair(x[:, None])[0][:, 0])
        return self.twice(self.dropout(x + 1)) + self.dropout(x[:, :1]) + x


def convolutional():
    layers = [nn.Unflatten(1, (1, 2, 2)), nn.Conv2d(1, 6, 1), nn.Dropout2d(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Dropout(0.2), nn.Linear(24, 3))


@pytest.mark.parametrize("build", [Awkward, convolutional])
@torch.no_grad()
def test_shared_passes_equal_whole_ones(build):
    network, x = build().eval(), torch.randn(5, 4)
    before, passes = network(x), DropoutPasses(network)
    for inputs in (x, -x):
        whole = [
            DropoutPasses(network)(lambda x=inputs: network(x), range(n, n + 1)) for n in range(4)
        ]
        together = passes(lambda x=inputs: network(x), range(4))
        assert torch.equal(together, torch.cat(whole, 1))
        assert together.std(1).min() > 0
    assert torch.equal(network(x), before)
    assert not any("forward" in vars(layer) for layer in network.modules())


@torch.no_grad()
def test_layers_before_the_first_dropout_run_once():
    network, runs = nn.Sequential(nn.Sequential(nn.Linear(4, 4)), nn.Dropout()).eval(), []
    network[0][0].register_forward_hook(lambda *_: runs.append(1))
    DropoutPasses(network)(lambda: network(torch.ones(1, 4)), range(20))
    assert runs == [1]
