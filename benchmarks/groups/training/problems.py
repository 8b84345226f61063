"""The weights, the batch and the optimizer that every engine starts a training step from."""

import itertools
import math
from typing import NamedTuple

import numpy as np

RATE = 0.01
MOMENTUM = 0.9
# The equilibrium model repeats its layer until no element moves by this much, or this many times.
TOLERANCE = 1e-3
DEEPEST = 40
HEADS = 4


class Problem(NamedTuple):
    model: str
    optimizer: str
    # The shape of each layer's weight, as (out, in, ...), or (width,) for a layer norm. Each also has a bias.
    layers: list[tuple[int, ...]]
    input_shape: tuple[int, ...]

    def arrays(self) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The parameters, weight before bias, then the inputs and the labels."""
        rng, parameters = np.random.default_rng(0), []
        for shape in self.layers:
            parameters.append(rng.standard_normal(shape, np.float32) * 0.7 / math.sqrt(math.prod(shape[1:])))
            parameters.append(rng.standard_normal(shape[0], np.float32) * 0.1)
        labels = rng.integers(self.layers[-1][0], size=self.input_shape[0])
        return parameters, rng.standard_normal(self.input_shape, np.float32), labels


def _mlp(optimizer: str, batch: int, *widths: int) -> Problem:
    return Problem("mlp", optimizer, [(b, a) for a, b in itertools.pairwise(widths)], (batch, widths[0]))


def _transformer(batch: int, length: int, width: int) -> Problem:
    attention = [(width,), (3 * width, width), (width, width)]
    feed_forward = [(width,), (4 * width, width), (width, 4 * width)]
    return Problem(
        "transformer", "momentum", [*attention, *feed_forward, (10, width)], (batch, length, width)
    )


PROBLEMS = {
    ("mlp_sgd", "32x64-64-10"): _mlp("sgd", 32, 64, 64, 10),
    ("mlp_sgd", "32x200-64-64-10"): _mlp("sgd", 32, 200, 64, 64, 10),
    ("mlp_adam", "64x64-128-64-10"): _mlp("adam", 64, 64, 128, 64, 10),
    ("mlp_adam", "256x784-1024-1024-10"): _mlp("adam", 256, 784, 1024, 1024, 10),
    ("rnn_adam", "32x50x16-64"): Problem("rnn", "adam", [(64, 16), (64, 64), (10, 64)], (32, 50, 16)),
    ("rnn_sgd", "16x50x32-64"): Problem("rnn", "sgd", [(64, 32), (64, 64), (10, 64)], (16, 50, 32)),
    ("gru_adam", "24x20x12-48"): Problem("gru", "adam", [(144, 12), (144, 48), (10, 48)], (24, 20, 12)),
    ("transformer_momentum", "8x30x64"): _transformer(8, 30, 64),
    ("cnn_momentum", "32x1x28x28"): Problem(
        "cnn", "momentum", [(8, 1, 3, 3), (16, 8, 3, 3), (10, 16 * 7 * 7)], (32, 1, 28, 28)
    ),
    ("equilibrium_sgd", "32x16-32"): Problem("equilibrium", "sgd", [(32, 16), (32, 32), (10, 32)], (32, 16)),
}
