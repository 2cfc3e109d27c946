"""`focus gaze predict` against the bare batched forward pass, in images a second.

    python benchmarks/gaze_predict.py data/knee

The bare pass runs the same network, at the same precision and batch size, on a batch that is
already on the device. `files to maps` reads the images too. `whole command` also loads the
checkpoint, plans the folder and writes the maps, but leaves out Python's imports.
The weights are random, which changes no cost.
"""

import argparse
import itertools
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import torch
from mmpretrain.registry import MODELS

from focus_plugin.apis.gaze_predict import CPU_BATCH, GPU_BATCH, Predictor, predict_maps
from focus_plugin.apis.train import load_config
from focus_plugin.evaluation.inference import device_of
from focus_plugin.images import find_images
from focus_plugin.models.precision import fastest_dtype
from focus_plugin.parallel import usable_cores

ON_GPU = torch.cuda.is_available()


def bare_forward(predictor: Predictor, count: int, batch_size: int) -> None:
    size = predictor.preprocessing.pipeline[-1]['size']
    shape = (batch_size, 3, *((size, size) if isinstance(size, int) else size))
    batch = torch.randn(shape, device=device_of(predictor.model)).to(
        memory_format=torch.channels_last
    )
    dtype = getattr(torch, fastest_dtype())
    with torch.inference_mode(), torch.autocast(batch.device.type, dtype, dtype != torch.float32):
        for start in range(0, count, batch_size):
            predictor.model(batch[: count - start])
    if ON_GPU:
        torch.cuda.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('images', type=Path, help='repeated if there are too few')
    parser.add_argument('--config', default='gaze_unet_knee')
    parser.add_argument('--count', type=int, default=8192 if ON_GPU else 128)
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    batch_size = GPU_BATCH if ON_GPU else CPU_BATCH

    with tempfile.TemporaryDirectory() as scratch:
        images, out, checkpoint = (Path(scratch, name) for name in ('images', 'maps', 'model.pth'))
        images.mkdir()
        files = []
        for index, name in zip(range(args.count), itertools.cycle(find_images(args.images))):
            link = images / f'{index}{Path(name).suffix}'
            link.symlink_to((args.images / name).resolve())
            files.append(link)
        config = load_config(args.config)
        weights = MODELS.build(config.model).state_dict()
        torch.save(dict(state_dict=weights, meta=dict(cfg=config.pretty_text)), checkpoint)
        predictor = Predictor(checkpoint)
        list(predictor.maps(files[: 2 * batch_size]))
        arms = {
            'bare forward': lambda: bare_forward(predictor, args.count, batch_size),
            'files to maps': lambda: sum(1 for _ in predictor.maps(files)),
            'whole command': lambda: predict_maps(checkpoint, images, out),
        }
        rates = {name: [] for name in arms}
        for _, (name, arm) in itertools.product(range(args.repeats), arms.items()):
            shutil.rmtree(out, ignore_errors=True)
            began = time.perf_counter()
            arm()
            rates[name].append(args.count / (time.perf_counter() - began))

    device = torch.cuda.get_device_name() if ON_GPU else f'CPU, {torch.get_num_threads()} threads'
    print(
        f'{args.config}, {args.count} images, batch {batch_size}, {fastest_dtype()}, {device}, '
        f'{usable_cores()} cores'
    )
    for name, values in rates.items():
        rate = statistics.median(values)
        fraction = rate / statistics.median(rates['bare forward'])
        print(f'{name:14} {rate:8.1f} ({min(values):.1f} to {max(values):.1f}) {fraction:5.0%}')


if __name__ == '__main__':
    main()
