"""Linear probes on a frozen backbone, for several label fractions, seeds and folds."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch

from ..datasets.fractions import check_subsets
from ..errors import FocusError
from ..evaluation.data import LabelledData
from ..evaluation.grading import grades_of
from ..evaluation.map_targets import MAX_MAPS
from ..evaluation.results import PREDICTIONS_FILE, RESULTS_FILE, Results
from ..evaluation.tables import score_tables
from ..files import PathLike, write_text
from ..gaze.controls import CONTROLS
from ..gaze.manifest import describe_guidance
from ..images.memory import unchanging_data
from ..lineage import Lineage
from ..models.backbones import Backbone, load_backbone
from ..models.preprocessing import Size
from ..models.stored_pipeline import pipeline_of
from ..models.timm_network import Layers
from ..outputs import claim_folder
from .probe_fold import ProbeFold, choices_in_words, label_subsets
from .probe_pooling import Guidance, ProbePooling

TABLE_FILE = 'table.md'
CLASSIFIER_FILE = 'classifier.pth'
_WRITES = (RESULTS_FILE, PREDICTIONS_FILE, TABLE_FILE, CLASSIFIER_FILE, 'subsets/*.json')


@unchanging_data()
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
        layers: The layers to pool, counted from 1. With `['auto']`, validation chooses between
            the middle and the last. That is the default for `hf://timm/NAME` and for
            `pool='gaze'`; otherwise it is the last.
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
    guidance = (
        Guidance(Path(gaze_root), control, max_maps, seeds[0]) if gaze_root and guided else None
    )
    parts = _folds(data)
    first = parts[0]
    scale = None if first.multi_label else grades_of(first.classes, grades)
    about = dict(
        checkpoint=str(checkpoint),
        data_root=str(first.root),
        pool=pool,
        control=control,
        guidance=guidance and describe_guidance(guidance.root),
    )
    source = dict(
        model=checkpoint,
        backbone=backbone,
        size=size,
        layers=layers,
        control=control,
        maps=guidance and [guidance.root.resolve(), max_maps],
        data=first.root.resolve(),
    )
    with claim_folder(out, 'probe', writes=_WRITES, source=source, overwrite=overwrite) as output:
        network = load_backbone(checkpoint, backbone, size, seeds[0])
        lineage = _lineage(network, gaze_root)
        folds = [
            ProbeFold(
                part,
                label_subsets(part, fractions, seeds, subsets, balanced),
                lineage,
                allow_overlap,
            )
            for part in parts
        ]
        _fit(folds, ProbePooling(network, checkpoint, layers, guidance, first.files('train')[0]))

        results = Results.pool([fold.results(scale, about) for fold in folds])
        notes = choices_in_words(folds)
        if control:
            notes.append(f'This is the {control!r} control, in which the maps are replaced.')
        if scale is None and not first.multi_label:
            notes.append(
                'The classes have no known order for MAE and kappa. Give one with --grades.'
            )
        table = score_tables(results) + ''.join(f'{note}\n' for note in notes)
        with output.replacing() as draft:
            results.save(draft)
            write_text(draft / TABLE_FILE, table)
            torch.save(folds[0].classifier(scale), draft / CLASSIFIER_FILE)
            for fold in folds:
                fold.write_subsets(draft / 'subsets', name_the_fold=len(folds) > 1)
    return table


def _fit(folds: Sequence[ProbeFold], pooling: ProbePooling) -> None:
    """All necks are fitted first, so that one pass over the images serves every fold."""
    for fold in folds:
        fold.fit_neck(pooling)
    splits = [split for fold in folds for split in fold.data.splits.values()]
    files = list(dict.fromkeys(file for split in splits for file in split.files))
    rows = {file: row for row, file in enumerate(files)}
    for fold, vectors in zip(folds, pooling.pool(files, [f.neck for f in folds]), strict=True):
        fold.fit_probes(vectors, rows)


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
    if isinstance(data, str | os.PathLike):
        return LabelledData.folds_of(data)
    return [data] if isinstance(data, LabelledData) else data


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
