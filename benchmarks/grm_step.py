"""What Guided Random Mask adds to a ResNet-50 training step, beside the authors' way.

The authors' way is pytorch-grad-cam with a full backward pass, then OpenCV on each image.
Every arm runs the recipe's `train_step`, not compiled, on one batch of real chest X-rays that
is already on the device, and reads the loss back.

    python benchmarks/grm_step.py --data-root data/pneumonia
"""

import argparse
import json
import platform
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from pytorch_grad_cam import GradCAM
from torch import nn
from tqdm import trange

from focus_plugin.apis.train import build_runner, load_config
from focus_plugin.engine.hooks.guided_random_mask import GuidedRandomMaskHook
from focus_plugin.files import write_text
from focus_plugin.heap import keep_freed_memory

RECIPE = Path(__file__).parents[1] / 'configs/grm/resnet50_pneumonia.py'
# 'shipped' is what the recipes pick for this hardware; 'fp32' is what the authors run.
PRECISIONS = {'shipped': {}, 'fp32': dict(dtype='float32', channels_last=False)}
METHODS = ('plain', 'grm', 'authors')


def mask_as_the_authors_do(
    model: nn.Module, rng: np.random.Generator, module: nn.Module, args: tuple, data: dict
) -> dict:
    inputs = data['inputs']
    last_stage = model.backbone.layer4
    # The library turns tensors into NumPy arrays, which have no bfloat16.
    with (
        last_stage.register_forward_hook(lambda _, __, features: features.float()),
        model.head.register_forward_hook(lambda _, __, scores: scores.float()),
    ):
        # Built for each batch, or its hooks would slow the training pass too.
        mapper = GradCAM(model, [last_stage])
        maps = mapper(inputs, None)
        mapper.activations_and_grads.release()
    model.zero_grad()
    model.train()
    keep = np.ones(maps.shape, np.uint8)
    for heat, kept in zip(maps, keep, strict=True):
        region = (heat > np.percentile(heat, 90)).astype(np.uint8)
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(region)[2][1:]:
            across, down = rng.integers(1, [width + 1, height + 1])
            left, top = rng.integers([x, y], [x + width, y + height]) - [across // 2, down // 2]
            kept[max(top, 0) : top + down, max(left, 0) : left + across] = 0
    return {**data, 'inputs': inputs * torch.from_numpy(keep).to(inputs.device)[:, None]}


class Trainer:
    """The recipe's model and optimizer at one precision."""

    def __init__(self, args: argparse.Namespace, work_dir: str, precision: str) -> None:
        options = {
            'model.backbone.init_cfg.checkpoint': args.weights,
            'train_dataloader.batch_size': args.batch_size,
            'train_dataloader.num_workers': 0,
            'LoadMedicalImage.channels': 3,
            'Resize.scale': (args.size, args.size),
            # The recipe's step size on a single batch would soon flatten the maps.
            'optim_wrapper.optimizer.lr': 1e-3,
            'log_level': 'ERROR',
            **{f'optim_wrapper.{key}': value for key, value in PRECISIONS[precision].items()},
        }
        cfg = load_config(RECIPE, work_dir=work_dir, cfg_options=options)
        cfg.train_dataloader.dataset = dict(
            type='MedicalImageDataset',
            data_root=args.data_root,
            pipeline=cfg.train_dataloader.dataset.pipeline,
        )
        self.runner = runner = build_runner(cfg)
        self.model = runner.model
        self.model.init_weights()
        self.wrapper = runner.build_optim_wrapper(cfg.optim_wrapper)
        self.wrapper.initialize_count_status(self.model, 0, 10**9)
        self.batch = next(iter(runner.train_dataloader))
        self.batch['inputs'] = self.model.data_preprocessor.cast_data(self.batch['inputs'])
        (self.hook,) = (hook for hook in runner.hooks if isinstance(hook, GuidedRandomMaskHook))
        self.hook.before_train(runner)
        self.model.train()

    @contextmanager
    def grm(self) -> Iterator[None]:
        self.hook.before_train_iter(self.runner, 0)
        yield
        self.hook.after_train_iter(self.runner, 0)

    def authors(self) -> AbstractContextManager:
        mask = partial(mask_as_the_authors_do, self.model, np.random.default_rng(0))
        return self.model.data_preprocessor.register_forward_hook(mask)

    def masking(self, method: str) -> AbstractContextManager:
        return nullcontext() if method == 'plain' else getattr(self, method)()

    def masked_fraction(self, method: str) -> float:
        with self.masking(method):
            inputs = self.model.data_preprocessor(self.batch, True)['inputs']
        return (inputs == 0).all(1).float().mean().item()

    def milliseconds(self, method: str, steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            with self.masking(method):
                loss = self.model.train_step(self.batch, self.wrapper)['loss'].item()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        assert np.isfinite(loss), f'{method} diverged'
        return (time.perf_counter() - start) / steps * 1000


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('--data-root', default='data/pneumonia')
    parser.add_argument('--weights', default='hf://timm/resnet50.tv_in1k')
    parser.add_argument('--batch-size', type=int, default=128 if gpu else 8)
    parser.add_argument('--size', type=int, default=224)
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--steps', type=int, default=3 if gpu else 1, help='in each round')
    parser.add_argument('--out', help='a JSON file')
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work_dir:
        trainers = {precision: Trainer(args, work_dir, precision) for precision in PRECISIONS}
        if not gpu:
            keep_freed_memory()  # as the recipe's FastTrainingHook does; here for every arm
        times = {(precision, method): [] for precision in PRECISIONS for method in METHODS}
        for precision, method in times:  # Warms up, and lets cuDNN choose its kernels.
            if gpu or method == 'grm':
                trainers[precision].milliseconds(method, args.steps)
        for _ in trange(args.rounds, desc='Rounds', disable=None):
            for (precision, method), taken in times.items():
                taken.append(trainers[precision].milliseconds(method, args.steps))
        fractions = {method: trainers['fp32'].masked_fraction(method) for method in METHODS}

    def ratio(slow: tuple[str, str], fast: tuple[str, str]) -> list[float]:
        rounds = [a / b for a, b in zip(times[slow], times[fast], strict=True)]
        return spread(rounds)

    def spread(values: list[float]) -> list[float]:
        return [round(pick(values), 3) for pick in (statistics.median, min, max)]

    result = {
        'device': torch.cuda.get_device_name() if gpu else f'{platform.machine()} CPU',
        'threads': torch.get_num_threads(),
        'torch': str(torch.__version__),
        'batch_size': args.batch_size,
        'size': args.size,
        'shipped': f'{trainers["shipped"].wrapper.cast_dtype}, channels-last',
        'masked fraction': fractions,
        'columns': ['median', 'least', 'most'],
        **{f'ms: {method}, {kind}': spread(taken) for (kind, method), taken in times.items()},
        **{f'grm / plain, {kind}': ratio((kind, 'grm'), (kind, 'plain')) for kind in PRECISIONS},
        'authors in fp32 / grm as shipped': ratio(('fp32', 'authors'), ('shipped', 'grm')),
        **{
            f'authors / grm, {kind}': ratio((kind, 'authors'), (kind, 'grm')) for kind in PRECISIONS
        },
    }
    for name, value in result.items():
        print(f'{name:34} {value}')
    if args.out:
        write_text(args.out, json.dumps(result, indent=1))


if __name__ == '__main__':
    main()
