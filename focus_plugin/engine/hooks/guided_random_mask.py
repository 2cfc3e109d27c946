"""Guided Random Mask from the model that is being trained."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook, LoggerHook
from mmengine.runner import IterBasedTrainLoop, Runner
from mmpretrain.registry import HOOKS
from mmpretrain.structures import batch_label_to_onehot, cat_batch_labels
from torch import Tensor, nn

from ...errors import FocusError
from ...models.guided_random_masker import GuidedRandomMasker
from ...ops.guided_boxes import check_settings
from ...seeding import random_state_kept
from ..unwrapping import model_of

NAME = 'GuidedRandomMaskHook'
SHOWN_SAMPLES = 8


@HOOKS.register_module()
class GuidedRandomMaskHook(Hook):
    """Hide a random part of what the classifier relies on, in every training image.

    The defaults are those of Hu et al. 2022. The hook acts on the data preprocessor's
    output: after normalising and Mixup, inside autocast, and outside DDP's forward.

    Args:
        target_layer: The layer for the class activation map, as a name from
            `model.named_modules()`. By default, the last feature map that the scores depend on.
        method: 'cam', or 'gradcam' as in the authors' code.
        target_class: 'predicted' or 'label'. Mixed or multiple labels weight their maps.
        percentile: The box goes around the pixels above this percentile of the map.
        per_component: One mask for each connected component, as in the authors' code.
        prob: The probability that an image is masked. 0 turns the hook off.
        start_epoch: The first masked epoch, counted from 1 as in the log.
        fill: A value of the normalised input (0 is the mean colour), one for each
            channel, or 'black'.
        rounds: How many rectangles to hide. Each is guided by a new map of the masked batch.
        show_interval: Send masked samples to the visualizer every so many iterations.

    Example:
        custom_imports = dict(imports=['focus_plugin'])
        custom_hooks = [dict(type='GuidedRandomMaskHook')]
    """

    def __init__(
        self,
        target_layer: str | None = None,
        method: str = 'cam',
        target_class: str = 'predicted',
        percentile: float = 90,
        per_component: bool = False,
        prob: float = 1.0,
        start_epoch: int = 1,
        fill: float | Sequence[float] | str = 0.0,
        rounds: int = 1,
        show_interval: int | None = None,
    ) -> None:
        check_settings(prob, percentile, rounds)
        if target_class not in ('predicted', 'label'):
            raise FocusError(
                f"{NAME}: target_class is {target_class!r}. Use 'predicted' or 'label'."
            )
        if isinstance(fill, str) and fill != 'black':
            raise FocusError(f"{NAME}: fill is {fill!r}. Give numbers or 'black'.")
        self.target_layer = target_layer
        self.method = method
        self.target_class = target_class
        self.percentile = percentile
        self.per_component = per_component
        self.prob = prob
        self.start_epoch = start_epoch
        self.fill = fill
        self.rounds = rounds
        self.show_interval = show_interval
        self._handle: Any = None
        self._fractions: list[Tensor] = []
        self._masking = self._showing = False
        self._shown: Tensor | None = None

    def before_train(self, runner: Runner) -> None:
        self.after_train(runner)  # An earlier train() may have ended in an error.
        if self.prob == 0:
            return
        self._check_start(runner)
        model = model_of(runner)
        self._preprocessor = model.data_preprocessor
        example = _example_input(runner.train_dataloader, self._preprocessor)
        mean, std = self._normalisation()
        self._generator = torch.Generator(example.device)
        self._masker = GuidedRandomMasker(
            model,
            self.target_layer,
            self.method,
            self.percentile,
            self.per_component,
            self.prob,
            -mean / std if isinstance(self.fill, str) else self.fill,
            self.rounds,
            self._generator,
        )
        self._masker(example)  # Wrong settings stop the run here, before its first step.
        layer = self._masker.mapper.layer_for(example)
        runner.logger.info(f'{NAME}: maps of {layer.grid[1]}x{layer.grid[0]} from {layer.name}')
        self._class_count = self._masker.mapper(example)[1].shape[1]
        intervals = [hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)]
        self._log_interval = min(intervals, default=50)

        @torch.compiler.disable
        def mask_batch(module: nn.Module, args: tuple, kwargs: dict, data: dict) -> dict:
            training = args[1] if len(args) > 1 else kwargs.get('training', False)
            if not (training and self._masking):
                return data
            return {**data, 'inputs': self._mask(data['inputs'], data.get('data_samples'))}

        self._handle = self._preprocessor.register_forward_hook(mask_batch, with_kwargs=True)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self._masking = self._handle is not None and runner.epoch + 1 >= self.start_epoch
        if self._masking:
            # A stream of its own leaves dropout and Mixup as they were, and resumes exactly.
            seeds = np.random.SeedSequence([runner.seed or 0, runner.rank, runner.iter])
            self._generator.manual_seed(int(seeds.generate_state(1)[0]))
            self._showing = self.every_n_train_iters(runner, self.show_interval or 0)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._masking = False
        # Reading the fraction waits for the device, so do it only when the log needs it.
        if self._fractions and (
            self.every_n_inner_iters(batch_idx, self._log_interval)
            or self.end_of_epoch(runner.train_dataloader, batch_idx)
            or self.is_last_train_iter(runner)
        ):
            runner.message_hub.update_scalar(
                'train/masked_share', torch.cat(self._fractions).mean()
            )
            self._fractions.clear()
        if self._shown is not None:
            image = self._as_image(self._shown)
            runner.visualizer.add_image('guided_random_mask', image, step=runner.iter + 1)
            self._shown = None

    def after_train(self, runner: Runner) -> None:
        if self._handle is not None:
            self._handle.remove()
            self._handle = None

    def _mask(self, inputs: Tensor, samples: Any) -> Tensor:
        labels = (
            _label_weights(samples, self._class_count) if self.target_class == 'label' else None
        )
        inputs, hidden = self._masker.mask(inputs, labels)
        self._fractions.append(hidden.mean((1, 2), dtype=torch.float32))
        if self._showing:
            self._shown = inputs[:SHOWN_SAMPLES]
        return inputs

    def _check_start(self, runner: Runner) -> None:
        if isinstance(runner.train_loop, IterBasedTrainLoop):
            if self.start_epoch > 1:
                raise FocusError(f'{NAME}: this run counts no epochs. Remove start_epoch.')
        elif self.start_epoch > runner.max_epochs:
            raise FocusError(
                f'{NAME}: start_epoch is {self.start_epoch} but the run ends with epoch '
                f'{runner.max_epochs}, so nothing would be masked. Lower it.'
            )

    def _normalisation(self) -> tuple[Any, Any]:
        return getattr(self._preprocessor, 'mean', 0.0), getattr(self._preprocessor, 'std', 1.0)

    def _as_image(self, inputs: Tensor) -> np.ndarray:
        """Lay the samples side by side as RGB."""
        mean, std = self._normalisation()
        row = torch.cat(list(inputs.float() * std + mean), dim=2)
        if not getattr(self._preprocessor, 'to_rgb', False):
            row = row.flip(0)
        row = row if len(row) == 3 else row.mean(0).expand(3, -1, -1)
        return row.clamp(0, 255).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()


def _label_weights(samples: Any, class_count: int) -> Tensor:
    if 'gt_score' in samples[0]:
        return torch.stack([sample.gt_score for sample in samples])
    labels, splits = cat_batch_labels([sample.gt_label for sample in samples])
    return batch_label_to_onehot(labels, splits, class_count)


def _example_input(loader: Any, preprocessor: nn.Module) -> Tensor:
    with random_state_kept():
        data = preprocessor(loader.collate_fn([next(iter(loader.dataset))]), False)
    inputs = data.get('inputs') if isinstance(data, dict) else None
    if not isinstance(inputs, Tensor) or inputs.ndim != 4:
        raise FocusError(
            f'{NAME} needs a classifier that takes one batch of images. For other '
            'tasks, put the GuidedRandomMask transform in the pipeline instead.'
        )
    return inputs
