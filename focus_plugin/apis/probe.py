"""Linear probes on a frozen backbone, for several label fractions, seeds and folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..datasets.fractions import check_subsets, label_subset, percent, subset_seeds, write_subset
from ..errors import FocusError
from ..evaluation.data import LabelledData
from ..evaluation.grading import grades_of, named_thresholds
from ..evaluation.linear_probe import LinearProbe, ProbeFitter
from ..evaluation.map_targets import MAX_MAPS
from ..evaluation.results import PREDICTIONS_FILE, RESULTS_FILE, Fit, Results
from ..evaluation.tables import score_tables
from ..files import PathLike, write_text
from ..gaze.controls import CONTROLS
from ..gaze.manifest import describe_guidance
from ..lineage import Lineage
from ..models.backbones import Backbone, load_backbone
from ..models.preprocessing import Size
from ..models.stored import as_checkpoint
from ..models.stored_pipeline import pipeline_of
from ..models.timm_network import Layers
from ..outputs import claim_folder
from .probe_pooling import Choice, ProbePooling, layer_choices

TABLE_FILE = 'table.md'
CLASSIFIER_FILE = 'classifier.pth'
_WRITES = (RESULTS_FILE, PREDICTIONS_FILE, TABLE_FILE, CLASSIFIER_FILE, 'subsets/*.json')
_POOLING_WORDS = {
    'gaze+mean': 'the weighted and the plain mean',
    'gaze': 'the weighted mean',
    'mean': 'the plain mean',
}


@dataclass(frozen=True)
class _Subset:
    """The training images of one fold that keep their labels. `seed` has sampled them."""

    fraction: float
    run_seed: int
    seed: int
    indices: np.ndarray


def probe(
    checkpoint: PathLike,
    data: PathLike | LabelledData | Sequence[LabelledData],
    out: PathLike,
    fractions: Sequence[float] = (0.01, 0.05, 0.1, 0.2, 1.0),
    seeds: Sequence[int] = (0, 1, 2),
    *,
    subsets: int = 1,
    balanced: float | None = None,
    grades: Sequence[str] | None = None,
    backbone: str | None = None,
    size: Size | None = None,
    layers: Layers | None = None,
    pool: str = 'mean',
    gaze_root: PathLike | None = None,
    control: str | None = None,
    max_maps: int = MAX_MAPS,
    allow_overlap: bool = False,
    overwrite: bool = False,
) -> str:
    """Write the scores, the predictions and a classifier to `out`. Returns the table of scores.

    Args:
        checkpoint: `hf://timm/NAME`, a checkpoint, plain weights, 'imagenet' or 'random'.
        data: A data set's folder, whose folds are used if it has any; or a `LabelledData`, or
            one for each fold.
        out: The folder to write.
        fractions: Fractions of the training labels.
        seeds: Each samples its own label subsets. The first also decides random weights and
            the gaze head's training.
        subsets: How many subsets of each fraction a seed samples. Their scores are averaged.
        balanced: The fraction at which every class gives equally many images.
        grades: Class names from the lowest grade to the highest, if they hold no numbers.
        backbone: The timm network for weights that do not describe themselves.
        size: The images' side, or their height and width; by default the checkpoint's, or 224.
        layers: The layers to pool, counted from 1. By default, validation chooses between the
            middle and the last for `hf://timm/NAME` and for `pool='gaze'`; otherwise the last.
        pool: 'mean', or 'gaze' to offer validation a mean that is weighted by a predicted map.
        gaze_root: A folder with maps of any number of training images, or one template.
        control: Replace the maps, to test whether they matter: 'mean', 'shuffled' or 'centre'.
        max_maps: The most training maps to learn from.
        allow_overlap: Go on although held-out images have been learnt from, and record that.
        overwrite: Replace another model's results, or edited ones.

    Example:
        >>> name = 'hf://timm/vit_small_patch14_dinov2.lvd142m'
        >>> print(probe(name, 'data/brain', 'result', pool='gaze', gaze_root='marks'))
    """
    fractions, seeds = sorted(set(fractions)), list(dict.fromkeys(seeds))
    check_subsets(fractions, seeds)
    gaze_root = gaze_root and Path(gaze_root).expanduser()
    guided = check_pooling(pool, gaze_root, control)
    folds = _folds(data)
    classes = folds[0].classes
    scale = None if folds[0].multi_label else grades_of(classes, grades)
    source = dict(
        model=checkpoint,
        backbone=backbone,
        size=size,
        layers=layers,
        pool=pool,
        control=control,
        maps=str(Path(gaze_root).resolve()) if gaze_root and guided else None,
        data=str(folds[0].root.resolve()),
    )
    with claim_folder(out, 'probe', writes=_WRITES, source=source, overwrite=overwrite) as output:
        network = load_backbone(checkpoint, backbone, size, seeds[0])
        lineage = _lineage(network, gaze_root)
        labelled = [_subsets(fold, fractions, seeds, subsets, balanced) for fold in folds]
        checks = [
            fold.check(lineage, [subset.indices for subset in of_fold], allow_overlap)
            for fold, of_fold in zip(folds, labelled, strict=True)
        ]

        layer_sets = layer_choices(network, layers, guided)
        pooling = ProbePooling(network, checkpoint, layer_sets, guided, folds[0].files('train')[0])
        necks = [pooling.plain_neck()] * len(folds)
        if gaze_root and guided:
            fitted = [
                pooling.guided_neck(fold.splits['train'], gaze_root, control, max_maps, seeds[0])
                for fold in folds
            ]
            necks = [neck for neck, _ in fitted]
            if mapped := fitted[0][1]:
                lineage |= mapped.lineage('the gaze pooling', labels=False, maps=True)
        files = list(dict.fromkeys(f for fold in folds for n in fold.splits for f in fold.files(n)))
        vectors = pooling.pool(files, necks)

        about = dict(
            checkpoint=str(checkpoint),
            data_root=str(folds[0].root),
            pool=pool,
            control=control,
            guidance=describe_guidance(gaze_root) if gaze_root and guided else None,
        )
        probes, parts = [], []
        for fold, of_fold, neck, pooled, check in zip(
            folds, labelled, necks, vectors, checks, strict=True
        ):
            probes.append(_fit_probes(fold, of_fold, _by_split(fold, files, pooled), pooling))
            fits = [
                _as_fit(*pair, int(neck.maps_used))
                for pair in zip(of_fold, probes[-1], strict=True)
            ]
            parts.append(
                Results(
                    classes,
                    scale,
                    {name: fold.scored(name) for name in fold.held_out},
                    fits,
                    about,
                    unchecked=check.unchecked,
                    overlap=check.overlap,
                    untrained=_untrained(fold),
                    maps_used=int(neck.maps_used),
                )
            )
        results = Results.pool(parts)
        table = score_tables(results) + _choices_in_words(labelled, probes, control)
        if scale is None and not folds[0].multi_label:
            table += (
                'The classes have no known order, so no MAE or kappa. Give one with --grades.\n'
            )

        # The largest fraction with the first seed, in the first fold.
        kept = [subset.fraction for subset in labelled[0]].index(fractions[-1])
        best, splits = probes[0][kept], folds[0].splits
        lineage |= splits['train'].lineage('the probe', labels=False)
        lineage |= splits['train'].select(labelled[0][kept].indices).lineage('the probe')
        classifier = as_checkpoint(
            *pooling.classifier(necks[0], best, folds[0].multi_label),
            network.preprocessing,
            classes,
            lineage=lineage.to_dict(),
            thresholds=named_thresholds(
                splits['val'].labels, best.probabilities['val'], classes, scale
            ),
        )
        with output.replacing() as draft:
            results.save(draft)
            write_text(draft / TABLE_FILE, table)
            torch.save(classifier, draft / CLASSIFIER_FILE)
            _write_subsets(draft / 'subsets', folds, labelled)
    return table


def check_pooling(pool: str, gaze_root: PathLike | None, control: str | None) -> bool:
    """Returns whether the pooling is guided."""
    if pool not in ('mean', 'gaze'):
        raise FocusError(f"--pool is 'mean' or 'gaze', not {pool!r}.")
    if control and (control not in CONTROLS or pool != 'gaze'):
        raise FocusError(f'--control is one of {CONTROLS}, and needs --pool gaze.')
    if pool == 'gaze' and not gaze_root:
        raise FocusError('--pool gaze needs --gaze-root: a folder of maps, or one template.')
    if gaze_root and not Path(gaze_root).exists():
        raise FocusError(f'There are no maps at {gaze_root}. Check --gaze-root.')
    if gaze_root and Path(gaze_root).is_file() and control in ('mean', 'shuffled'):
        raise FocusError(
            f'{gaze_root} is one map for every image, so the control {control!r} would not differ '
            'from it. Use --control centre.'
        )
    return pool == 'gaze'


def _folds(data: PathLike | LabelledData | Sequence[LabelledData]) -> Sequence[LabelledData]:
    if isinstance(data, LabelledData):
        return [data]
    return data if isinstance(data, list | tuple) else LabelledData.folds_of(data)  # type: ignore[arg-type]


def _lineage(network: Backbone, gaze_root: PathLike | None) -> Lineage:
    """What the backbone and the maps have learnt from."""
    lineage, roots = network.lineage, [gaze_root] if gaze_root else []
    if network.config and 'lineage' not in network.meta.get('focus', {}):
        # A checkpoint of format 1 says only where its maps were.
        pipeline = pipeline_of(network.config, 'train_dataloader')
        roots += [transform['gaze_root'] for transform in pipeline if transform.get('gaze_root')]
    for root in roots:
        lineage |= Lineage.of_maps(root)
    return lineage


def _subsets(
    data: LabelledData,
    fractions: Sequence[float],
    seeds: Sequence[int],
    count: int,
    balanced: float | None,
) -> list[_Subset]:
    labels = np.asarray(data.splits['train'].labels)
    return [
        _Subset(fraction, run_seed, seed, label_subset(labels, fraction, seed, balanced))
        for fraction, run_seed in product(fractions, seeds)
        for seed in subset_seeds(run_seed, count)
    ]


def _by_split(data: LabelledData, files: Sequence[Path], vectors: Tensor) -> dict[str, Tensor]:
    rows = {file: row for row, file in enumerate(files)}
    return {name: vectors[[rows[file] for file in data.files(name)]] for name in data.splits}


def _fit_probes(
    data: LabelledData,
    subsets: Sequence[_Subset],
    vectors: dict[str, Tensor],
    pooling: ProbePooling,
) -> list[LinearProbe[Choice]]:
    labels = {name: np.asarray(data.splits[name].labels) for name in ('train', 'val')}
    fitter = ProbeFitter(vectors, labels, len(data.classes), pooling.choices())
    # With all the labels, every seed has the same subset.
    distinct = {subset.indices.tobytes(): subset.indices for subset in subsets}
    title = 'Probes' if data.fold is None else f'Probes of fold {data.fold}'
    progress = tqdm(distinct.items(), title, leave=False, disable=None)
    probes = {key: fitter.fit(indices) for key, indices in progress}
    return [probes[subset.indices.tobytes()] for subset in subsets]


def _as_fit(subset: _Subset, fitted: LinearProbe[Choice], maps: int) -> Fit:
    details: dict[str, Any] = dict(images=len(subset.indices), weight_decay=fitted.decay, maps=maps)
    details.update(layers=list(fitted.choice.layers) or None, pooling=fitted.choice.pooling)
    return Fit(subset.fraction, subset.run_seed, details, fitted.probabilities)


def _untrained(data: LabelledData) -> list[str]:
    counts = data.splits['train'].label_matrix().sum(axis=0)
    return [name for name, count in zip(data.classes, counts, strict=True) if not count]


def _choices_in_words(
    labelled: Sequence[Sequence[_Subset]],
    probes: Sequence[Sequence[LinearProbe[Choice]]],
    control: str | None,
) -> str:
    """Which layers and pooling validation chose most often, for each fraction."""
    counts: dict[float, Counter[Choice]] = {}
    for subsets, fitted in zip(labelled, probes, strict=True):
        for subset, one in zip(subsets, fitted, strict=True):
            counts.setdefault(subset.fraction, Counter())[one.choice] += 1
    lines = [f'This is a control: the maps were replaced ({control}).\n'] if control else []
    for fraction, counter in counts.items():
        ((choice, times),) = counter.most_common(1)
        if choice.layers:
            layers = ' and '.join(f'layer {layer}' for layer in choice.layers)
            lines.append(
                f'With {percent(fraction)} of the labels, {times} of {counter.total()} probes use '
                f'{_POOLING_WORDS[choice.pooling]} of {layers}.\n'
            )
    return ''.join(lines)


def _write_subsets(
    folder: Path, folds: Sequence[LabelledData], labelled: Sequence[Sequence[_Subset]]
) -> None:
    for data, subsets in zip(folds, labelled, strict=True):
        ending = f'_fold{data.fold}.json' if len(folds) > 1 else '.json'
        for subset in subsets:
            name = f'{subset.fraction:g}_seed{subset.seed}{ending}'
            write_subset(folder / name, data.splits['train'].paths, subset.indices)
