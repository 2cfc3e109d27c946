"""Linear probes on a frozen backbone, for several label fractions and seeds."""

import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..datasets.fractions import check_subsets, label_subset, subset_seeds, write_subset
from ..evaluation.data import LabelledData
from ..evaluation.grading import grades_of
from ..evaluation.inference import check_finite, device_of, image_batches, run_batches
from ..evaluation.logistic import fit_logistic
from ..evaluation.results import Fit, Results
from ..evaluation.tables import probe_tables
from ..files import PathLike, write_text
from ..models.encoder import Encoder, load_encoder

TABLE_FILE = 'table.md'
# Strongest first. Weak decays are slow to fit, so a later group is tried only while they win.
_DECAY_GROUPS = ((100.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01), (3e-3, 1e-3), (1e-4,))


def probe(
    checkpoint: PathLike,
    data: PathLike | LabelledData,
    out: PathLike,
    fractions: Sequence[float] = (0.01, 0.05, 0.1, 0.2, 1.0),
    seeds: Sequence[int] = (0, 1, 2),
    *,
    subsets: int = 1,
    balanced: float | None = None,
    grades: Sequence[str] | None = None,
    backbone: str = 'resnet50',
    size: int | None = None,
    gaze_root: PathLike | None = None,
) -> str:
    """Write `results.json`, `predictions.npz`, `table.md` and `subsets/`. Returns the table.

    Args:
        checkpoint: A checkpoint, plain weights, 'imagenet' or 'random'.
        data: A folder with `train`, `val` and `test`. For a label table, patients, or
            validation only, pass `LabelledData.of_folder(...)`.
        out: The folder to write.
        fractions: Shares of the training labels.
        seeds: Each draws its own label subsets. The first also draws random weights.
        subsets: How many subsets of each fraction a seed draws. Their scores are averaged.
        balanced: The fraction at which every class gives equally many images.
        grades: Class names from the lowest grade to the highest, if they hold no numbers.
        backbone: The timm network for weights that do not describe themselves.
        size: Side of the images in pixels; by default the checkpoint's, or 224.
        gaze_root: The maps of the pre-training, if they have moved, for the leak check.
    """
    fractions, seeds, out = sorted(set(fractions)), list(dict.fromkeys(seeds)), Path(out)
    check_subsets(fractions, seeds)
    out.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out).close()  # a read-only folder fails before the work
    encoder = load_encoder(checkpoint, backbone, size, seeds[0])
    data = data if isinstance(data, LabelledData) else LabelledData.of_folder(data)
    scale, train = grades_of(data.classes, grades), data.splits['train']
    labelled = {
        (fraction, seed, draw): label_subset(train.labels, fraction, draw, balanced)
        for fraction, seed in product(fractions, seeds)
        for draw in subset_seeds(seed, subsets)
    }
    data.check_leaks({'pre-training': encoder.training_images})
    data.check_maps([gaze_root] if gaze_root else encoder.gaze_roots, labelled.values())

    features = _standardised_features(encoder, data, checkpoint)
    device = features['train'].device
    labels = {n: torch.tensor(data.splits[n].labels, device=device) for n in ('train', 'val')}
    fits, by_subset = [], {}
    for (fraction, seed, draw), subset in tqdm(
        labelled.items(), 'Probes', leave=False, disable=None
    ):
        key = subset.tobytes()  # with all the labels, every seed has the same subset
        if key not in by_subset:
            by_subset[key] = _best_probe(features, labels, subset, len(data.classes))
        fits.append(Fit(fraction, seed, *by_subset[key]))
        write_subset(out / 'subsets' / f'{fraction:g}_seed{draw}.json', train.paths, subset)

    about = dict(
        checkpoint=str(checkpoint),
        data_root=str(data.root),
        pretraining_images_checked=len(encoder.training_images),
    )
    scored = {name: data.splits[name].scored() for name in data.held_out}
    summary = Results(data.classes, scale, scored, fits, about).save(out)
    table = probe_tables(summary, by_patient=scored['val'].patients is not None)
    if scale is None:
        table += 'The classes have no known order, so no MAE or kappa. Give one with --grades.\n'
    write_text(out / TABLE_FILE, table)
    return table


def _standardised_features(
    encoder: Encoder, data: LabelledData, source: PathLike
) -> dict[str, Tensor]:
    """By the mean and deviation of all training images, which needs none of their labels."""
    device = device_of(encoder)
    files = [file for name in data.splits for file in data.files(name)]
    batches = image_batches(files, encoder.preprocessing.steps, device, 'Features')
    features = run_batches(encoder.to(memory_format=torch.channels_last), batches, device)  # type: ignore[call-overload]
    check_finite(features, source)
    # On a GPU, float32 products may be rounded to TF32, which the solver would never settle in.
    features = features.double() if device.type == 'cuda' else features.cpu()
    sizes = [len(split.paths) for split in data.splits.values()]
    parts = dict(zip(data.splits, features.split(sizes), strict=True))
    deviation, mean = torch.std_mean(parts['train'], dim=0)
    # A channel that is all but dead in training must not be blown up in the other splits.
    deviation = deviation.clamp(min=0.01 * deviation.mean().item() + 1e-12)
    return {name: (part - mean) / deviation for name, part in parts.items()}


def _best_probe(
    features: dict[str, Tensor], labels: dict[str, Tensor], subset: np.ndarray, classes: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The probe with the best validation accuracy; of equals, the most strongly decayed."""
    chosen = torch.from_numpy(subset).to(features['train'].device)
    most_correct = -1
    for decays in _DECAY_GROUPS:
        weights, biases = fit_logistic(
            features['train'][chosen], labels['train'][chosen], classes, decays
        )
        predicted = (weights @ features['val'].T + biases[..., None]).argmax(dim=1)
        for index, correct in enumerate((predicted == labels['val']).sum(dim=1).tolist()):
            if correct > most_correct:
                most_correct, decay = correct, decays[index]
                weight, bias = weights[index], biases[index]
        if decay != decays[-1]:
            break
    probabilities = {
        name: (part @ weight.T + bias).softmax(dim=1).float().cpu().numpy()
        for name, part in features.items()
        if name != 'train'
    }
    return dict(images=len(subset), weight_decay=decay), probabilities
