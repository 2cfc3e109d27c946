"""Storing a U-Net predictor's held-out score in each of its checkpoints."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS

from ...datasets.built import split_of
from ...evaluation.inference import device_of, load_batches, run_network
from ...evaluation.map_targets import read_targets
from ...evaluation.predictor_score import MOST_SCORED, PredictorScore
from ...models.preprocessing import Preprocessing
from ..unwrapping import model_of


@HOOKS.register_module()
class GazeScoreHook(Hook):
    """Scores a `GazePredictor` beside its mean training map whenever it is saved.

    `focus gaze predict` refuses a checkpoint that is no better than that map. The score is
    measured here because MMEngine saves a checkpoint before it validates those weights. Both
    data sets must be `GazeMapDataset`s. It takes no arguments.

    Example:
        >>> default_hooks = dict(gaze_score=dict(type='GazeScoreHook'))
    """

    _targets: Any = None

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner.cfg.get('val_dataloader') is None:
            return
        model = model_of(runner)
        preprocessing = Preprocessing.of_model(model, runner.cfg, runner.work_dir)
        self._targets = self._targets or [
            read_targets(split_of(data), data.gaze_root, preprocessing, MOST_SCORED)
            for data in (runner.train_dataloader.dataset, runner.val_dataloader.dataset)
        ]
        (_, training_maps), (held_out, recorded) = self._targets
        device, was_training = device_of(model), model.training
        model.eval()
        try:
            batches = load_batches(held_out.files, preprocessing, device, None)
            predicted = (heat for _, maps in run_network(model, batches, device) for heat in maps)
            score = PredictorScore.of(predicted, recorded, training_maps)
        finally:
            model.train(was_training)
        score.store_in(checkpoint)
        runner.logger.info(f'The predictor has {score}.')
