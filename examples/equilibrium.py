"""A network whose depth depends on its input: one layer is repeated until its output stops changing.

The `while` loop, the gradient through however many trips it took, and the optimizer are one program.

    python examples/equilibrium.py [--eager]
"""

import numpy as np
from progress import beside_losses, fit, parse_options
from sklearn.datasets import make_moons

import dy2st
import dy2st.runtime as rt
from dy2st.runtime import nn, optimizer
from dy2st.runtime.nn import functional as F
from dy2st.runtime.nn import initializer as I


class Equilibrium(nn.Layer):
    def __init__(self, width=16, tolerance=1e-3, deepest=50):
        super().__init__()
        self.inject = nn.Linear(2, width)
        self.mix = nn.Linear(width, width, weight_attr=I.Orthogonal(0.5), bias_attr=False)
        self.read = nn.Linear(width, 2)
        self.tolerance, self.deepest = tolerance, deepest

    def forward(self, points):
        """The logits, and how many times the layer ran."""
        drive = self.inject(points)
        state = F.tanh(drive)
        depth = 1
        while depth < self.deepest:
            previous, state = state, F.tanh(drive + self.mix(state))
            depth += 1
            if abs(state - previous).max() < self.tolerance:
                break
        return self.read(state), depth


def load():
    points, labels = make_moons(1024, noise=0.12, random_state=0)
    return points.astype(np.float32), labels


def train(points, labels, epochs):
    rt.seed(0)
    model = Equilibrium()
    adam = optimizer.Adam(0.01, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))

    @dy2st.to_static(full_graph=True)
    def step(points, labels):
        logits, _ = model(points)
        loss = F.cross_entropy(logits, labels)
        loss.backward()
        adam.step()
        adam.clear_grad()
        return loss

    return model, fit(step, points, labels, epochs, batch_size=32)


def main():
    options = parse_options(__doc__, "equilibrium.png", epochs=30)
    dy2st.enable_to_static(not options.eager)
    points, labels = load()
    model, losses = train(points, labels, options.epochs)

    model = dy2st.to_static(model, full_graph=True)
    across, up = np.meshgrid(np.linspace(-1.6, 2.6, 80), np.linspace(-1.1, 1.6, 60))
    grid = np.stack([across.ravel(), up.ravel()], axis=1, dtype=np.float32)
    with rt.no_grad():
        accuracy = np.mean(model(points)[0].argmax(axis=1).numpy() == labels)
        depths = np.array([model(point[None])[1] for point in grid])
    print(
        f"{accuracy:.1%} of the training points are right; depths run from {depths.min()} to {depths.max()}"
    )

    figure, axes = beside_losses(losses)
    figure.colorbar(axes.pcolormesh(across, up, depths.reshape(up.shape), cmap="Greys"), label="depth")
    axes.scatter(*points.T, c=labels, s=4, cmap="coolwarm")
    axes.set_title("Depth for each input")
    figure.savefig(options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
