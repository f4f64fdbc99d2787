"""Names networks' weights and checks for their libraries, without loading PyTorch."""

from collections.abc import Mapping
from importlib.util import find_spec

import numpy as np

from octdx.errors import ConfigurationError

WEIGHTS = "weights."  # a model's arrays whose names start so are stored as safetensors

Weights = Mapping[str, np.ndarray]


def require_network_libraries() -> None:
    if not all(map(find_spec, ("torch", "skorch", "timm", "safetensors"))):
        raise ConfigurationError(
            "Neural networks need the extra `maps`, wherever octdx and its workers run. "
            "In octdx's folder, run: pip install '.[maps]'"
        )
