"""Guided beside unguided accuracy on synthetic images, with no download."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..apis.probe import CLASSIFIER_FILE, probe
from ..apis.train import load_config
from ..datasets.phantoms import NODULES, write_phantoms
from ..evaluation.activation_maps import POOLING, Explainer
from ..evaluation.results import Results
from ..evaluation.tables import markdown_table, score_cell
from ..files import write_text
from ..gaze.trackers.importing import import_gaze
from ..gaze.trackers.options import ImportOptions
from ..images import read_image
from ..outputs import claim_folder
from ..reports.demo import write_result_figure, write_views_figure
from ..reports.gaze_import import write_import_report
from ..reports.pictures import overlay
from ..reports.preview import Preview

NOTICE = """\
Synthetic chest slices with simulated gaze. They are constructed so that guidance can help: the
class is the shape of one small nodule, and the gaze rests on it. A frozen random network stands in
for a pre-trained one. The numbers say nothing about real patients."""
_COUNTS = {'train': 240, 'val': 120, 'test': 240}
_QUICK_COUNTS = {'train': 16, 'val': 8, 'test': 8}
_SIDE = 160
# The deeper layers of a random network lose a nodule's shape, with or without guidance.
_NETWORK: dict[str, Any] = dict(backbone='resnet18', layers=[2])
_ARMS: dict[str, tuple[str, dict[str, Any]]] = {
    'unguided': ('Unguided', {}),
    'control': ("Another image's gaze", dict(pool='gaze', control='shuffled')),
    'guided': ('Guided by gaze', dict(pool='gaze')),
}


def _write_export(path: Path, fixations: dict[str, np.ndarray]) -> None:
    """An eye-tracker export for the training images, with two simulated readers."""
    rows = [
        (Path(image).name, f'simulated{index % 2 + 1}', *fixation)
        for image, points in fixations.items()
        if image.startswith('train/')
        for index, fixation in enumerate(points.round(1).tolist())
    ]
    table = pd.DataFrame(rows, columns=['image', 'reader', 'x', 'y', 'duration_ms'])
    write_text(path, table.to_csv(index=False))


def _test_accuracy(folder: Path) -> dict[str, Any]:
    rows = Results.load(folder).summary()
    return next(row for row in rows if (row['split'], row['metric']) == ('test', 'accuracy'))


def _write_pictures(folder: Path, scores: dict[str, dict[str, Any]], seed: int) -> None:
    cfg = load_config('simclr_focus', folder / 'images', folder / 'maps')
    write_views_figure(folder / 'preview.png', Preview(cfg).rows(images=4, views=3, seed=seed))

    files = [min((folder / 'images' / 'test' / name).iterdir()) for name in NODULES]
    # Validation may have chosen the plain mean, and then there is no pooling map to show.
    pooled = Results.load(folder / 'guided').fits[0].details['pooling'] != 'mean'
    explainer = Explainer(folder / 'guided' / CLASSIFIER_FILE, method=POOLING if pooled else 'cam')
    examples = [
        (file.parent.name, image := read_image(file), overlay(image, explanation.heat))
        for file, explanation in zip(files, explainer.explain(files), strict=True)
    ]
    write_result_figure(folder / 'result.png', examples, scores, chance=100 / len(NODULES))


def _run(folder: Path, quick: bool, seed: int) -> dict[str, dict[str, Any]]:
    """Fill the folder, and return the test accuracy of each arm by its title."""
    images, maps, counts = folder / 'images', folder / 'maps', _QUICK_COUNTS if quick else _COUNTS
    write_text(folder / 'SYNTHETIC.txt', NOTICE + '\n')
    print(f'1/4 Making {sum(counts.values())} images in {len(NODULES)} classes', flush=True)
    _write_export(folder / 'export.csv', write_phantoms(images, counts, _SIDE, seed, 'chest'))

    print(f'2/4 Importing the gaze on the {counts["train"]} training images', flush=True)
    options = ImportOptions(sigma=0.03, map_size=_SIDE)
    import_gaze([folder / 'export.csv'], images, maps, options, write_import_report)

    print('3/4 Fitting linear classifiers, with and without pooling by the gaze', flush=True)
    scores, size = {}, _SIDE // 3 if quick else _SIDE
    for name, (title, arm) in _ARMS.items():
        arguments: dict[str, Any] = (
            _NETWORK | arm | dict(size=size, gaze_root=maps if arm else None)
        )
        probe('random', images, folder / name, fractions=[1.0], seeds=[seed], **arguments)
        scores[title] = _test_accuracy(folder / name)

    print('4/4 Making the pictures', flush=True)
    _write_pictures(folder, scores, seed)
    return scores


def run_demo(out: Path, quick: bool = False, seed: int = 0, overwrite: bool = False) -> None:
    with claim_folder(out, 'demo', overwrite=overwrite) as output, output.replacing() as draft:
        print(NOTICE, end='\n\n')
        scores = _run(draft, quick, seed)
    print(f'\nThe result, and where the guided classifier looks: {out / "result.png"}')
    print(f'Focus views for pre-training, beside unguided ones: {out / "preview.png"}')
    print(f'The report on the gaze: {out / "maps" / "report.html"}\n')
    print("Another image's gaze is a control: it marks the lungs, but not this image's nodule.\n")
    if quick:
        print('--quick uses too few images for these scores to mean anything.\n')
    rows = [('Chance', f'{100 / len(NODULES):.1f}')]
    rows += [(title, score_cell(score)) for title, score in scores.items()]
    columns = ['Synthetic test images, which have no gaze', 'Accuracy % [95% interval]']
    print(markdown_table(pd.DataFrame(rows, columns=columns)), end='')
