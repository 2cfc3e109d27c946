"""Print the tables of docs/grm-results.md from the runs of grm_trial.py.

A difference is paired by run and by image. Its 95% interval resamples both runs and patients.

    python benchmarks/grm_report.py runs/grm_trial
"""

import argparse
from pathlib import Path

import numpy as np

from focus_plugin.evaluation.bootstrap import interval, patient_weights
from focus_plugin.evaluation.grading import weighted_scores

Runs = dict[str, dict[str, np.ndarray]]  # by seed


def measures(run: dict[str, np.ndarray], split: str) -> dict[str, np.ndarray]:
    """Each measure in percent: first on the images as they are, then on each resample."""
    labels = run[f'{split}_label']
    weights = np.c_[np.ones(len(labels)), patient_weights(run[f'{split}_patient'])]
    whole, hidden = (
        weighted_scores(labels, run[f'{split}_{name}'], None, weights)
        for name in ('probabilities', 'hidden')
    )
    result = {
        'Accuracy': whole['accuracy'],
        'Balanced accuracy': whole['balanced_accuracy'],
        'AUC': whole['auc'],
        'Balanced accuracy, top region hidden': hidden['balanced_accuracy'],
        'AUC, top region hidden': hidden['auc'],
    }
    if np.isfinite(covered := run[f'{split}_covered']).all():
        result['Tumour covered'] = 100 * covered @ weights / weights.sum(0)
    return result


def print_table(rows: dict[str, dict[str, str]]) -> None:
    columns = list(next(iter(rows.values())))
    print('| | ' + ' | '.join(columns) + ' |\n' + '|---' * (len(columns) + 1) + '|')
    for name, row in rows.items():
        print(f'| {name} | ' + ' | '.join(row.values()) + ' |')
    print()


def score_rows(methods: dict[str, Runs], split: str) -> dict[str, dict[str, str]]:
    scores = {
        method: {seed: measures(run, split) for seed, run in runs.items()}
        for method, runs in methods.items()
    }
    rows = {}
    for method, runs in scores.items():
        rows[f'{method} ({len(runs)} runs)'] = {
            name: f'{np.mean([run[name][0] for run in runs.values()]):.1f}'
            for name in next(iter(runs.values()))
        }
    pairs = [(method, 'plain') for method in scores if method != 'plain'] + [('grm', 'cutout')]
    for first, second in pairs:
        seeds = sorted(scores.get(first, {}).keys() & scores.get(second, {}).keys())
        for name in scores[first][seeds[0]] if seeds else ():
            gaps = np.array([scores[first][s][name] - scores[second][s][name] for s in seeds])
            low, high = interval(gaps[:, 1:])
            row = rows.setdefault(f'{first} minus {second}', {})
            row[name] = f'{gaps[:, 0].mean():+.1f} [{low:.1f}, {high:.1f}]'
    return rows


def curve_row(runs: Runs) -> dict[str, str]:
    """Validation's balanced accuracy by epoch, and other means over the runs."""
    by_epoch: dict[str, list[float]] = {}
    for run in runs.values():
        labels, once = run['val_label'], np.ones((len(run['val_label']), 1))
        for epoch, probabilities in zip(run['epochs'], run['curve'], strict=True):
            score = weighted_scores(labels, probabilities, None, once)['balanced_accuracy']
            by_epoch.setdefault(str(epoch), []).append(score[0])
    return {
        **{epoch: f'{np.mean(scores):.1f}' for epoch, scores in by_epoch.items()},
        'Last loss': f'{np.mean([run["loss"][-20:].mean() for run in runs.values()]):.3f}',
        'Masked %': f'{100 * np.mean([run["masked"] for run in runs.values()]):.1f}',
        'Images': f'{np.mean([run["train_images"] for run in runs.values()]):.0f}',
        'CPU s': f'{np.mean([run["cpu_seconds"] for run in runs.values()]):.0f}',
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('trial', type=Path, help="grm_trial.py's --out")
    sets: dict[str, dict[str, Runs]] = {}
    for path in sorted(parser.parse_args().trial.glob('*/*/*/scores.npz')):
        name, method, seed = path.parts[-4:-1]
        sets.setdefault(name, {}).setdefault(method, {})[seed] = dict(np.load(path))
    for name, methods in sets.items():
        print(f'{name}: balanced accuracy on validation, by epoch\n')
        print_table({method: curve_row(runs) for method, runs in methods.items()})
        for split in ('val', 'test'):
            print(f'{name}: {split}\n')
            print_table(score_rows(methods, split))


if __name__ == '__main__':
    main()
