"""Guided Random Mask for any PyTorch classifier. Nothing here imports MM."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..errors import FocusError
from ..ops.guided_boxes import check_settings, random_masks, salient_regions, upsample
from .cam import ClassActivationMapper


class GuidedRandomMasker:
    """Hide a random part of what a classifier relies on (Hu et al. 2022).

    Call it on each training batch, and never in validation or test. It runs the model once for
    each round, and leaves the model's weights, buffers, gradients and modes as they were.

    Args:
        model: A module that gives B x K class scores for B x C x H x W images.
        target_layer: The layer for the class activation map, as a name from
            `model.named_modules()`. By default, the last feature map that the scores depend on.
        method: 'cam', or 'gradcam' as in the authors' code.
        percentile: The box goes around the pixels above this percentile of the map.
        per_component: Hide one rectangle for each connected component, as in the authors' code.
        prob: The probability that an image is masked.
        fill: The value of hidden pixels, or one value for each channel. In normalised images,
            0 is the mean colour.
        rounds: How many rectangles to hide. Each is guided by a new map of the masked batch.
        generator: A source of random numbers on the images' device. By default, PyTorch's own.

    Example:
        masker = GuidedRandomMasker(model)
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(masker(images)), labels)
    """

    def __init__(
        self,
        model: nn.Module,
        target_layer: str | None = None,
        method: str = 'cam',
        percentile: float = 90,
        per_component: bool = False,
        prob: float = 1.0,
        fill: float | Sequence[float] | Tensor = 0.0,
        rounds: int = 1,
        generator: torch.Generator | None = None,
    ) -> None:
        check_settings(prob, percentile, rounds)
        if isinstance(fill, str):
            raise FocusError(f'fill is {fill!r}. Give a number, or one number for each channel.')
        self.mapper = ClassActivationMapper(model, target_layer, method)
        self.percentile = percentile
        self.per_component = per_component
        self.prob = prob
        self.fill = torch.as_tensor(fill).reshape(-1, 1, 1)
        self.rounds = rounds
        self.generator = generator

    def __call__(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        """Return a masked copy of B x C x H x W images, given as the model takes them.

        The maps are those of the predicted classes, unless `labels` holds B class indices, or
        B x K weights for mixed or multiple labels.
        """
        return self.mask(images, labels)[0]

    @torch.compiler.disable
    def mask(self, images: Tensor, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the masked images, and a B x H x W tensor that is true where they are hidden."""
        self.mapper.layer_for(images)  # Refuses anything but a batch of images.
        if len(self.fill) not in (1, images.shape[1]):
            raise FocusError(
                f'fill has {len(self.fill)} values for {images.shape[1]} channels. '
                'Give one value, or one for each channel.'
            )
        self.fill = self.fill.to(images.device)
        chances = torch.rand(len(images), 1, 1, generator=self.generator, device=images.device)
        hidden = torch.zeros_like(images[:, 0], dtype=torch.bool)
        for _ in range(self.rounds):
            maps, _ = self.mapper(images, labels)
            regions = salient_regions(upsample(maps, images.shape[2:]), self.percentile)
            masks = random_masks(regions, self.generator, self.per_component)
            hidden = hidden | (masks & (chances < self.prob))
            # The result takes its memory layout from this, so channels-last stays channels-last.
            visible = torch.empty_like(images, dtype=torch.bool).copy_(~hidden[:, None])
            images = images.where(visible, self.fill.to(images.dtype))
        return images, hidden
