"""Federated averaging: three locations keep their own data, and fit one linear model together.

One plan goes to each location. It takes the weights, and gives the gradient and the loss averaged
over that location's rows. Only those averages come back.

    make federated                       # the locations are in this process
    make federated URL=redis://HOST      # or on a Valkey or Redis server
"""

import argparse
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dlferry

ROWS = {"alice": 200, "bob": 500, "charlie": 300}
TRUE_WEIGHTS = np.array([2.0, -3.0, 0.5], "float32")
ROUNDS = 40
RATE = 0.25


def host(name: str, url: str | None, stack: ExitStack) -> None:
    """What a data owner runs on its own machine: it tags its data, and serves calls."""
    random = np.random.default_rng(list(name.encode()))
    features = random.standard_normal((ROWS[name], 3), "float32")
    targets = features @ TRUE_WEIGHTS + 0.1 * random.standard_normal(ROWS[name], "float32")
    location = stack.enter_context(dlferry.Location(name, url, owner=name))
    stack.enter_context(dlferry.Worker(location))
    for tag, data in (("features", features), ("targets", targets)):
        stack.callback(location.send(data, tags=["federated", tag]).delete)


@dlferry.plan(inputs=[("float32", (3,)), ("float32", ("rows", 3)), ("float32", ("rows",))])
def step(weights: Any, features: Any, targets: Any) -> dict[str, Any]:
    errors = features @ weights - targets
    return {"gradient": 2 * (features * errors[:, None]).mean(0), "loss": (errors**2).mean()}


def train(url: str | None) -> NDArray[np.float32]:
    """What the analyst runs. It holds pointers to the data, and never the data."""
    sites, rows = [], []
    for name in ROWS:
        location = dlferry.Location(name, url, owner="analyst")
        (features,) = location.search("federated", "features")
        (targets,) = location.search("federated", "targets")
        assert targets.shape is not None
        rows.append(targets.shape[0])
        sites.append((location, location.send(step), features, targets))
        print(f"{name} keeps {rows[-1]} rows")

    weights = np.zeros(3, "float32")
    for number in range(ROUNDS):
        # A call returns at once, so the three locations work at the same time.
        calls = [plan(location.send(weights), *data) for location, plan, *data in sites]
        gradients = [gradient.get().to_numpy() for gradient, _ in calls]
        weights -= RATE * np.average(gradients, axis=0, weights=rows)
        if number % 10 == 0:
            loss = np.average([loss.get().item() for _, loss in calls], weights=rows)
            print(f"round {number:2}: loss {loss:.4f}")
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description="Federated averaging over three locations.")
    parser.add_argument("--url", help="a Valkey or Redis server; the default is this process")
    url = parser.parse_args().url
    print(step.signature)
    with ExitStack() as stack:
        for name in ROWS:
            host(name, url, stack)
        weights = train(url)
    print("weights:", *(f"{weight:.2f}" for weight in weights))
    if not np.allclose(weights, TRUE_WEIGHTS, atol=0.02):
        raise SystemExit(f"the weights should be near {TRUE_WEIGHTS}")


if __name__ == "__main__":
    main()
