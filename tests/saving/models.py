"""Small models to save."""

import numpy as np

import dy2st.runtime as rt
from dy2st import InputSpec
from dy2st.runtime import nn
from dy2st.runtime.nn import functional as F

SPEC = [InputSpec((None, 4), "float32", "features")]


class Net(nn.Layer):
    """Has a buffer that training writes, random draws, a shared weight, a loop and a branch."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1D(6), nn.Dropout(0.5))
        self.head = nn.Linear(6, 2)
        self.twin = self.head
        self.unused = nn.Linear(1, 1)
        self.offsets = np.float32([0.5, -0.5])

    def forward(self, x):
        hidden = F.relu(self.body(x))
        while hidden.max() > 1:
            hidden = hidden / 2
        out = self.head(hidden) + self.offsets
        return out if x.sum() > 0 else -out


def make_net():
    """With the same weights in every release."""
    net = Net()
    for place, tensor in enumerate(net.state_dict().values()):
        tensor.set_value(1.5 + np.sin(place + np.arange(tensor.size)).reshape(tensor.shape))
    return net


def batch(rows, seed=0):
    return rt.to_tensor(np.random.default_rng(seed).normal(size=(rows, 4)), "float32")


def assert_close(found, expected):
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-4, atol=1e-5, strict=True)
