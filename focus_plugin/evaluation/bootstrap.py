"""95% intervals from resampling patients and seeds.

A resample is a weight for each image, which `grading.weighted_scores` takes.
"""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 1000


def ranks(patients: list[int] | None) -> list[int] | None:
    """Patients' numbers as 0, 1, 2 and so on. Equal ranks give equal resamples."""
    return patients and np.unique(patients, return_inverse=True)[1].tolist()


def patient_weights(patients: Sequence[int]) -> np.ndarray:
    """Sample patients with replacement: images x resamples, how often each image is taken.

    The samples depend on the patients alone, so two runs on one split are paired.
    """
    names, patient_of_image = np.unique(np.asarray(patients), return_inverse=True)
    samples = np.random.default_rng(0).integers(len(names), size=(RESAMPLES, len(names)))
    counts = np.stack([np.bincount(sample, minlength=len(names)) for sample in samples], axis=1)
    return counts.astype(np.float32)[patient_of_image]


def interval(samples: np.ndarray) -> tuple[float, float]:
    """The interval of a mean over seeds, from seeds x resamples scores.

    Each resample samples the seeds anew too, so the interval covers both sources of chance.
    """
    seeds, resamples = samples.shape
    chosen = np.random.default_rng(1).integers(seeds, size=(seeds, resamples))
    means = np.take_along_axis(samples, chosen, axis=0).mean(axis=0)
    means = means[np.isfinite(means)]
    if not len(means):
        return np.nan, np.nan
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
