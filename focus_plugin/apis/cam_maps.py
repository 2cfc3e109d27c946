"""Class activation maps of image files, from a classifier's checkpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmpretrain.models import BaseClassifier, MultiLabelClsHead
from torch.utils.data import DataLoader

from ..errors import FocusError
from ..files import PathLike
from ..models.cam import ClassActivationMapper
from ..models.stored import load_model
from ..parallel import process_count
from .cam_inputs import SeenImage, SeenImages


@dataclass(frozen=True)
class Explanation:
    picture: np.ndarray
    heat: np.ndarray  # 0-1, over the whole of `picture`.
    class_name: str
    probability: float


class Explainer:
    """Maps the predicted class of each image, or the class named `class_name`."""

    def __init__(
        self,
        checkpoint: PathLike,
        target_layer: str | None = None,
        method: str = 'cam',
        class_name: str | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.model: Any
        self.model, self.config = load_model(checkpoint)
        if not isinstance(self.model, BaseClassifier):
            raise FocusError(
                f'{checkpoint} holds a {type(self.model).__name__}, which predicts no classes. '
                'Give the checkpoint of a classifier.'
            )
        self.classes = [str(name) for name in self.model.dataset_meta.get('classes') or ()]
        if class_name is not None and class_name not in self.classes:
            raise FocusError(
                f'{checkpoint} has no class {class_name!r}. '
                f'Its classes are: {", ".join(self.classes) or "not named"}.'
            )
        self.chosen = None if class_name is None else self.classes.index(class_name)
        self.mapper = ClassActivationMapper(self.model, target_layer, method)

    def explain(self, paths: Sequence[Path]) -> Iterator[Explanation]:
        on_cpu = next(self.model.parameters()).device.type == 'cpu'
        batch_size = 8 if on_cpu else 64
        loader = DataLoader(
            SeenImages(paths, self.config, self.checkpoint),
            batch_size,
            collate_fn=list,
            # On a CPU the network needs the cores.
            num_workers=0 if on_cpu else process_count(len(paths) // batch_size),
        )
        for batch in loader:
            for _, same_size in groupby(batch, lambda image: image.inputs.shape):
                yield from self._explain_batch(list(same_size))

    def _explain_batch(self, images: list[SeenImage]) -> Iterator[Explanation]:
        batch = torch.from_numpy(np.stack([image.inputs for image in images]))
        inputs = self.model.data_preprocessor(dict(inputs=batch), False)['inputs']
        if inputs.shape[2:] != batch.shape[2:]:
            raise FocusError(
                f'{self.checkpoint} pads images in its data preprocessor, so maps would be '
                'misplaced. Pad or resize in the test pipeline instead.'
            )
        maps, scores = self.mapper(inputs, self.chosen)
        if not (maps.isfinite().all() and scores.isfinite().all()):
            raise FocusError(
                f'{self.checkpoint} gives NaN or infinite outputs. Use an earlier one.'
            )
        multi_label = isinstance(getattr(self.model, 'head', None), MultiLabelClsHead)
        chances = scores.sigmoid() if multi_label or scores.shape[1] == 1 else scores.softmax(1)
        for image, heat, chance in zip(images, maps.cpu().numpy(), chances.tolist(), strict=True):
            label = int(np.argmax(chance)) if self.chosen is None else self.chosen
            name = self.classes[label] if label < len(self.classes) else f'class {label}'
            yield Explanation(image.picture, image.over_picture(_scaled(heat)), name, chance[label])


def _scaled(heat: np.ndarray) -> np.ndarray:
    """Scale the evidence for a class to 0-1, as pytorch-grad-cam does."""
    heat = np.maximum(heat, 0)
    heat -= heat.min()
    return heat / (heat.max() or 1)
