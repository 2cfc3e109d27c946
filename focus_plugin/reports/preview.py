"""A contact sheet that shows what a config's pipeline does to its images."""

import copy
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import DATASETS, init_default_scope

from .. import tally
from ..config_tree import datasets_in, of_type, type_name
from ..datasets.built import split_of
from ..datasets.split import describe
from ..errors import FocusError
from ..seeding import seed_all
from .pictures import contact_sheet, overlay

_COUNTED_VIEWS = 300


class Tile(NamedTuple):
    image: np.ndarray
    caption: str
    kept: float | None = None  # the fraction of the gaze that a view kept


def _single_views(transforms: list[dict]) -> list[list[dict]]:
    """One pipeline for each kind of view, so that each view's fraction is counted apart."""
    for index, transform in enumerate(transforms):
        if type_name(transform) == 'MultiView':
            return [[*transforms[:index], *view] for view in transform['transforms']]
        if type_name(transform) == 'FocusViews':
            return [[*transforms[:index], {**transform, 'num_views': 1}]]
    return [[transform for transform in transforms if not type_name(transform).startswith('Pack')]]


def _unguided(views: list[list[dict]]) -> list[list[dict]]:
    """The same transforms, asked to keep nothing: they still measure, but place at random."""
    views = copy.deepcopy(views)
    for transform in of_type(views, 'FocusCrop', 'FocusCutout'):
        transform['keep'] = 0
    for transform in of_type(views, 'FocusMask'):
        transform['prob'] = 0
    for transform in of_type(views, 'FocusViews'):
        transform['mask'] = None
        for name in ('crop', 'cutout'):
            if (settings := transform.get(name, {})) is not None:
                transform[name] = {**settings, 'keep': 0}
    return views


class _Renderer:
    """Renders single views, and records the fraction of the gaze that each one kept."""

    def __init__(self, views: list[list[dict]], name: str) -> None:
        self.pipelines, self.name = [Compose(view) for view in views], name
        self.kept: list[float] = []
        self.fallbacks = 0

    def __call__(self, sample: dict, index: int) -> Tile:
        tally.drain()
        image = self.pipelines[index % len(self.pipelines)](copy.deepcopy(sample))['img']
        guided = [counts for *counts, empty in tally.drain().values() if not empty]
        view = np.asarray(image[0] if isinstance(image, list) else image)
        if not guided:
            return Tile(view, 'view')
        self.kept.append(math.prod(kept / count for count, kept, _ in guided))
        self.fallbacks += any(fell_back for *_, fell_back in guided)
        return Tile(view, f'{self.name}: {self.kept[-1]:.0%} kept', self.kept[-1])

    def summary(self) -> str:
        text = (
            f'{len(self.kept)} {self.name} views keep {np.mean(self.kept):.0%} of the gaze on '
            f'average; the worst tenth keep {np.quantile(self.kept, 0.1):.0%} or less.'
        )
        if self.fallbacks:
            text += f' {self.fallbacks} fell back to a weaker crop, cutout or mask.'
        return text


class Preview:
    """What the training pipeline of a config does to its images."""

    def __init__(self, cfg: Config) -> None:
        if not (datasets := datasets_in(cfg.get('train_dataloader'))):
            raise FocusError(f'{cfg.filename} has no training pipeline to preview.')
        init_default_scope(cfg.get('default_scope', 'mmpretrain'))
        pipeline = list(datasets[0]['pipeline'])
        loaders = [index for index, each in enumerate(pipeline) if 'Load' in type_name(each)]
        loaded = 1 + max(loaders, default=0)
        self._dataset = DATASETS.build({**datasets[0], 'pipeline': pipeline[:loaded]})
        single = _single_views(pipeline[loaded:])
        self._renderers = [_Renderer(single, 'guided')]
        if of_type(pipeline, 'LoadGazeMap') and (unguided := _unguided(single)) != single:
            self._renderers.append(_Renderer(unguided, 'unguided'))

    def data_table(self) -> str:
        return describe({'train': split_of(self._dataset)})

    def rows(self, images: int = 6, views: int = 3, seed: int = 0) -> list[list[Tile]]:
        """For each of some images: the image, its gaze, guided views, and unguided views."""
        seed_all(seed)
        rows = []
        chosen = np.sort(np.random.permutation(len(self._dataset))[:images])
        for index in chosen:
            sample = self._dataset[int(index)]
            row = [Tile(sample['img'], Path(sample.get('img_path', 'image')).name)]
            if has_gaze := 'gaze_map' in sample:
                row.append(Tile(overlay(sample['img'], sample['gaze_map']), 'gaze'))
            count = max(views, math.ceil(_COUNTED_VIEWS / len(chosen))) if has_gaze else views
            for render in self._renderers:
                row += [render(sample, view) for view in range(count)][:views]
            rows.append(row)
        return rows

    def sheet(self, images: int, views: int, seed: int) -> np.ndarray:
        rows = self.rows(images, views, seed)
        return contact_sheet([[(tile.image, tile.caption) for tile in row] for row in rows])

    def summaries(self) -> list[str]:
        """The gaze that `rows` kept, with and without guidance. It samples more than it shows."""
        return [render.summary() for render in self._renderers if render.kept]
