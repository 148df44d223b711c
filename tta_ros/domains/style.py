"""A frame's style: each channel's mean and variance, in the image and in the frozen network's first layers."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.models.network import Network
from tta_ros.models.norms import positions, sample

DEPTH = 2  # deeper layers describe the scene more than the weather
VARIANCE_FLOOR = 0.2  # or nearly flat channels, as in thick fog, swamp the distance
DETAIL_FLOOR = 0.0025
MEAN_WEIGHT = 0.4  # means swing with the camera's exposure, even within one condition
DETAIL_WEIGHT = 0.15  # of the first two channels together: the image's fine detail, across and down


def measure_style(network: Network, image: Tensor) -> Tensor:
    """Detail is measured directly, since a strided first layer can be blind to noise and blur."""
    green = image[0, 1]
    detail = torch.stack([green[::3].diff(2, dim=1).abs().mean(), green[:, ::3].diff(2, dim=0).abs().mean()])
    features = [sample(positions(image)), *network.early_features(image, DEPTH)]
    means = torch.cat([rows.mean(0) for rows in features])
    variances = torch.cat([rows.square().mean(0) for rows in features]) - means.square()
    return torch.stack(
        [F.pad(MEAN_WEIGHT * means, (2, 0)), torch.cat([detail.square() + DETAIL_FLOOR, variances + VARIANCE_FLOOR])]
    )


def bhattacharyya(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distance between diagonal Gaussians, averaged over channels. Leading axes broadcast."""
    var_a, var_b = a[..., 1, :], b[..., 1, :]
    total = var_a + var_b
    each = (a[..., 0, :] - b[..., 0, :]) ** 2 / (4 * total) + 0.25 * np.log(total**2 / (4 * var_a * var_b))
    return np.maximum(DETAIL_WEIGHT * each[..., :2].mean(-1) + (1 - DETAIL_WEIGHT) * each[..., 2:].mean(-1), 0)
