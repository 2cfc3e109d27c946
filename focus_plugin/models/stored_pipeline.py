"""Preparing images as a stored model saw them."""

from typing import Any

from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from mmpretrain.registry import TRANSFORMS

from ..config_tree import datasets_in, type_name
from ..errors import FocusError
from ..images import read_image
from ..images.finding import is_dicom
from .stored import registered

Pipeline = list[dict[str, Any]]
Steps = Pipeline
LOADER = 'LoadMedicalImage'
UPSTREAM_LOADER = 'LoadImageFromFile'


def pipeline_of(config: Config, *loaders: str) -> Steps:
    """The steps of the first of these data loaders that has any, each `type` a bare name."""
    datasets = datasets_in([config.get(name) for name in loaders])
    steps: Steps = next((dataset['pipeline'] for dataset in datasets if dataset['pipeline']), [])
    return [{**step, 'type': type_name(step)} for step in steps]


def scoring_steps(config: Config) -> Steps:
    """The test pipeline, without the gaze loader or `PackInputs`. Empty if it has none."""
    steps = pipeline_of(config, 'test_dataloader', 'val_dataloader')
    if steps and not steps[0]['type'].startswith('Load'):  # its data set held the pixels itself
        steps.insert(0, dict(type='LoadMedicalImage'))
    return [step for step in steps if step['type'] not in ('LoadGazeMap', 'PackInputs')]


evaluation_pipeline = scoring_steps


def loads_grey(loader: dict[str, Any]) -> bool:
    return loader.get('channels') == 1 or loader.get('color_type', '').startswith('grayscale')


class _UpstreamLoader:
    """The stock loader itself, as ours scales deep pictures otherwise. DICOM goes to ours."""

    def __init__(self, settings: dict[str, Any]) -> None:
        # The files are local, wherever the training images were.
        kept = {key: value for key, value in settings.items() if not key.endswith('_args')}
        self.stock = TRANSFORMS.build(kept)
        self.channels = 1 if loads_grey(settings) else 3

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        path = sample['img_path']
        # Refuses a damaged file, which the stock loader may not.
        image = read_image(path, self.channels, self.stock.to_float32)
        if is_dicom(path) and self.stock.color_type != 'unchanged':
            return dict(sample, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        try:
            return self.stock(sample)
        except AssertionError as error:
            raise FocusError(
                f'{path} cannot be read by {UPSTREAM_LOADER}, which this model was trained with. '
                'Convert it to the format of the training images.'
            ) from error


def build_stored_pipeline(steps: Steps) -> Compose:
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        known = registered(list(steps), TRANSFORMS, 'The checkpoint')
        return Compose([_UpstreamLoader(s) if s['type'] == UPSTREAM_LOADER else s for s in known])
