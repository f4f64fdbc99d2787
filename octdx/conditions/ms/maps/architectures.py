"""The three networks. Each takes the shape of one input, and gives one logit."""

from torch import nn


def two_blocks(shape: tuple[int, ...]) -> nn.Module:
    """López-Dorado's: twice a convolution and a pooling."""
    channels, rows, columns = shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(16 * (rows // 4) * (columns // 4), 1)),
    )


def two_convolutions(shape: tuple[int, ...]) -> nn.Module:
    """Ortiz's: 16 and then 32 kernels of 3 × 3 take 8 × 8 cells to 4 × 4 × 32."""
    return nn.Sequential(
        *(nn.Conv2d(shape[0], 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(4 * 4 * 32, 1)),
    )


def fully_connected(shape: tuple[int, ...]) -> nn.Module:
    """The bimodal network's head, on what the backbone makes of the maps and of the image."""
    return nn.Sequential(
        nn.BatchNorm1d(shape[0], affine=False, momentum=None),
        *(nn.Dropout(0.5), nn.Linear(shape[0], 32), nn.ReLU(), nn.Linear(32, 1)),
    )
