"""Trains and runs neural networks. A trained network is only its weights."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
lazy from skorch import NeuralNet  # which scoring has no use for

from octdx.learning.weights import Weights

EPOCHS, FEWEST_STEPS, BATCH = 12, 60, 32
LEARNING_RATE, WEIGHT_DECAY = 1e-3, 0.05

Architecture = Callable[[tuple[int, ...]], nn.Module]  # from the shape of one input to a network with one logit

_using_torch = threading.RLock()  # whose seed and number of threads belong to the whole process


@contextmanager
def reproducibly(seed: int) -> Iterator[None]:
    """Run seeded and on one thread, where sums keep their order. The caller's own state is restored after."""
    with _using_torch, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def train(architecture: Architecture, inputs: np.ndarray, label: np.ndarray) -> Weights:
    """Train for a set number of epochs, since a small study has nobody to spare for deciding when to stop.

    Both labels weigh the same, so networks that saw different shares of cases give comparable logits.
    """
    batch = min(BATCH, len(label))
    with reproducibly(seed=0):
        net = NeuralNet(
            nn.Sequential(network := architecture(inputs.shape[1:]), nn.Flatten(0)),
            criterion=nn.BCEWithLogitsLoss(pos_weight=torch.tensor(np.float32((label == 0).sum() / label.sum()))),
            optimizer=torch.optim.AdamW,
            optimizer__weight_decay=WEIGHT_DECAY,
            lr=LEARNING_RATE,
            max_epochs=max(EPOCHS, math.ceil(FEWEST_STEPS / (len(label) // batch))),
            batch_size=batch,
            iterator_train__shuffle=True,
            iterator_train__drop_last=True,  # a batch of one cannot be normalised
            train_split=None,
            callbacks="disable",
        )
        net.fit(inputs.astype(np.float32), label.astype(np.float32))
    return weights_of(network)


def weights_of(network: nn.Module) -> Weights:
    return {name: tensor.numpy().copy() for name, tensor in network.state_dict().items()}


def restored(build: Callable[[], nn.Module], weights: Weights, exact: bool = True) -> nn.Module:
    """Rebuild a network, in double precision if `exact`. In single, a result moves with its batch by over 1e-6."""
    with torch.device("meta"):  # spares drawing weights that would only be replaced
        network = build()
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, assign=True)
    return network.to(torch.float64 if exact else torch.float32).eval()


def run(network: nn.Module, inputs: np.ndarray) -> np.ndarray:
    """Compute (rows, outputs), for at least one row."""
    precision = next(network.parameters()).dtype
    with torch.inference_mode(), reproducibly(seed=0):
        batches = (torch.tensor(inputs[at : at + BATCH], dtype=precision) for at in range(0, len(inputs), BATCH))
        return np.concatenate([network(batch).numpy() for batch in batches])
