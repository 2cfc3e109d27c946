"""A resumed run is the run that was stopped, or it is refused."""

from typing import Any

from mmengine.optim import BaseOptimWrapper, OptimWrapperDict

from ..checkpoints import stored_settings
from ..errors import FocusError
from .settings import differences

GO_ON = 'add --allow-changes (`allow_changes = True` in a config)'
_MOST_LISTED = 10


def batch_sizes(runner: Any) -> dict[str, int | None]:
    """What ties the schedule to the data. Only the sum of the processes' batches matters."""
    loader = runner.train_dataloader
    each = loader.batch_size or getattr(loader.batch_sampler, 'batch_size', None)
    return {
        'epoch_length': getattr(runner.train_loop, 'epoch_length', None),
        'global_batch': each and each * runner.world_size,
    }


class Resumption:
    """Checks a checkpoint as `Runner.resume` loads it, and fits the schedule to the run."""

    def __init__(self, runner: Any, trains: bool) -> None:
        self.runner, self.trains = runner, trains
        self.record: dict[str, Any] = {}
        self.hook_states: dict[str, Any] = {}
        self._new_values: list[dict[str, Any]] = []
        self._new_ends: list[tuple[Any, int]] = []

    def check(self, checkpoint: dict[str, Any], source: str) -> None:
        if 'message_hub' not in checkpoint:
            raise FocusError(f'{source} holds no training state. Use it as `load_from` instead.')
        self.record = checkpoint['meta'].get('focus', {})
        self.hook_states = checkpoint.get('hooks', {})
        if not self.trains or not isinstance(self.runner.optim_wrapper, BaseOptimWrapper):
            return
        self._check_batches(source)
        changes = self._changes(checkpoint, source)
        allowed = self.runner.cfg.get('allow_changes')
        listed = [f'- {change}' for change in changes[:_MOST_LISTED]]
        listed += [f'- and {len(changes) - _MOST_LISTED} more'] * (len(changes) > _MOST_LISTED)
        if changes and not allowed:
            fix = f'Resume with the settings that are saved beside it, or {GO_ON}.'
            raise FocusError('\n'.join([f'{source} is not of this run:', *listed, fix]))
        if changes:
            self.runner.logger.warning('\n'.join([f'Resuming {source}, although:', *listed]))
        whole = 'optimizer' in checkpoint
        if not whole and not allowed:
            raise FocusError(
                f'{source} holds no optimizer state, which best checkpoints leave out. Use a plain '
                f'--resume, or start a new run from it with `load_from`, or {GO_ON}.'
            )
        self._fit_schedule(checkpoint, bool(changes) or not whole)

    def _check_batches(self, source: str) -> None:
        words = {'epoch_length': 'steps in an epoch', 'global_batch': 'images in a global batch'}
        for key, now in batch_sizes(self.runner).items():
            if now and (before := self.record.get(key)) and before != now:
                raise FocusError(
                    f'{source} has {before} {words[key]} and this run has {now}, so its schedule '
                    'would be wrong. Use the same data and global batch, or start a new run from '
                    'it with `load_from`.'
                )

    def _changes(self, checkpoint: dict[str, Any], source: str) -> list[str]:
        # Schedulers make their functions again, and the rest only describes the run.
        harmless = tuple(f'checkpoint[{k!r}]' for k in ('meta', 'message_hub', 'param_schedulers'))
        omitted = [name for name in self.record.get('omitted', ()) if not name.startswith(harmless)]
        changes = [f'{name} could not be stored' for name in omitted]
        if 'model' in self.runner.cfg and checkpoint['meta'].get('cfg'):
            changes += differences(stored_settings(checkpoint, source), self.runner.cfg)
        return changes

    def _fit_schedule(self, checkpoint: dict[str, Any], changed: bool) -> None:
        """The stored schedulers would keep their old length and rates, so new ones catch up."""
        runner, meta = self.runner, checkpoint['meta']
        planned = checkpoint['message_hub'].get('runtime_info', {})
        resized = planned.get('max_iters', runner.max_iters) != runner.max_iters
        if resized and not runner.cfg.get('allow_changes'):
            _check_schedule_grows(runner, planned['max_epochs'], planned['max_iters'])
        on_plateau = [s for s in _schedulers(runner) if getattr(s, 'need_val_args', False)]
        if changed or (resized and not on_plateau) or 'param_schedulers' not in checkpoint:
            _replay_schedule(runner, meta['epoch'], meta['iter'])
            checkpoint.pop('param_schedulers', None)
            if changed or _schedulers(runner):
                self._new_values = [dict(group) for group in _groups(runner)]
        else:  # their state comes from past scores, which cannot be replayed
            self._new_ends = [(scheduler, scheduler.end) for scheduler in on_plateau]

    def restore_schedule(self) -> None:
        """Call it once the optimizer's stored state has been loaded."""
        for group, values in zip(
            self._new_values and _groups(self.runner), self._new_values, strict=True
        ):
            group.update({key: value for key, value in values.items() if key != 'params'})
        for scheduler, end in self._new_ends:
            scheduler.end = end


def _groups(runner: Any) -> list[dict[str, Any]]:
    wrapper = runner.optim_wrapper
    wrappers = wrapper.values() if isinstance(wrapper, OptimWrapperDict) else [wrapper]
    return [group for each in wrappers for group in each.param_groups]


def _schedulers(runner: Any) -> list[Any]:
    schedulers = runner.param_schedulers or []
    if isinstance(schedulers, dict):
        return [scheduler for part in schedulers.values() for scheduler in part]
    return list(schedulers)


def _check_schedule_grows(runner: Any, epochs: int, iterations: int) -> None:
    """Raise if a schedule that ended with the stopped run does not reach the new end."""
    for scheduler in _schedulers(runner):
        before, now = (
            (epochs, runner.max_epochs) if scheduler.by_epoch else (iterations, runner.max_iters)
        )
        spans = (getattr(scheduler, name, None) for name in ('T_max', 'total_iters', 'total_steps'))
        span = next(filter(None, spans), None)
        end = span and min(scheduler.begin + span, scheduler.end)
        later = any(other.begin >= scheduler.end for other in _schedulers(runner))
        if end and before - 1 <= end <= before < now and end < now - 1 and not later:
            raise FocusError(
                f'{type(scheduler).__name__} ends where the stopped run did, so the rest would '
                'train at its final rate. Raise its `end` (and `T_max` or `total_steps`) in '
                f'`param_scheduler` along with the length of the run, or {GO_ON}.'
            )


def _replay_schedule(runner: Any, epochs: int, iterations: int) -> None:
    """Step new schedulers to where the run stands, as if it had always had them."""
    schedulers = _schedulers(runner)
    for scheduler in schedulers:
        scheduler.optimizer._global_step = 0  # or MMEngine warns that no update came first
    epoch_length, stepped = getattr(runner.train_loop, 'epoch_length', 0), 0
    for done in [*(epoch_length * (epoch + 1) for epoch in range(epochs)), None]:
        goal = iterations if done is None else min(done, iterations)
        for _ in range(stepped, goal):
            for scheduler in schedulers:
                if not scheduler.by_epoch:
                    scheduler.step()
        stepped = goal
        for scheduler in schedulers if done is not None else ():
            if scheduler.by_epoch:
                scheduler.step()
