"""Classify scikit-learn's handwritten digits, with each training step as one compiled program.

python examples/digits.py [--eager]
"""

import time

import numpy as np
from progress import beside_losses, fit, parse_options
from sklearn.datasets import load_digits

import dy2st
import dy2st.runtime as rt
from dy2st.runtime import nn, optimizer
from dy2st.runtime.nn import functional as F

BATCH_SIZE = 64


def load():
    """Images and labels to train on, and a quarter held out."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = (digits.images[order, None] / 16).astype(np.float32), digits.target[order]
    held = len(labels) // 4
    return (images[held:], labels[held:]), (images[:held], labels[:held])


def train(images, labels, epochs):
    rt.seed(0)
    model = nn.Sequential(
        nn.Conv2D(1, 16, 3, padding=1, bias_attr=False),
        nn.BatchNorm2D(16),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 64),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(64, 10),
    )
    schedule = optimizer.lr.CosineAnnealingDecay(0.01, epochs * (len(images) // BATCH_SIZE))
    adam = optimizer.AdamW(schedule, parameters=model.parameters())

    @dy2st.to_static(full_graph=True)
    def step(images, labels):
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        adam.step()
        adam.clear_grad()
        schedule.step()
        return loss

    losses = fit(step, images, labels, epochs, BATCH_SIZE)
    return model.eval(), losses


def predict(model, images):
    with rt.no_grad():
        return model(images).argmax(axis=1).numpy()


def main():
    options = parse_options(__doc__, "digits.png", epochs=20)
    dy2st.enable_to_static(not options.eager)
    training, (images, labels) = load()
    start = time.perf_counter()
    model, losses = train(*training, options.epochs)
    print(f"{len(losses)} steps in {time.perf_counter() - start:.2f} s, compiling included")
    predicted = predict(model, images)
    accuracy = np.mean(predicted == labels)
    print(f"{accuracy:.1%} of {len(labels)} held-out digits are right")

    figure, axes = beside_losses(losses)
    counts = np.bincount(10 * labels + predicted, minlength=100).reshape(10, 10)
    axes.imshow(counts > 0, cmap="Blues", vmax=4)
    for row, column in np.argwhere(counts):
        axes.text(column, row, counts[row, column], ha="center", va="center")
    axes.set(xlabel="predicted", ylabel="true", xticks=range(10), yticks=range(10))
    axes.set_title(f"Held out: {accuracy:.1%} right")
    figure.savefig(options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
