"""Short fine-tuning runs to put beside the probes of docs/results.md, and paired differences.

    python benchmarks/gaze_pooling.py finetune finetune --data-root data/brain/images --out plain
    python benchmarks/gaze_pooling.py compare probes/guided probes/plain plain

`finetune` uses the label subsets of a probe with seed 0, and every fold if the data has folds. It
scores the last weights, so nothing is chosen on any split.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch

from focus_plugin.apis.train import load_config, set_data_options, train
from focus_plugin.datasets.fractions import label_subset, percent, write_subset
from focus_plugin.engine.options import parse_options
from focus_plugin.evaluation.data import LabelledData
from focus_plugin.evaluation.inference import device_of, load_batches, run_network
from focus_plugin.evaluation.results import Fit, Results
from focus_plugin.evaluation.tables import markdown_table, score_cell
from focus_plugin.models.preprocessing import Preprocessing


def fine_tune(args: argparse.Namespace, data: LabelledData, fraction: float, epochs: int) -> Fit:
    options = {
        'RandomResizedCrop.scale': args.size,
        'Resize.scale': (args.size, args.size),
        'train_cfg.max_epochs': epochs,
        'train_dataloader.num_workers': 0,
        'train_dataloader.persistent_workers': False,
        'default_hooks.checkpoint': None,
        'log_level': 'ERROR',
        **parse_options(args.cfg_options),
    }
    images = data.splits['train']
    subset = label_subset(images.labels, fraction, 0)
    with tempfile.TemporaryDirectory() as folder:
        cfg = load_config(args.config, data.root, args.gaze_root, folder, options, args.backbone)
        set_data_options(cfg, fold=data.fold, patient_pattern=args.patient_pattern)
        write_subset(Path(folder, 'subset.json'), images.paths, subset)
        cfg.train_dataloader.dataset.subset = f'{folder}/subset.json'
        cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
        runner = train(cfg)
    model = runner.model.eval()
    preprocessing, device = Preprocessing.of_model(model, runner.cfg, folder), device_of(model)
    batches = load_batches(data.files('test'), preprocessing, device, 'Test')
    logits = torch.cat([output for _, output in run_network(model, batches, device)])
    details = dict(epochs=epochs, maps=int(getattr(model.neck, 'maps_used', 0)))
    return Fit(fraction, 0, details, dict(test=logits.float().softmax(dim=1).cpu().numpy()))


def run_fine_tuning(args: argparse.Namespace) -> None:
    parts = []
    for data in LabelledData.folds_of(args.data_root, patient_pattern=args.patient_pattern):
        fits = []
        for fraction, epochs in zip(args.fractions, args.epochs, strict=True):
            began = time.process_time()
            fits.append(fine_tune(args, data, fraction, epochs))
            seconds = time.process_time() - began
            print(f'Fold {data.fold}, {percent(fraction)}: {seconds:.0f} CPU seconds', flush=True)
        parts.append(Results(data.classes, None, dict(test=data.scored('test')), fits))
    Results.pool(parts).save(args.out)


def compare(args: argparse.Namespace) -> None:
    """Each folder's test score, then the first folder's minus each of the others'."""
    scores = {
        folder: {
            percent(fraction): estimate
            for (split, fraction, metric), estimate in Results.load(folder).estimates().items()
            if (split, metric) == ('test', args.metric)
        }
        for folder in args.folders
    }
    first, *others = args.folders
    rows = {(folder, False): estimates for folder, estimates in scores.items()}
    for other in others:
        shared = [labels for labels in scores[first] if labels in scores[other]]
        rows[f'minus {other}', True] = {k: scores[first][k] - scores[other][k] for k in shared}
    table = [
        {'Labels': name}
        | {k: score_cell(dict(e.summary(), metric=args.metric), signed) for k, e in row.items()}
        for (name, signed), row in rows.items()
    ]
    print(markdown_table(pd.DataFrame(table)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    commands = parser.add_subparsers(required=True)
    tuning = commands.add_parser('finetune')
    tuning.add_argument('config')
    tuning.add_argument('--data-root', required=True)
    tuning.add_argument('--out', required=True)
    for name in ('--gaze-root', '--backbone', '--patient-pattern'):
        tuning.add_argument(name)
    tuning.add_argument('--size', type=int, default=224)
    tuning.add_argument('--fractions', type=float, nargs='+', default=[1.0])
    tuning.add_argument('--epochs', type=int, nargs='+', default=[8], help='one for each fraction')
    tuning.add_argument('--cfg-options', nargs='+', default=[])
    tuning.set_defaults(run=run_fine_tuning)
    comparing = commands.add_parser('compare')
    comparing.add_argument('folders', nargs='+')
    comparing.add_argument('--metric', default='accuracy')
    comparing.set_defaults(run=compare)
    args = parser.parse_args()
    args.run(args)


if __name__ == '__main__':
    main()
