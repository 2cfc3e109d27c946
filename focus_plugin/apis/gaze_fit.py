"""`focus gaze fit`: a gaze predictor from a frozen backbone's features, in about a minute."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..datasets.built import split_of
from ..datasets.gaze_maps import GazeMapDataset
from ..datasets.leaks import check_leaks
from ..datasets.split import describe
from ..evaluation.features import Features
from ..evaluation.map_targets import MAX_MAPS, read_targets
from ..evaluation.predictor_score import MOST_SCORED, PredictorScore
from ..files import PathLike
from ..gaze.manifest import guidance_kinds
from ..images.memory import unchanging_data
from ..models.backbones import load_backbone
from ..models.gaze_predictor import GazeHeadPredictor
from ..models.preprocessing import DEFAULT_SIZE, Size
from ..models.stored import as_checkpoint
from ..outputs import claim_file

DEFAULT_BACKBONE = 'hf://timm/vit_small_patch14_dinov2.lvd142m'
_HELD_OUT = 0.15


@unchanging_data()
def fit_predictor(
    images: PathLike,
    recorded: PathLike,
    out: PathLike,
    backbone: PathLike = DEFAULT_BACKBONE,
    *,
    size: Size | None = None,
    max_maps: int = MAX_MAPS,
    seed: int = 0,
    fold: int | None = None,
    allow_overlap: bool = False,
    overwrite: bool = False,
    report: Callable[[str], object] = lambda text: None,
    **data_options: Any,
) -> PredictorScore:
    """Write a predictor that `predict_maps` takes, and return its held-out score.

    It learns from the training images that have a map, and is scored on the validation images
    that have one. If there are none, 15% of the training patients are held out instead.

    Args:
        images: A data set's folder, with or without splits.
        recorded: A map folder that mirrors it. Any number of images may have a map.
        out: The file to write.
        backbone: `hf://timm/NAME`, a checkpoint or a file from `focus export`. It stays frozen.
        size: The images' side, or their height and width; by default the checkpoint's, or 224.
        max_maps: The most maps to learn from.
        seed: Decides the head's first weights and the order of the images.
        fold: Learn only from this fold's training split.
        allow_overlap: Go on although the held-out images have been learnt from.
        overwrite: Replace a file that is not this command's predictor for the same data.
        report: Receives the table of the data, and notes on the leak check.
        data_options: How the data set is read, as for `load_index`.

    Example:
        >>> print(fit_predictor('data/polyps', 'data/polyps_gaze', 'predictor.pth'))
    """
    train, val = (
        split_of(
            GazeMapDataset(str(images), str(recorded), name, _HELD_OUT, fold=fold, **data_options)
        )
        for name in ('train', 'val')
    )
    source = dict(model=backbone, images=str(train.root.resolve()), fold=fold)
    with claim_file(out, 'gaze fit', source=source, overwrite=overwrite) as temporary:
        network = load_backbone(backbone, size=size, seed=seed)
        if not network.preprocessing.whole_image:  # A map must cover its whole image.
            whole = network.preprocessing.resized(size or DEFAULT_SIZE)
            network = replace(network, preprocessing=whole)
        train, training_maps = read_targets(train, recorded, network.preprocessing, max_maps)
        val, held_out_maps = read_targets(val, recorded, network.preprocessing, MOST_SCORED)
        report(describe(dict(train=train, val=val)))
        lineage = network.lineage
        check = check_leaks(dict(train=train, val=val), lineage, allow_overlap=allow_overlap)

        features = Features(network, sorted({network.middle_layer, network.layer_count}), backbone)
        learnt = features.read(train.files, 'Training images')
        widths = [layer.shape[1] for layer in learnt]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            model = GazeHeadPredictor(features.backbone.module, widths)
        model.to(features.device).eval()
        model.head.fit(learnt, training_maps, seed)
        predicted = _predicted(model, features, val.files, held_out_maps.shape[1:])
        score = PredictorScore.of(predicted, held_out_maps, training_maps)

        lineage |= train.lineage('the gaze predictor', labels=False, maps=True)
        checkpoint = as_checkpoint(
            model,
            dict(type='GazeHeadPredictor', backbone=features.backbone.settings, in_channels=widths),
            network.preprocessing,
            lineage=lineage.to_dict(),
            guidance=guidance_kinds(recorded),
            leak_check=check.to_dict(),
        )
        score.store_in(checkpoint)
        torch.save(checkpoint, temporary)
    for note in check.notes():
        report(note)
    return score


@torch.no_grad()
def _predicted(
    model: GazeHeadPredictor, features: Features, files: Sequence[Path], size: Sequence[int]
) -> list[Tensor]:
    maps: dict[int, Tensor] = {}
    for positions, layers in features.batches(files, 'Held-out images'):
        batch = model.maps_of_features([layer.float() for layer in layers], size)
        maps.update(zip(positions, batch, strict=True))
    return [maps[position] for position in range(len(files))]
