"""The training loop and the command line that the training examples share."""

import argparse

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange


def parse_options(description, plot, epochs):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--eager", action="store_true", help="run without to_static")
    parser.add_argument("--plot", default=plot, help="where to write the picture (default: %(default)s)")
    return parser.parse_args()


def fit(step, inputs, targets, epochs, batch_size):
    """Call `step` on shuffled batches under a progress bar, and give each batch's loss."""
    rng, losses = np.random.default_rng(0), []
    batches = len(inputs) // batch_size
    with trange(epochs, unit="epoch") as bar:
        for _ in bar:
            for rows in rng.permutation(len(inputs))[: batches * batch_size].reshape(batches, -1):
                losses.append(float(step(inputs[rows], targets[rows])))
            bar.set_postfix(loss=f"{np.mean(losses[-batches:]):.4f}")
    return losses


def beside_losses(losses):
    """A figure with the losses on the left, and the empty axes on its right."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(losses, linewidth=0.6)
    left.set(xlabel="step", ylabel="loss", title="Training loss")
    return figure, right
