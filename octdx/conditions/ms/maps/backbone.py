"""Runs the ResNet of the bimodal network. It is never trained here, so it learns nothing of anyone in any fold."""

import os
from functools import partial

import numpy as np
import safetensors
import safetensors.numpy
import timm

from octdx.conditions.ms.maps.columns import BACKBONE_WEIGHTS
from octdx.errors import ConfigurationError
from octdx.learning.networks import reproducibly, restored, run, weights_of
from octdx.learning.weights import Weights

# Never `pretrained`, which would download. Left at zero, the last scale of a block would switch its random weights off.
_resnet = partial(timm.create_model, pretrained=False, num_classes=0, zero_init_last=False)


class Backbone:
    def __init__(self, name: str, weights: Weights, exact: bool) -> None:
        self.weights, self._network = weights, restored(partial(_resnet, name), weights, exact)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Compute (images, features) from three channels or one."""
        return run(self._network, np.broadcast_to(images, (len(images), 3, *images.shape[2:])))


def starting_weights(name: str) -> Weights:
    """Read the weights from the file that the user names, or else draw them at random."""
    with reproducibly(seed=0):
        random = weights_of(_resnet(name))
    if not (file := os.environ.get(BACKBONE_WEIGHTS)):
        return random
    try:
        given = safetensors.numpy.load_file(file)
    except OSError, TypeError, safetensors.SafetensorError:
        raise ConfigurationError(f"{BACKBONE_WEIGHTS} must name a local .safetensors file that can be read.") from None
    given = {key: array for key, array in given.items() if not key.startswith("fc.")}
    if {key: each.shape for key, each in given.items()} != {key: each.shape for key, each in random.items()}:
        raise ConfigurationError(
            f"The weights in {BACKBONE_WEIGHTS} are not those of timm's {name}. Name another file, or the method "
            "with their backbone."
        )
    return given
