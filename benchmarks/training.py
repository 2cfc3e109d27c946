"""Pre-training images a second: `python benchmarks/training.py DATA_ROOT --out FILE`.

All arms start up (and compile) together, then take the machine in turn. An arm's rate is the
median over whole epochs, after those that drain what its workers prepared while it waited.
"""

import argparse
import fnmatch
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from focus_plugin.gaze.maps import write_map
from focus_plugin.gaze.template import render_template
from focus_plugin.parallel import usable_cores

HERE = Path(__file__).parent
UPSTREAM = {
    'byol': 'byol/byol_resnet50_16xb256-coslr-200e_in1k.py',
    'mocov2': 'mocov2/mocov2_resnet50_8xb32-coslr-200e_in1k.py',
    'simclr': 'simclr/simclr_resnet50_16xb256-coslr-200e_in1k.py',
}
UPSTREAM_CONFIG = """
_base_ = ['mmpretrain::{base}']
train_dataloader = dict(
    drop_last=True,
    dataset=dict(
        _delete_=True, type='CustomDataset', data_prefix='train', pipeline=_base_.train_pipeline
    ),
)
"""


def arms(args: argparse.Namespace, scratch: Path) -> dict[str, list[str]]:
    """Ours come first, as they hold device memory while they wait."""
    workers = max(1, usable_cores() - 1)

    def train(config: object, batch: int, epochs: int, *options: str) -> list[str]:
        return [
            *(str(HERE.parent / 'tools' / 'train.py'), str(config)),
            *('--data-root', args.data_root, '--gaze-root', str(scratch / 'knee.png')),
            *('--work-dir', tempfile.mkdtemp(dir=scratch), '--cfg-options'),
            *(f'train_dataloader.batch_size={batch}', f'train_cfg.max_epochs={epochs}'),
            'default_hooks.checkpoint.save_last=False',
            'default_hooks.checkpoint.interval=-1',
            'default_hooks.knn=None',
            'custom_imports.imports=[focus_plugin,training_clock]',
            'default_hooks.clock.type=ClockHook',
            *options,
        ]

    ours, peers = {}, {}
    # A short benchmark stands for the 200-epoch run, which compiles on a GPU.
    compiled = (
        [] if args.cpu else ['FastTrainingHook.compile=True', 'default_hooks.clock.wait_after=3']
    )
    loader_rows = (
        []
        if args.cpu
        else ['default_hooks.clock.four_workers_from=4', 'FastTrainingHook.device_views=True']
    )
    for method, base in UPSTREAM.items():
        config = f'{method}_focus_knee'
        ours[f'{method} ours'] = train(
            config, args.batch, 3 if args.cpu else 7, *compiled, *loader_rows
        )
        upstream = scratch / f'{method}.py'
        upstream.write_text(UPSTREAM_CONFIG.format(base=base))
        peers[f'{method} upstream'] = train(upstream, args.batch, 2)
        tuned = f'train_dataloader.num_workers={workers}', 'env_cfg.cudnn_benchmark=True'
        peers[f'{method} upstream amp'] = [
            *train(upstream, args.batch, 4, *tuned, 'default_hooks.clock.skip=2'),
            '--amp',
        ]
        lightly = str(HERE / 'training_lightly.py'), method, args.data_root, args.batch, workers
        peers[f'{method} lightly'] = list(map(str, lightly))
    if args.cpu:  # Our use of the allocator is no setting of lightly's, but a user could copy it.
        peers['byol lightly, memory kept'] = [*peers['byol lightly'], 'keep']
    ours['byol ours, batch 64'] = train('byol_focus_knee', 64, 3, *compiled)
    peers['byol ours, not compiled'] = train('byol_focus_knee', args.batch, 3)
    peers['byol ours, batch 512 with_cp'] = train('byol_focus_knee', 512, 2, 'ResNet.with_cp=True')
    return {
        name: command
        for name, command in (ours | peers).items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in args.arms)
    }


def next_message(name: str, process: subprocess.Popen, log: Path) -> dict:
    assert process.stdout
    for line in process.stdout:
        if line.startswith('@'):
            return json.loads(line[1:])
    raise SystemExit(f'{name} failed:\n{log.read_text()[-3500:]}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data_root')
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--batch', type=int, default=256)
    parser.add_argument('--arms', nargs='+', default=['*'], help='patterns of names')
    parser.add_argument('--cpu', action='store_true', help='hide the GPU')
    args = parser.parse_args()
    env = {**os.environ, 'PYTHONPATH': os.pathsep.join([str(HERE), *sys.path])}
    env |= {'CUDA_VISIBLE_DEVICES': ''} if args.cpu else {}

    with tempfile.TemporaryDirectory() as folder:
        scratch, running, results = Path(folder), {}, {}
        write_map(scratch / 'knee.png', render_template('knee'))
        try:
            for name, command in arms(args, scratch).items():
                with (log := scratch / f'{name}.log').open('w') as errors:
                    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
                    process = subprocess.Popen(
                        [sys.executable, *command], env=env, text=True, **pipes
                    )
                running[name] = process, log
            ready = {name: next_message(name, *arm) for name, arm in running.items()}
            for name, (process, log) in running.items():
                print(file=process.stdin, flush=True)
                result = results[name] = ready[name] | next_message(name, process, log)
                process.communicate()
                shown = {
                    key: f'{statistics.median(v):.1f} ({min(v):.1f}-{max(v):.1f})'
                    if isinstance(v, list)
                    else v
                    for key, v in result.items()
                }
                print(name, shown, flush=True)
                args.out.write_text(json.dumps(results, indent=1))
        finally:
            for process, _ in running.values():
                process.kill()


if __name__ == '__main__':
    main()
