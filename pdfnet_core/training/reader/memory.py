"""A summary of the features of the signs that a reader was trained on.

It is a mixture of Gaussians with one covariance. Features drawn from it stand in for the training
data when kinds are added, so that those data are not needed again.
"""

import warnings
from collections.abc import Mapping

import numpy as np
from scipy.cluster.vq import kmeans2

from pdfnet_core.arrays import Array
from pdfnet_core.detection.reader_network import FEATURES

_CENTRES_OF_NOTHING, _CENTRES_OF_A_KIND = 200, 3
_LEAST_MEMBERS = 8


def find_centres(features: Array, kinds: Array) -> tuple[Array, Array]:
    """Cluster each kind's features. Return the centres, and each feature less its own centre."""
    centres, residuals = [], []
    for kind in np.unique(kinds):
        own = features[kinds == kind].astype(float)
        most = _CENTRES_OF_A_KIND if kind else _CENTRES_OF_NOTHING
        count = min(most, 1 + len(own) // _LEAST_MEMBERS)
        with warnings.catch_warnings():
            # A cluster may come out empty, and is then dropped.
            warnings.simplefilter("ignore", UserWarning)
            found, nearest = kmeans2(own, own[:: len(own) // count][:count], minit="matrix")
        centres.append(found[np.unique(nearest)])
        residuals.append(own - found[nearest])
    return np.concatenate(centres).astype(np.float32), np.concatenate(residuals)


def summarize(features: Array, kinds: Array) -> dict[str, Array]:
    centres, residuals = find_centres(features, kinds)
    covariance = residuals.T @ residuals / len(residuals) + 1e-6 * np.eye(FEATURES)
    spread = np.linalg.cholesky(covariance).T.astype(np.float32)
    return {"memory.centres": centres, "memory.spread": spread}


def recall(tensors: Mapping[str, Array], count: int, rng: np.random.Generator) -> Array:
    """Draw features like those of the training data."""
    noise = rng.standard_normal((count, FEATURES), np.float32) @ tensors["memory.spread"]
    return np.asarray(rng.choice(tensors["memory.centres"], count) + noise)
