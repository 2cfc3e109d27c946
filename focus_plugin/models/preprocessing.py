"""The one description of how an image file becomes a network's input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mmengine.config import Config
from torch import Tensor, nn
from torch.nn.functional import pad

from ..config_tree import dicts_in, of_type
from ..errors import FocusError
from ..files import PathLike
from ..images import DEFAULT_SCALING
from ..transforms.upstream import PHOTOMETRIC
from .stored_pipeline import LOADER, UPSTREAM_LOADER, Pipeline, evaluation_pipeline, pipeline_of

Size = int | Sequence[int]  # A side, or the height and width.

DEFAULT_SIZE = 224
_WIDTH_FIRST = ('FocusViews', 'FocusCrop', 'Resize')
_WHOLE_IMAGE = {'Resize', 'ResizeEdge', 'PackGazeInputs'} | {
    name.rpartition('.')[2] for name in PHOTOMETRIC
}


@dataclass(frozen=True)
class Preprocessing:
    """A pipeline that gives BGR or grey intensities from 0 to 255, and their normalisation."""

    pipeline: Pipeline
    mean: list[float]
    std: list[float]
    to_rgb: bool
    pad_size_divisor: int = 1
    pad_value: float = 0
    # A user's own data preprocessor, whose work the fields above cannot describe.
    custom: nn.Module | None = None

    @classmethod
    def of_model(
        cls, model: Any, config: Config, source: PathLike, size: Size | None = None
    ) -> 'Preprocessing':
        """The test pipeline or, if there is none, whole images at the size of the training views.

        The normalisation is read from the model, as a config can state it in several places.
        """
        module = model.data_preprocessor
        mean, std = (
            getattr(module, name).flatten().tolist() if hasattr(module, name) else [default]
            for name, default in (('mean', 0.0), ('std', 1.0))
        )
        tested = evaluation_pipeline(config)
        own_class = not type(module).__module__.startswith(('mmengine.', 'mmpretrain.'))
        described = cls(
            tested or pipeline_of(config, 'train_dataloader'),
            mean,
            std,
            getattr(module, 'to_rgb', False) or getattr(module, '_channel_conversion', False),
            getattr(module, 'pad_size_divisor', 1),
            getattr(module, 'pad_value', 0),
            module if own_class and tested else None,
        )
        if tested and not size:
            return described
        if not (size := size or _view_size(described.pipeline)):
            raise FocusError(f'{source} does not say its image size. Give it with --size.')
        return described.resized(size)

    def resized(self, size: Size) -> 'Preprocessing':
        """Whole images at `size`, with the same loader and normalisation.

        They are stretched, unless the pipeline kept their aspect ratio; then they are padded.
        """
        height, width = (size, size) if isinstance(size, int) else size
        loaders = of_type(self.pipeline, LOADER, UPSTREAM_LOADER)
        scale = size if isinstance(size, int) else (width, height)
        fitting = [dict(type='Resize', scale=scale, keep_ratio=False, interpolation='area')]
        if any(t.get('keep_ratio') or t.get('pad_to_square') for t in dicts_in(self.pipeline)):
            side = min(height, width)
            fitting[0].update(scale=(side, side), keep_ratio=True)
            fitting.append(dict(type='Pad', size=(width, height)))
        normalising = map(dict, of_type(self.pipeline, 'Normalize')[:1])
        loader = dict(loaders[0]) if loaders else dict(type=LOADER, scaling=DEFAULT_SCALING)
        return replace(self, pipeline=[loader, *fitting, *normalising])

    @property
    def whole_image(self) -> bool:
        """Whether the input shows the whole image and nothing else: no crop, flip or padding."""
        names = {transform['type'] for transform in self.pipeline[1:]}
        return names <= _WHOLE_IMAGE and self.pad_size_divisor == 1

    def normalise(self, images: Tensor) -> Tensor:
        """Turn B x C x H x W intensities into the network's input."""
        if self.custom:
            return self.custom(dict(inputs=images), False)['inputs']
        images = (images.flip(1) if self.to_rgb else images).float()
        mean, std = (images.new_tensor(values)[:, None, None] for values in (self.mean, self.std))
        inputs = (images - mean) / std  # This also gives a grey image its three channels.
        rows, columns = (-side % self.pad_size_divisor for side in inputs.shape[2:])
        return pad(inputs, (0, columns, 0, rows), value=self.pad_value)

    def normalisation(self) -> dict[str, Any]:
        """The arguments of a data preprocessor that does the same as `normalise`."""
        names = ('mean', 'std', 'to_rgb', 'pad_size_divisor', 'pad_value')
        return {name: getattr(self, name) for name in names}

    def as_config(self) -> dict[str, Any]:
        """The settings that make an MMPretrain classifier prepare its images in this way."""
        return dict(
            data_preprocessor=self.normalisation(),
            test_dataloader=dict(dataset=dict(pipeline=[*self.pipeline, dict(type='PackInputs')])),
        )


def _view_size(pipeline: Pipeline) -> Size | None:
    """The last size that the pipeline sets, also inside wrappers such as `MultiView`."""
    sized = of_type(pipeline, *_WIDTH_FIRST, 'RandomResizedCrop')
    if not sized:
        return None
    size = sized[-1].get('scale', DEFAULT_SIZE)
    return size[::-1] if isinstance(size, Sequence) and of_type(sized[-1], *_WIDTH_FIRST) else size
