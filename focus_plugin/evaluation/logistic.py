"""Logistic regression on frozen features, for many weight decays at once, on any device."""

from collections.abc import Sequence

import torch
from torch.nn.functional import one_hot

_STEPS_BETWEEN_CHECKS = 20
_MOST_CHECKS = 150
_TOLERANCE = 0.01


def fit_logistic(
    features: torch.Tensor,
    labels: torch.Tensor,
    classes: int,
    decays: Sequence[float],
) -> tuple[torch.Tensor, torch.Tensor]:
    """Minimise mean cross-entropy + decay / 2 * |weights|^2 for each decay.

    `labels` are class numbers, or for multi-label data a row of 0 and 1 for each image. Each
    finding then has its own binary cross-entropy.

    Returns weights (decays x classes x features) and biases (decays x classes).

    The loss's curvature is at most half the features' covariance (Böhning, 1992), which is
    diagonal on their principal axes. That gives Nesterov's method a safe step along each axis,
    so there is no line search, and a GPU is seldom waited for.
    """
    images = len(features)
    mean = features.mean(dim=0)
    centred = features - mean
    axes = _principal_axes(centred)
    inputs = torch.cat([centred @ axes, features.new_ones(images, 1)], dim=1)
    multi_label = labels.ndim == 2
    targets = (labels if multi_label else one_hot(labels, classes)).T.to(inputs.dtype)
    penalty = inputs.new_tensor(decays)[:, None, None].repeat(1, 1, inputs.shape[1])
    penalty[..., -1] = 0
    step = 1 / (inputs.square().mean(dim=0) / 2 + penalty)

    solution = inputs.new_zeros(len(decays), classes, inputs.shape[1])
    velocity = torch.zeros_like(solution)
    age = inputs.new_zeros(len(decays), 1, 1)
    moving = torch.arange(len(decays), device=inputs.device)
    for _ in range(_MOST_CHECKS):
        position = solution[moving]
        for _ in range(_STEPS_BETWEEN_CHECKS):
            velocity *= age / (age + 3)
            ahead = position + velocity
            errors = class_probabilities(ahead @ inputs.T, multi_label, dim=1) - targets
            gradient = torch.addcmul(errors @ inputs / images, penalty, ahead)
            velocity.addcmul_(step, gradient, value=-1)
            position += velocity
            # Momentum starts again once it leads uphill.
            age = (age + 1) * ((gradient * velocity).sum(dim=(1, 2), keepdim=True) < 0)
        solution[moving] = position
        unsettled = gradient.norm(dim=(1, 2)) > _TOLERANCE * penalty.amax(dim=(1, 2)).clamp(max=1)
        moving, velocity, age, penalty, step = (
            tensor[unsettled] for tensor in (moving, velocity, age, penalty, step)
        )
        if not len(moving):
            break
    weights = solution[..., :-1] @ axes.T
    return weights, solution[..., -1] - weights @ mean


def class_probabilities(logits: torch.Tensor, multi_label: bool, dim: int = -1) -> torch.Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(dim)


def _principal_axes(centred: torch.Tensor) -> torch.Tensor:
    """Orthonormal columns that span the rows, from the smaller of the two Gram matrices."""
    rows = centred.double()
    wide = rows.shape[0] < rows.shape[1]
    variances, vectors = torch.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    real = variances > 1e-10 * variances[-1].clamp(min=1e-10)
    axes = rows.T @ vectors[:, real] / variances[real].sqrt() if wide else vectors[:, real]
    return axes.to(centred.dtype)
