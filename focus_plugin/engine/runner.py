"""The runner that gives a config the checks, safe stops and exact resuming."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import get_rank, is_distributed, master_only
from mmengine.hooks import CheckpointHook, EarlyStoppingHook
from mmengine.model import BaseTTAModel, is_model_wrapper, revert_sync_batchnorm
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from mmengine.utils.dl_utils import set_multi_processing
from torch import nn

from ..checkpoints import (
    FORMAT_VERSION,
    as_readable,
    check_fit,
    check_whole,
    read_anywhere,
    state_dict_of,
)
from ..config_tree import type_name
from ..errors import FocusError, format_list
from ..evaluation.grading import THRESHOLDS_KEY, stored_thresholds
from ..files import atomic_write
from ..models.cuda import refuse_unusable_gpus
from ..outputs import locked
from . import resuming
from .batches import WorkerInit
from .config_text import own_copy
from .console import keep_console_short
from .from_data import fill_in_classes, fill_in_loaders, load_as_trained
from .hooks.checkpoint import FocusCheckpointHook
from .hooks.gaze_log import GazeLogHook
from .hooks.lineage import LineageHook
from .hooks.ranks import RanksHook
from .hooks.run_check import RunCheckHook
from .hooks.safe_stop import SafeStopHook
from .launching import join_processes, on_first_rank
from .loops import FocusEpochLoop, FocusIterLoop
from .settings import adopt_stored_settings
from .weights import safe_loading
from .work_dir import check_may_write, latest_checkpoint

_OUR_LOOPS: dict[str, Any] = {
    'EpochBasedTrainLoop': FocusEpochLoop,
    'IterBasedTrainLoop': FocusIterLoop,
}
_OUR_HOOKS = {
    'run_check': RunCheckHook,
    'lineage': LineageHook,
    'safe_stop': SafeStopHook,
    'gaze_log': GazeLogHook,
}
_UPSTREAM_HOOKS = (
    *('runtime_info', 'timer', 'sampler_seed', 'logger', 'param_scheduler', 'checkpoint'),
)
_EARLY_STOPPING_STATE = ('wait_count', 'best_score')
# Runners that share a name would share their log and their MessageHub.
_names_in_use: set[str] = set()


@RUNNERS.register_module()
class FocusRunner(Runner):
    """MMEngine's `Runner`, with checks before the first step, safe stops and exact resuming.

    It uses `FocusEpochLoop`, `FocusIterLoop` and `FocusCheckpointHook` in place of MMEngine's
    classes, and adds the default hooks `run_check`, `lineage`, `safe_stop` and `gaze_log`, which
    a config can adjust, or remove with None. Checkpoints run no code when it loads them, and it
    never overwrites those of another run.

    Args:
        *args: As for `Runner`.
        **kwargs: As for `Runner`. In the config, `allow_changes = True` resumes a run although
            its settings have changed, and `allow_overlap = True` accepts a known leak.

    Example:
        >>> custom_imports = dict(imports=['focus_plugin'])
        >>> runner_type = 'FocusRunner'
        >>> default_hooks = dict(gaze_log=None)
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._stage = ''
        self._started = False
        self._resumption: resuming.Resumption | None = None
        self._begun_in_format = FORMAT_VERSION
        self._omitted: set[str] = set()
        # Each loaded checkpoint's name, with its `meta` but not its weights.
        self.loaded_checkpoints: list[tuple[str, dict]] = []
        work_dir = Path(kwargs['work_dir'] if 'work_dir' in kwargs else args[1]).absolute()
        self._made = [path for path in (work_dir, *work_dir.parents) if not path.exists()]
        with self.undone_if_refused():
            super().__init__(*args, **kwargs)

    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> 'FocusRunner':
        cfg = own_copy(cfg)
        source = cfg.get('resume') and (cfg.get('load_from') or latest_checkpoint(cfg.work_dir))
        resumed, ignored = read_anywhere(source) if source else None, []
        fill_in_loaders(cfg, resumed)
        fill_in_classes(cfg)
        if resumed and not cfg.get('allow_changes'):
            ignored = adopt_stored_settings(cfg, resumed, str(source))
        del resumed
        runner = super().from_cfg(cfg)
        if ignored:
            runner.logger.warning(
                'An earlier version began this run, so it goes on with its stored settings. In '
                f'the config, {format_list(ignored)}. To use those, {resuming.GO_ON}.'
            )
        return runner

    # Setting up

    def setup_env(self, env_cfg: dict) -> None:
        refuse_unusable_gpus()
        if self.distributed and not is_distributed():
            set_multi_processing(**env_cfg.get('mp_cfg', {}), distributed=True)
            join_processes(self.launcher, **env_cfg.get('dist_cfg', {}))
        super().setup_env(env_cfg)
        self._timestamp = on_first_rank(self._new_log_folder)

    def _new_log_folder(self) -> str:
        for number in count(1):
            name = self.timestamp + (f'_{number}' if number > 1 else '')
            if name not in _names_in_use:
                _names_in_use.add(name)
                with suppress(FileExistsError):
                    Path(self.work_dir, name).mkdir(parents=True)
                    break
        return name

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        keep_console_short(logger)
        return logger

    def dump_config(self) -> None:
        """Only a run that has started may replace the config beside the checkpoints."""
        if self._started and self._stage == 'train':
            super().dump_config()

    def build_model(self, model: Any) -> nn.Module:
        with self._safe_loading():  # some modules load their weights as they are made
            return super().build_model(model)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> Any:
        if not self.distributed or get_device() != 'cpu' or is_model_wrapper(model):
            return super().wrap_model(model_wrapper_cfg, model)
        # On CPUs there are no device ids and no SyncBN.
        wrapper = model_wrapper_cfg or {
            'broadcast_buffers': False,
            'find_unused_parameters': self.cfg.get('find_unused_parameters', False),
        }
        self.cfg.pop('sync_bn', None)
        return super().wrap_model({**wrapper, 'device_ids': None}, revert_sync_batchnorm(model))

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        hooks = {**{name: {} for name in _OUR_HOOKS}, **(hooks or {})}
        for name, kind in _OUR_HOOKS.items():
            if isinstance(hooks[name], dict):
                hooks[name] = {'type': kind, **hooks[name]}
        # MMEngine lets None remove only its own hooks.
        super().register_default_hooks(
            {name: h for name, h in hooks.items() if h is not None or name in _UPSTREAM_HOOKS}
        )
        if self.distributed:
            self.register_hook(RanksHook())

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        if isinstance(hook, dict) and type_name(hook) == 'CheckpointHook':
            hook = {**hook, 'type': FocusCheckpointHook}
        super().register_hook(hook, priority)

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict) and ('type' in loop) != ('by_epoch' in loop):
            loop = dict(loop)
            default = 'EpochBasedTrainLoop' if loop.pop('by_epoch', None) else 'IterBasedTrainLoop'
            loop['type'] = _OUR_LOOPS.get(type_name(loop) or default) or loop['type']
        return super().build_train_loop(loop)

    @staticmethod
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        loader = Runner.build_dataloader(dataloader, *args, **kwargs)
        if isinstance(dataloader, dict):
            reseed = 'worker_init_fn' not in dataloader
            loader.worker_init_fn = WorkerInit(loader.worker_init_fn, reseed, get_rank())
        return loader

    def build_test_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict) and self._load_from and not self._started:
            load_as_trained(self.cfg, self._test_dataloader, read_anywhere(self._load_from))
        return super().build_test_loop(loop)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict | None = None) -> None:
        if auto_scale_lr and 'base_batch_size' in auto_scale_lr:
            base = auto_scale_lr['base_batch_size'] / getattr(optim_wrapper, 'batches_a_step', 1)
            auto_scale_lr = {**auto_scale_lr, 'base_batch_size': base if base % 1 else int(base)}
        super().scale_lr(optim_wrapper, auto_scale_lr)

    # Running

    def train(self) -> nn.Module:
        self._stage = 'train'
        with self.undone_if_refused(), ExitStack() as stack:
            stack.callback(self._clean_up)
            on_first_rank(lambda: self._take_work_dir(stack))
            if not self._started and self._train_loop is not None:
                self.call_hook('check_training')
            return super().train()

    def val(self) -> dict:
        self._stage = 'val'
        with self.undone_if_refused():
            return super().val()

    def test(self) -> dict:
        self._stage = 'test'
        with self.undone_if_refused():
            return super().test()

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        if fn_name in ('before_train', 'before_val', 'before_test') and not self._started:
            self._started = True
            self.dump_config()
        elif fn_name == 'before_save_checkpoint':
            self._complete(kwargs['checkpoint'])

    def _take_work_dir(self, stack: ExitStack) -> None:
        stack.enter_context(locked(self.work_dir))
        if not self._started:
            outside = [
                Path(hook.out_dir, Path(self.work_dir).name)
                for hook in self.hooks
                if isinstance(hook, CheckpointHook) and hook.out_dir not in (None, self.work_dir)
            ]
            check_may_write([self.work_dir, *outside], self._resumed())

    @contextmanager
    def undone_if_refused(self) -> Iterator[None]:
        """Remove the folders that this runner has made, if the block refuses to start it."""
        try:
            yield
        except FocusError:
            if not self._started and get_rank() == 0:
                if hasattr(self, '_log_dir'):
                    shutil.rmtree(self.log_dir, ignore_errors=True)
                for folder in self._made:
                    with suppress(OSError):  # another run has written to it meanwhile
                        folder.rmdir()
            raise

    def _clean_up(self) -> None:
        self.call_hook('after_training_ends')
        # Left to the garbage collector, each persistent worker is waited for in vain for 5 s.
        if loader := getattr(self._val_loop, 'dataloader', None):
            loader._iterator = None

    # Saving

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        """A crash during the save leaves no half-written file under the checkpoint's name."""
        if '://' in str(out_dir):  # remote stores write whole objects
            return super().save_checkpoint(out_dir, filename, *args, **kwargs)
        with atomic_write(Path(out_dir, filename)) as temporary:
            super().save_checkpoint(str(temporary.parent), temporary.name, *args, **kwargs)
            with temporary.open('r+b') as file:
                os.fsync(file.fileno())

    def _stateful_hooks(self) -> dict[str, Any]:
        hooks: dict[str, Any] = {}
        for hook in self.hooks:
            name = type(hook).__name__
            while name in hooks:
                name += '+'
            if hasattr(hook, 'state_dict') or isinstance(hook, EarlyStoppingHook):
                hooks[name] = hook
        return hooks

    def _complete(self, checkpoint: dict[str, Any]) -> None:
        """Add what an exact resume needs, and make sure that the file can be read again."""
        loop = self.train_loop
        checkpoint['hooks'] = {
            name: hook.state_dict()
            if hasattr(hook, 'state_dict')
            else {key: getattr(hook, key) for key in _EARLY_STOPPING_STATE}
            for name, hook in self._stateful_hooks().items()
        }
        omitted: list[str] = []
        readable = as_readable(checkpoint, omitted, 'checkpoint')
        checkpoint.clear()
        checkpoint.update(readable)
        checkpoint['meta'].setdefault('focus', {}).update(
            format=FORMAT_VERSION,
            begun_in_format=self._begun_in_format,
            loop=loop.state_dict() if isinstance(loop, FocusEpochLoop | FocusIterLoop) else {},
            omitted=omitted,
            **resuming.batch_sizes(self),
        )
        if new := sorted(set(omitted) - self._omitted):
            self._omitted.update(new)
            self.logger.warning(
                f'{format_list(new)} is left out of checkpoints, as loading it could run code. To '
                'keep it, store plain data, or pass its class to '
                '`torch.serialization.add_safe_globals`.'
            )

    # Loading

    def _safe_loading(self) -> Any:
        def note(name: str, checkpoint: dict) -> None:
            meta = {key: value for key, value in checkpoint.items() if key == 'meta'}
            self.loaded_checkpoints.append((name, meta))

        return safe_loading(note)

    def _resumed(self) -> str | None:
        return (self._load_from or latest_checkpoint(self.work_dir)) if self._resume else None

    def _init_model_weights(self) -> None:
        with self._safe_loading():
            super()._init_model_weights()

    def load_or_resume(self) -> None:
        if self._resume and not self._has_loaded:
            if source := self._resumed():
                self.resume(source)
        else:
            super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        with self._safe_loading():
            checkpoint = super().load_checkpoint(filename, *args, **kwargs)
        checkpoint.get('meta', {}).pop('config', None)  # `Runner.resume` would run it
        model = self.model
        while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
            model = model.module
        chosen = checkpoint.get('message_hub', {}).get('runtime_info', {}).get(THRESHOLDS_KEY)
        if self._stage == 'test' and chosen and stored_thresholds(checkpoint):
            self.message_hub.update_info(THRESHOLDS_KEY, chosen)
        if self._resumption:
            self._resumption.check(checkpoint, filename)
        if self._resumption or self._stage in ('val', 'test'):
            # A head that is left at random would be scored without complaint.
            check_whole(model, checkpoint, filename, initialised=True)
        elif 'revise_keys' not in kwargs:
            check_fit(model, state_dict_of(checkpoint), filename)
        return checkpoint

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        fresh_seed = self.seed
        self._resumption = resumption = resuming.Resumption(self, self._stage == 'train')
        try:
            super().resume(filename, *args, **kwargs)
        finally:
            self._resumption = None
        resumption.restore_schedule()
        record = resumption.record
        self._begun_in_format = record.get('begun_in_format', record.get('format', FORMAT_VERSION))
        loop, loader = self.train_loop, self.train_dataloader
        if isinstance(loop, FocusEpochLoop | FocusIterLoop):
            loop.load_state_dict(record.get('loop', {}))
        for name, hook in self._stateful_hooks().items():
            if name in resumption.hook_states:
                getattr(hook, 'load_state_dict', vars(hook).update)(resumption.hook_states[name])
        # MMEngine restores the seed, but leaves the sampler with the one that it was built with.
        for sampler in (loader.sampler, getattr(loader.batch_sampler, 'sampler', None)):
            if sampler is not None and getattr(sampler, 'seed', None) == fresh_seed:
                sampler.seed = self.seed
