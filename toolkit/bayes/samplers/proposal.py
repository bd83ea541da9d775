"""The mode of one regression's posterior, and the approximations that are built around it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from toolkit.bayes.samplers.regression import Derivatives, RegressionPosterior

MAX_NEWTON_STEPS, MAX_HALVINGS = 100, 60
NEWTON_TOLERANCE = 1e-2  # on the squared length of a step, in posterior standard deviations
SUBSAMPLE_STRIDE = 8
RADIUS_MARGIN = 4  # standard deviations beyond a typical draw, within which the bound holds


@dataclass(frozen=True)
class Proposal:
    """A Student-t with location `center` and scale matrix `root @ root.T`."""

    center: np.ndarray
    root: np.ndarray
    degrees_of_freedom: float

    def draw_points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points (count, size), and their log density (count,) up to a constant."""
        size, degrees = len(self.center), self.degrees_of_freedom
        standard = rng.standard_normal((count, size))
        standard *= np.sqrt(degrees / rng.chisquare(degrees, (count, 1)))
        distances = np.einsum("kp,kp->k", standard, standard)
        log_density = -(degrees + size) / 2 * np.log1p(distances / degrees)
        return self.center + standard @ self.root.T, log_density

    def match_moments(self, points: np.ndarray, weights: np.ndarray) -> Self:
        """With heavier tails, and moved towards the moments of points with normalised weights."""
        share = 1 / (1 + 2 * len(self.center) * np.sum(weights**2))
        shift = weights @ points - self.center
        offsets = points - self.center - shift
        scale = share * (offsets.T * weights) @ offsets + (1 - share) * self.root @ self.root.T
        degrees = min(self.degrees_of_freedom, 4 + 2 * len(shift))
        return type(self)(self.center + share * shift, np.linalg.cholesky(scale), degrees)


class Mode(NamedTuple):
    """A point within one short Newton `step` of the mode, and the derivatives there.

    Attributes:
        precision: The information plus the prior's precision.
    """

    point: np.ndarray
    derivatives: Derivatives
    precision: np.ndarray
    step: np.ndarray


@dataclass(frozen=True)
class TaylorExpansion:
    """The log likelihood to third order around `mode.point`, with a bound on the remainder.

    With u a whitened row and d a whitened offset, the remainder is at most the sum of
    b (u d)^4 / 24, and (u d)^4 <= |u|^2 |d|^2 (u d)^2. See `HigherDerivatives`.
    """

    mode: Mode
    root: np.ndarray
    radius: float
    cubic: np.ndarray | None
    remainder: np.ndarray | None

    def estimate_log_likelihoods(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K,) estimates relative to `mode.point`, and (K,) bounds on their absolute errors."""
        if self.cubic is None or self.remainder is None:
            return np.zeros(len(points)), np.full(len(points), np.inf)
        offsets, (gradient, information, _) = points - self.mode.point, self.mode.derivatives
        whitened = offsets @ np.linalg.inv(self.root).T
        left, right = np.triu_indices(len(self.root))
        cubic = self.cubic * np.where(left == right, 1, 2)[:, None]
        estimates = np.vecdot(gradient - offsets @ information / 2, offsets)
        estimates += np.vecdot((whitened[:, left] * whitened[:, right]) @ cubic, whitened) / 6
        norms = np.vecdot(whitened, whitened)
        bounds = norms * np.vecdot(whitened @ self.remainder, whitened) / 24
        return estimates, np.where(norms <= self.radius**2, bounds, np.inf)


def find_mode(regression: RegressionPosterior) -> Mode:
    """Newton's method with step halving. On a large table it starts from a subsample's mode."""
    point, prior_precision = regression.start, regression.prior_sd**-2.0
    if len(regression.tiles) >= SUBSAMPLE_STRIDE:
        point = find_mode(replace(regression, tiles=regression.tiles[::SUBSAMPLE_STRIDE])).point

    def compute_gradient(point: np.ndarray) -> tuple[Derivatives, np.ndarray]:
        derivatives = regression.compute_derivatives(point)
        return derivatives, derivatives.gradient - prior_precision * (point - regression.prior_mean)

    derivatives, gradient = compute_gradient(point)
    for _ in range(MAX_NEWTON_STEPS):
        precision = derivatives.information + np.diag(prior_precision)
        if regression.family.has_dispersion:  # not concave, so a step is held to a factor of e
            precision[-1, -1] = max(precision[-1, -1], prior_precision[-1], abs(gradient[-1]))
        step = np.linalg.solve(precision, gradient)
        mode, slope = Mode(point, derivatives, precision, step), step @ gradient
        if slope < NEWTON_TOLERANCE:
            break
        for _ in range(MAX_HALVINGS):
            derivatives, gradient = compute_gradient(point := mode.point + step)
            if step @ gradient >= -slope / 4:  # not far past the maximum along this line
                break
            step, slope = step / 2, slope / 2
    return mode


def approximate_posterior(
    regression: RegressionPosterior, mode: Mode
) -> tuple[Proposal, TaylorExpansion]:
    """Laplace's approximation, moved towards the mean by the third derivative; the expansion."""
    size = regression.coefficient_count
    root = np.linalg.inv(np.linalg.cholesky(mode.precision)).T
    radius = np.sqrt(size) + RADIUS_MARGIN
    skew, *terms = regression.compute_higher_derivatives(mode.point, root[:size, :size], radius)
    skew /= max(1, np.linalg.norm(skew) / np.sqrt(size))  # a longer shift is unreliable
    # Few events make heavy tails. The intercept's information is about their number.
    event_count = min(regression.row_count, 1.5 * mode.derivatives.information[size - 1, size - 1])
    degrees = float(np.clip(event_count / 2, 4 + size, 50 + 10 * size))
    center = mode.point + mode.step + root[:, :size] @ skew
    return Proposal(center, root, degrees), TaylorExpansion(mode, root, radius, *terms)
