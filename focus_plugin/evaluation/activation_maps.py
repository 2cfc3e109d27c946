"""Where in an image file a classifier finds its evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..errors import FocusError
from ..files import PathLike
from ..models.cam import ClassActivationMapper
from .classifier import Classifier
from .inference import check_finite, load_batches, run_network

MAP_SIDE = 256
POOLING = 'pooling'


@dataclass(frozen=True)
class Explanation:
    heat: np.ndarray  # From 0 to 1, over the whole image, with MAP_SIDE on the longer side.
    class_name: str
    probability: float


class Explainer:
    """Maps the most probable class of each image, or the class named `class_name`.

    `method` is one of `ClassActivationMapper`'s, or 'pooling' for the weights of `GazePooling`.
    """

    def __init__(
        self,
        checkpoint: PathLike,
        target_layer: str | None = None,
        method: str = 'cam',
        class_name: str | None = None,
    ) -> None:
        self.classifier = Classifier(checkpoint)
        model, classes = self.classifier.model, self.classifier.classes
        if class_name is not None and class_name not in classes:
            raise FocusError(
                f'{checkpoint} has no class {class_name!r}. '
                f'Its classes are: {", ".join(classes) or "not named"}.'
            )
        self.chosen = None if class_name is None else classes.index(class_name)
        if method == POOLING and 'gaze' not in getattr(getattr(model, 'neck', None), 'means', ()):
            raise FocusError(
                f'{checkpoint} does not pool by a map. It has no GazePooling, or validation chose '
                'the plain mean. Use --method cam.'
            )
        self.mapper = None
        if method != POOLING:
            self.mapper = ClassActivationMapper(model, target_layer, method)

    def explain(self, paths: Sequence[PathLike]) -> Iterator[Explanation]:
        classifier, device = self.classifier, self.classifier.device
        batch_size = 8 if device.type == 'cpu' else 64
        batches = load_batches(paths, classifier.preprocessing, device, None, batch_size)
        for batch, (maps, scores) in run_network(self._maps, batches, device, False):
            independent = classifier.multi_label or scores.shape[1] == 1
            probabilities = classifier.checked(
                scores.sigmoid() if independent else scores.softmax(1)
            )
            check_finite(maps, classifier.path)
            for placement, heat, row in zip(
                batch.placements, maps.cpu().numpy(), probabilities, strict=True
            ):
                factor = MAP_SIDE / max(placement.image_shape)
                shape = tuple(max(1, round(side * factor)) for side in placement.image_shape)
                heat = placement.to_image(heat / (heat.max() or 1), shape)
                label = int(row.argmax()) if self.chosen is None else self.chosen
                yield Explanation(heat, classifier.classes[label], float(row[label]))

    def _maps(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Maps that are nowhere negative, and the class scores."""
        if self.mapper:
            maps, scores = self.mapper(inputs, self.chosen)
            # Only the evidence for the class is kept, from its least, as pytorch-grad-cam does.
            return maps.relu() - maps.relu().amin(dim=(1, 2), keepdim=True), scores
        model = self.classifier.model
        features = model.backbone(inputs)
        return model.neck.maps(features), model.head(model.neck(features))
