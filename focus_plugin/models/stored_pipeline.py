"""The pipelines of a stored config: finding them, and building them safely."""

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
LOADER = 'LoadMedicalImage'
UPSTREAM_LOADER = 'LoadImageFromFile'
_NOT_FOR_THE_IMAGE = ('LoadGazeMap', 'PackInputs', 'PackInputsWithGaze')


def pipeline_of(config: Config, *loaders: str) -> Pipeline:
    """The pipeline of the first of these data loaders that has one, each `type` a bare name."""
    datasets = datasets_in([config.get(name) for name in loaders])
    found: Pipeline = next((dataset['pipeline'] for dataset in datasets if dataset['pipeline']), [])
    return [{**transform, 'type': type_name(transform)} for transform in found]


def evaluation_pipeline(config: Config) -> Pipeline:
    """The test or validation pipeline, without gaze or packing. Empty if the config has none."""
    pipeline = pipeline_of(config, 'test_dataloader', 'val_dataloader')
    if pipeline and not pipeline[0]['type'].startswith('Load'):  # Its data set held the pixels.
        pipeline.insert(0, dict(type=LOADER))
    return [transform for transform in pipeline if transform['type'] not in _NOT_FOR_THE_IMAGE]


def loads_grey(loader: dict[str, Any]) -> bool:
    return loader.get('channels') == 1 or loader.get('color_type', '').startswith('grayscale')


class _UpstreamLoader:
    """The upstream loader itself, as ours scales high bit depths otherwise. DICOM goes to ours."""

    def __init__(self, settings: dict[str, Any]) -> None:
        # The files are local, wherever the training images were.
        kept = {key: value for key, value in settings.items() if not key.endswith('_args')}
        self.upstream = TRANSFORMS.build(kept)
        self.channels = 1 if loads_grey(settings) else 3

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        path = sample['img_path']
        # This refuses a damaged file, which the upstream loader may accept.
        image = read_image(path, self.channels, self.upstream.to_float32)
        if is_dicom(path) and self.upstream.color_type != 'unchanged':
            return dict(sample, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        try:
            return self.upstream(sample)
        except AssertionError as error:
            raise FocusError(
                f'{path} cannot be read by {UPSTREAM_LOADER}, which this model was trained with. '
                'Convert it to the format of the training images.'
            ) from error


def build_stored_pipeline(pipeline: Pipeline) -> Compose:
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        known = registered(list(pipeline), TRANSFORMS, 'The checkpoint')
        return Compose([_UpstreamLoader(t) if t['type'] == UPSTREAM_LOADER else t for t in known])
