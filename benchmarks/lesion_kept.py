"""How much of the true lesion Focus views keep under each kind of guidance.

python benchmarks/lesion_kept.py LESION_MASKS recorded=MAPS predicted=MAPS

Each folder holds one PNG for each image, at the same relative path. Use images that no predictor
was fitted on. The lesion mask itself is rendered as the image, so a view shows what is left of it.
"""

import argparse
from pathlib import Path

import numpy as np

from focus_plugin import FocusViews
from focus_plugin.gaze.maps import map_path, read_map
from focus_plugin.gaze.template import render_template
from focus_plugin.images import find_images
from focus_plugin.ops.render import render_views

MASKS = {'default': {}, "paper's": dict(keep=0), 'none': None}


def fractions_kept(views: FocusViews, lesion: np.ndarray, gaze: np.ndarray) -> np.ndarray:
    """For each view, the fraction of the lesion and of the whole image that it shows."""
    layers = np.dstack([lesion, np.ones_like(lesion)]).astype(np.float32)
    planned = views.plan(views.make_sample(layers, gaze))
    magnified = [abs(np.linalg.det(np.reshape(p.frame, (2, 3))[:, :2])) for p in planned.plans]
    shown = np.mean(render_views(planned), axis=(1, 2)) / np.reshape(magnified, (-1, 1))
    return np.minimum(shown / layers.mean(axis=(0, 1)), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('lesions', type=Path)
    parser.add_argument('maps', nargs='+', metavar='NAME=DIR')
    parser.add_argument('--views', type=int, default=10, help='of each image')
    args = parser.parse_args()
    np.random.seed(0)

    names = find_images(args.lesions)
    lesions = [read_map(args.lesions / name) > 0.5 for name in names]
    guidance = {
        'none': [np.zeros((1, 1))] * len(names),
        'a centred blob': [render_template('centre')] * len(names),
    }
    for title, folder in (pair.split('=', 1) for pair in args.maps):
        guidance[title] = [read_map(map_path(Path(folder), name)) for name in names]

    print(f'{len(names)} images, {args.views} views of each. All figures are percentages.\n')
    print('| Guidance | Mask | Lesion kept (95% interval) | Views under half | Image shown |')
    print('|---|---|---|---|---|')
    for title, maps in guidance.items():
        for rule, mask in MASKS.items() if title != 'none' else [('none', None)]:
            views = FocusViews(args.views, mask=mask, brightness=0, contrast=0)
            kept = [fractions_kept(views, *pair) for pair in zip(lesions, maps, strict=True)]
            lesion, image = 100 * np.moveaxis(kept, 2, 0)
            error = 1.96 * lesion.mean(axis=1).std(ddof=1) / np.sqrt(len(names))
            print(
                f'| {title} | {rule} | {lesion.mean():.1f} ± {error:.1f} | '
                f'{100 * (lesion < 50).mean():.1f} | {image.mean():.0f} |'
            )


if __name__ == '__main__':
    main()
