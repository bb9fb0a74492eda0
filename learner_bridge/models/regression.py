"""Ridge regression on the logarithm of the target, so that it is ratios that are made small."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

_MOST_FEATURES = 64


def fit(
    inputs: Sequence[Mapping[str, float]], truths: Sequence[float], penalty: float
) -> tuple[float, dict[str, float]]:
    """Return the intercept and the weights. A feature that a row lacks is 0, and one that never varies is left out."""
    seen = Counter(name for features in inputs for name in features)
    # A value that came up once can only be memorised.
    names = sorted((name for name in seen if seen[name] > 1), key=lambda name: (-seen[name], name))[:_MOST_FEATURES]
    x = np.array([[features.get(name, 0) for name in names] for features in inputs], float)
    y = np.log(truths)
    varies = x.std(axis=0) > 1e-9 * (1 + np.abs(x).max(axis=0))
    x = x[:, varies]
    mean, spread = x.mean(axis=0), x.std(axis=0)
    scaled = (x - mean) / spread
    weights = np.linalg.solve(scaled.T @ scaled + penalty * np.eye(len(mean)), scaled.T @ (y - y.mean())) / spread
    kept = [name for name, keep in zip(names, varies, strict=True) if keep]
    return float(y.mean() - weights @ mean), dict(zip(kept, weights.tolist(), strict=True))
