"""How an arm of training.py waits for its turn and times its epochs."""

import json
import sys
import time
from itertools import pairwise
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

STARTED = time.perf_counter()


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def say(**facts: Any) -> None:
    print('@' + json.dumps(facts), flush=True)


def wait_for_turn() -> None:
    say(start_up_s=round(time.perf_counter() - STARTED))
    sys.stdin.readline()


def rates(epoch_ends: list[float], images: int) -> list[float]:
    return [images / (end - start) for start, end in pairwise(epoch_ends)]


def peak_gib() -> float:
    return round(torch.cuda.max_memory_reserved() / 2**30, 1)


@HOOKS.register_module()
class ClockHook(Hook):
    leaves_data_alone = True

    def __init__(self, wait_after: int = 0, skip: int = 1, four_workers_from: int = 0) -> None:
        self.wait_after, self.skip, self.four_workers_from = wait_after, skip, four_workers_from
        self.ends: list[float] = []
        self.peak = 0.0

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self.batch = data_batch
        if runner.iter == self.wait_after:
            torch.cuda.empty_cache()
            wait_for_turn()
        if runner.iter > self.wait_after + 2 and batch_idx % 8 == 1:
            self.peak = max(self.peak, peak_gib())  # logging resets torch's own peak

    def after_train_epoch(self, runner: Any) -> None:
        self.ends.append(now())
        if len(self.ends) == self.four_workers_from:
            runner.train_loop._close_stream()
            runner.train_dataloader.num_workers = 4

    def after_train(self, runner: Any) -> None:
        loader = runner.train_dataloader
        each = rates(self.ends, len(loader) * loader.batch_size)
        facts: dict[str, Any] = dict(images_per_s=each[self.skip - 1 :], peak_gib=self.peak)
        facts['last_loss'] = round(runner.message_hub.get_scalar('train/loss').current(), 3)
        if switch := self.four_workers_from:
            facts.update(images_per_s=each[: switch - 1], four_workers=each[switch:])
            batch = self.batch.to(runner.model.data_preprocessor.device)
            ends = []
            for _ in range(4):
                for _ in range(8):
                    torch.compiler.cudagraph_mark_step_begin()
                    runner.model.train_step(batch, runner.optim_wrapper)
                ends.append(now())
            facts['batch_on_device'] = rates(ends, 8 * loader.batch_size)
        say(**facts)
