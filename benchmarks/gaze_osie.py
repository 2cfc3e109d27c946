"""Choose a gaze predictor on OSIE's recorded gaze, and score it once beside the baselines.

    python benchmarks/gaze_osie.py data/osie hf://timm/resnet50.tv_in1k work_dirs/gaze_osie

The candidates train side by side on the first 354 photographs. The one with the best CC on the
next 46 is scored on the last 100. Everything ends up in OUT/results.json.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import pandas as pd

from focus_plugin.evaluation.saliency_scoring import score_folders
from focus_plugin.gaze.trackers.importing import import_gaze
from focus_plugin.gaze.trackers.options import ImportOptions
from focus_plugin.images import find_images
from focus_plugin.parallel import usable_cores
from focus_plugin.reports.gaze_scores import format_scores, write_scores

CANDIDATES = {
    'unet_mse': ('gaze_paper_knee', 'mse'),
    'unet_kl_cc': ('gaze_paper_knee', 'kl_cc'),
    'resnet50_mse': ('gaze_resnet50_knee', 'mse'),
    'resnet50_kl_cc': ('gaze_resnet50_knee', 'kl_cc'),
}
# One degree, the field's custom: 12 px of 300.
SIGMA = 0.04


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('data', type=Path, help='holds images/ and fixations.csv')
    parser.add_argument('weights', help='ImageNet ResNet-50 weights: a file or an hf:// name')
    parser.add_argument('out', type=Path, help='a new folder')
    parser.add_argument('--counts', type=int, nargs=3, default=[354, 46, 100], metavar='N')
    parser.add_argument('--epochs', type=int, help="default: the configs'")
    parser.add_argument('--size', type=int, help="default: the configs'")
    parser.add_argument('--width', type=int, help="default: the configs'")
    parser.add_argument('--jobs', type=int, default=len(CANDIDATES), help='candidates at a time')
    return parser.parse_args()


def lay_out(args: argparse.Namespace) -> None:
    """Link the images into train/, val/ and test/, and import their fixations."""
    names = find_images(args.data / 'images')
    train, val, test = args.counts
    assert train + val + test <= len(names), f'there are only {len(names)} images'
    splits = dict(
        train=names[:train], val=names[train : train + val], test=names[train + val :][:test]
    )
    for split, members in splits.items():
        (args.out / 'images' / split).mkdir(parents=True)
        for name in members:
            link = args.out / 'images' / split / name
            link.symlink_to((args.data / 'images' / name).resolve())
    options = ImportOptions(sigma=SIGMA, skip_unknown_images=sum(args.counts) < len(names))
    import_gaze([args.data / 'fixations.csv'], args.out / 'images', args.out / 'recorded', options)


def try_candidate(name: str, args: argparse.Namespace) -> None:
    """Train, predict for val and test, and score val."""
    import torch

    from focus_plugin.apis.gaze_predict import predict_maps
    from focus_plugin.apis.train import load_config, train

    multiprocessing.set_start_method('fork', force=True)  # as the config asks, for its loaders
    config, loss = CANDIDATES[name]
    folder, images, recorded = args.out / name, args.out / 'images', args.out / 'recorded'
    options = {
        'model.loss': loss,
        'model.width': args.width,
        'model.backbone.init_cfg.checkpoint': args.weights if 'resnet' in name else None,
        'PackGazeInputs.size': args.size,
        'train_cfg.max_epochs': args.epochs,
        # None of these changes what is learnt.
        'default_hooks.checkpoint.interval': 10**6,
        'default_hooks.checkpoint.save_optimizer': False,
        'env_cfg.cudnn_benchmark': False,
        'val_dataloader.num_workers': 0,
        'train_cfg.val_interval': 10**6,
        'log_level': 'WARNING',
    }
    options = {key: value for key, value in options.items() if value is not None}
    began = time.perf_counter()
    epochs = train(load_config(config, images, recorded, folder, options)).max_epochs
    trained = time.perf_counter()
    for split in ('val', 'test'):
        predict_maps(folder / f'epoch_{epochs}.pth', images / split, folder / 'maps' / split)
    scores = score_folders([folder / 'maps'], recorded, images, only='val', baselines=False)
    result = dict(
        config=config,
        loss=loss,
        epochs=epochs,
        training_s=round(trained - began, 1),
        device=torch.cuda.get_device_name() if torch.cuda.is_available() else 'CPU',
        torch=torch.__version__,
        val=scores.means().iloc[0].to_dict(),
    )
    (folder / 'val.json').write_text(json.dumps(result))
    print(name, result, flush=True)


def try_all(args: argparse.Namespace) -> dict[str, dict]:
    """Run each candidate in a process of its own, and stop at the first that fails."""
    # Each has loader processes of its own, so threads would only compete with them.
    os.environ['OMP_NUM_THREADS'] = '1'
    context = multiprocessing.get_context('spawn')
    waiting, running = list(CANDIDATES), {}
    try:
        while waiting or running:
            while waiting and len(running) < args.jobs:
                name = waiting.pop(0)
                running[name] = context.Process(target=try_candidate, args=(name, args), name=name)
                running[name].start()
            time.sleep(0.2)
            for name, process in list(running.items()):
                if process.exitcode == 0:
                    del running[name]
                elif process.exitcode:
                    sys.exit(f'{name} failed with exit code {process.exitcode}.')
    finally:
        for process in running.values():
            process.kill()
    return {name: json.loads((args.out / name / 'val.json').read_text()) for name in CANDIDATES}


def main() -> None:
    args, began = parse_arguments(), time.perf_counter()
    args.out.mkdir(parents=True)
    lay_out(args)
    candidates = try_all(args)
    chosen = max(candidates, key=lambda name: candidates[name]['val']['CC'])
    maps = args.out / chosen / 'maps'
    scores = score_folders([maps], args.out / 'recorded', args.out / 'images', only='test')
    scores.table = scores.table.rename(index={str(maps): chosen})
    means = scores.means()
    better = means[['CC', 'NSS']].assign(KL=-means['KL'])
    results = dict(
        counts=dict(zip(('train', 'val', 'test'), args.counts, strict=True)),
        sigma=SIGMA,
        cores=usable_cores(),
        candidates=candidates,
        chosen=chosen,
        test=means.to_dict('index'),
        test_standard_errors=scores.standard_errors().to_dict('index'),
        beats_every_baseline=(better.loc[chosen] > better.drop(chosen).max()).to_dict(),
        wall_s=round(time.perf_counter() - began, 1),
    )
    (args.out / 'results.json').write_text(json.dumps(results, indent=1))
    validation = pd.DataFrame({name: result['val'] for name, result in candidates.items()}).T
    print(f'Validation\n{validation.round(3)}\n\nTest\n{format_scores(scores)}')
    write_scores(scores, args.out)


if __name__ == '__main__':
    main()
