"""Train on a local Dask cluster, and check the result against a single process.

Each worker keeps a shard of the data and a compiled copy of the model. At every step it is sent the
weights and returns its shard's gradients; their weighted sum is the gradient of the whole data set.

    python examples/data_parallel.py --workers 2
"""

import argparse

import numpy as np
from distributed import Client, LocalCluster
from tqdm import trange

import dy2st
import dy2st.runtime as rt
from dy2st.runtime import nn, optimizer
from dy2st.runtime.nn import functional as F


def build_model():
    return nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10))


@dy2st.to_static(full_graph=True)
def loss_and_gradients(model, rows, labels):
    loss = F.cross_entropy(model(rows), labels, reduction="sum")
    return loss, rt.grad(loss, model.parameters())


class Replica:
    """One shard of the data, and a model to load the weights into."""

    def __init__(self, rows, labels):
        self.rows, self.labels = rows, labels
        with rt.LazyGuard():
            self.model = build_model()

    def sums(self, weights):
        self.model.set_state_dict(weights, strict=True)
        loss, gradients = loss_and_gradients(self.model, self.rows, self.labels)
        return [loss.numpy(), *(gradient.numpy() for gradient in gradients)]


def train(shard_sums, row_count, steps, title):
    """`shard_sums(weights)` gives, for each shard, the sums of its losses and of their gradients."""
    rt.seed(0)
    model = build_model()
    momentum = optimizer.Momentum(0.3, parameters=model.parameters())
    with trange(steps, desc=title) as bar:
        for _ in bar:
            weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
            loss, *gradients = (sum(parts) / row_count for parts in zip(*shard_sums(weights), strict=True))
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter.grad = gradient
            momentum.step()
            bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


def train_alone(rows, labels, steps):
    replica = Replica(rows, labels)
    return train(lambda weights: [replica.sums(weights)], len(rows), steps, "one process")


def train_on_cluster(rows, labels, steps, workers):
    shards = zip(np.array_split(rows, workers), np.array_split(labels, workers), strict=True)
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # With no dashboard, the scheduler still serves HTTP: give it any free loopback port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        replicas = [
            client.submit(Replica, *shard, actor=True, workers=[address]).result()
            for shard, address in zip(shards, client.nthreads(), strict=True)
        ]

        def shard_sums(weights):
            pending = [replica.sums(weights) for replica in replicas]
            return [answer.result() for answer in pending]

        return train(shard_sums, len(rows), steps, f"{workers} workers")


def main():
    # Not at the top, where every worker would import it too.
    from sklearn.datasets import load_digits

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    rows, labels = load_digits(return_X_y=True)
    rows = (rows / 16).astype(np.float32)
    together = train_on_cluster(rows, labels, options.steps, options.workers)
    alone = train_alone(rows, labels, options.steps)
    print(f"the weights differ by at most {np.abs(together - alone).max():.1e}")
    np.testing.assert_allclose(together, alone, atol=1e-3)


if __name__ == "__main__":
    main()
