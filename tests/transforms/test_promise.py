"""Every view keeps the asked fraction of gaze, by a plain count of what can be seen in it.

The image is each pixel's own coordinates, so a view tells where it came from.
"""

import cv2
import numpy as np
import pytest
from mmpretrain.registry import TRANSFORMS
from scipy.ndimage import map_coordinates

from focus_plugin import tally
from focus_plugin.errors import FocusError
from focus_plugin.ops.gaze_kept import GazeWeights
from focus_plugin.ops.placement import Window
from focus_plugin.ops.render import render_views
from focus_plugin.ops.render_batch import render_batch, stack_plans

SHAPES = [(64, 64), (37, 120), (300, 210)]
KINDS = ['tiny', 'huge', 'edge', 'corner', 'split', 'flat', 'predicted', 'binary']


def build(kind, **settings):
    return TRANSFORMS.build(dict(type=kind, **settings))


def make_map(kind, shape, rng):
    y, x = (np.mgrid[: shape[0], : shape[1]] + 0.5) / np.reshape(shape, (2, 1, 1))

    def blob(cx, cy, sigma):
        return np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / (2 * sigma**2))

    tiny = np.zeros(shape)
    tiny[rng.integers(shape[0]), rng.integers(shape[1])] = 1
    gaze = {
        'tiny': tiny,
        'huge': blob(0.5, 0.5, 0.3),
        'edge': blob(0, rng.random(), 0.05),
        'corner': blob(1, 1, 0.04),
        'split': blob(0.1, 0.12, 0.04) + blob(0.88, 0.9, 0.04),
        'flat': np.ones(shape),
        'predicted': blob(*rng.uniform(0.2, 0.8, 2), 0.08) + 0.03,
        'binary': 1.0 * (blob(0.4, 0.5, 0.3) > 0.5),
        'empty': np.zeros(shape),
    }[kind]
    return (gaze / (gaze.max() or 1)).astype(np.float32)


def coordinates(shape):
    y, x = np.mgrid[: shape[0], : shape[1]]
    return np.dstack([x, y, np.ones(shape)]).astype(np.float32)


def fitted_warp(view):
    """The affine map from source to view pixels, by least squares."""
    inner = cv2.erode((view[..., 2] > 0.9999).astype(np.uint8), np.ones((7, 7)), borderValue=0)
    y, x = np.nonzero(inner)
    return np.linalg.lstsq(view[y, x].astype(float), np.column_stack([x, y]), rcond=None)[0]


def fraction_seen(view, gaze, measure, box_of=None):
    x, y = (
        np.floor(coordinates(gaze.shape) @ fitted_warp(view) + 0.5).astype(int).transpose(2, 0, 1)
    )
    seen = (x >= 0) & (x < view.shape[1]) & (y >= 0) & (y < view.shape[0])
    seen[seen] = (view if box_of is None else box_of)[y[seen], x[seen], 2] > 0
    weights = gaze > 0.1 if measure == 'region' else gaze.astype(float)
    return weights[seen].sum() / weights.sum()


def cases(kind, repeats=12):
    rng = np.random.default_rng(0)
    np.random.seed(0)
    return [(shape, make_map(kind, shape, rng)) for shape in SHAPES for _ in range(repeats)]


@pytest.mark.parametrize('measure', ['region', 'mass'])
@pytest.mark.parametrize('kind', KINDS)
class TestKeeps:
    def test_crop(self, kind, measure):
        for index, (shape, gaze) in enumerate(cases(kind)):
            keep = (0.8, 0.95, 1.0, 0.4)[index % 4]
            crop = build('FocusCrop', scale=96, keep=keep, measure=measure)
            view = crop(dict(img=coordinates(shape), gaze_map=gaze))['img']
            assert fraction_seen(view, gaze, measure) >= keep - 1e-6

    def test_cutout(self, kind, measure):
        cutout = build('FocusCutout', size=(10, 60), measure=measure)
        for shape, gaze in cases(kind):
            shown = cutout(dict(img=np.ones(shape, np.uint8), gaze_map=gaze))['img'] > 0
            weights = gaze > 0.1 if measure == 'region' else gaze.astype(float)
            assert weights[shown].sum() >= (0.9 - 1e-6) * weights.sum()

    def test_fused_views(self, kind, measure):
        steady = dict(scale=320, mask=None, brightness=0, contrast=0, num_views=1, measure=measure)
        uncut = build('FocusViews', cutout=None, **steady)
        cut = build('FocusViews', cutout=dict(size=(40, 160)), **steady)
        for seed, (shape, gaze) in enumerate(cases(kind, 5)):
            views = []
            for transform in (uncut, cut):
                np.random.seed(seed)
                tally.drain()
                views += transform(dict(img=coordinates(shape), gaze_map=gaze))['img']
            cropped = fraction_seen(views[0], gaze, measure)
            both = fraction_seen(views[0], gaze, measure, box_of=views[1])
            assert cropped >= 0.8 - 1e-6 and both >= 0.9 * cropped - 1e-6
            assert 0.8 * 0.9 <= tally.drain()['FocusViews'][1] <= both + 1e-6


@pytest.mark.parametrize('ratio', [0.8, 0.3, 0.97, 0.05])
@pytest.mark.parametrize('kind', KINDS)
def test_mask_hides_the_asked_fraction_and_the_least_gaze(kind, ratio):
    mask = build('FocusMask', ratio=ratio, prob=1.0, keep=0)
    fused = build('FocusViews', scale=160, mask=dict(ratio=ratio, prob=1.0, keep=0))
    for shape, gaze in cases(kind, 2):
        hidden = mask(dict(img=np.ones(shape, np.uint8), gaze_map=gaze))['img'] == 0
        assert abs(hidden.mean() - ratio) <= 0.02
        assert gaze[hidden].max() <= gaze[~hidden].min() + 1 / 255
        for plan in fused.plan(dict(img=np.ones(shape, np.uint8), gaze_map=gaze)).plans:
            assert abs((plan.mask == 0).mean() - ratio) <= 0.02


def test_mask_ties_go_by_nearness():
    gaze = np.zeros((100, 100), np.float32)
    gaze[40, 60] = 1
    shown = build('FocusMask', prob=1.0)(dict(img=np.ones_like(gaze), gaze_map=gaze))['img'] > 0
    distance = np.hypot(*np.mgrid[-40:60, -60:40])
    radius = np.sqrt(0.2 * 100 * 100 / np.pi)
    assert shown[distance < radius - 3].all() and not shown[distance > radius + 3].any()


def test_soft_mask_dims_to_a_tenth():
    gaze = make_map('corner', (64, 64), np.random.default_rng(0))
    sample = dict(img=np.full((64, 64, 3), 200, np.uint8), gaze_map=gaze)
    image = build('FocusMask', soft=True, prob=1.0)(sample)['img']
    assert (
        (image[0, 0] == 20).all() and (image[-1, -1] == 200).all() and 20 < image[56, 56, 0] < 200
    )


def test_rotated_rectangles_are_counted_like_pixel_by_pixel():
    rng = np.random.default_rng(1)
    gaze = rng.random((40, 55), dtype=np.float32)
    weights = GazeWeights(gaze, 'mass')
    y, x = np.mgrid[:40, :55]
    for _ in range(200):
        place = (*rng.integers(-20, 40, 2).tolist(), *rng.integers(3, 60, 2).tolist())
        frame = Window(*place, rng.uniform(-3.2, 3.2), rng.random() < 0.5).frame()
        corners = [np.dstack([x + dx, y + dy, x * 0 + 1]) for dx in (0, 1) for dy in (0, 1)]
        unit = np.array(corners) @ np.reshape(frame, (2, 3)).T
        whole = ((unit >= 0) & (unit <= 1)).all(axis=(0, 3))
        assert weights.inside(frame) == pytest.approx(gaze[whole].sum() / gaze.sum(), abs=1e-6)
        any_corner = ((unit > 1e-6) & (unit < 1 - 1e-6)).all(axis=3).any(axis=0)
        least, most = weights.bounds(frame)
        assert (
            least <= weights.touching(frame) + 1e-6
            and most >= gaze[any_corner].sum() / gaze.sum() - 1e-6
        )
        assert weights.touching(frame) >= gaze[any_corner].sum() / gaze.sum() - 1e-6


@pytest.mark.parametrize('kind', ['tiny', 'corner', 'edge', 'predicted', 'empty'])
def test_views_stay_varied(kind):
    np.random.seed(0)
    gaze = make_map(kind, (96, 96), np.random.default_rng(3))
    fused = build('FocusViews', scale=96, cutout=None, mask=None, brightness=0, contrast=0)
    crop, cutout = build('FocusCrop', scale=96), build('FocusCutout', size=(14, 48))
    zooms, angles, mirrored, boxes = [], [], [], set()
    for _ in range(60):
        zooms.append(fitted_warp(crop(dict(img=coordinates((96, 96)), gaze_map=gaze))['img'])[0, 0])
        warp = fitted_warp(fused(dict(img=coordinates((96, 96)), gaze_map=gaze))['img'][0])[:2]
        angles.append(np.degrees(np.arctan2(warp[0, 1], warp[1, 1])))
        mirrored.append(np.linalg.det(warp) < 0)
        cut = cutout(dict(img=np.ones((96, 96), np.uint8), gaze_map=gaze))['img'] == 0
        boxes.add(cv2.boundingRect(cut.astype(np.uint8)))
    assert min(zooms) < 1.15 and 1.85 < max(zooms) < 2.05 and np.std(zooms) > 0.2
    assert np.std(angles) > 3 and max(np.abs(angles)) < 30.1 and 0.3 < np.mean(mirrored) < 0.7
    assert len(boxes) > 55 and all(14 <= side <= 48 for box in boxes for side in box[2:])


def test_fallbacks_and_empty_maps_are_counted():
    tally.drain()
    image, flat, empty = np.ones((64, 64), np.uint8), np.ones((64, 64)), np.zeros((64, 64))
    for gaze in (flat, empty):
        build('FocusCrop', min_zoom=1.9)(dict(img=image, gaze_map=gaze))
        build('FocusCutout', size=(60, 64))(dict(img=image, gaze_map=gaze))
    assert build('FocusMask', prob=1.0)(dict(img=image, gaze_map=empty))['img'].all()
    counts = {
        transform: (views, fell, none)
        for transform, (views, _, fell, none) in tally.drain().items()
    }
    assert counts == {'FocusCrop': (2, 1, 1), 'FocusCutout': (2, 1, 1), 'FocusMask': (1, 0, 1)}


@pytest.mark.parametrize('dtype', [np.uint8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize('shape', [(50, 70), (50, 70, 1), (70, 50, 3), (1, 9, 3), (2, 1, 1)])
def test_any_shape_and_type_comes_back_alike_and_the_input_is_untouched(shape, dtype):
    image = np.full(shape, 100, dtype)
    gaze = make_map('huge', (20, 20), np.random.default_rng(0))
    transforms = {
        'FocusCrop': dict(scale=(24, 16), min_zoom=0.6),
        'FocusCutout': dict(fill=7),
        'FocusMask': dict(prob=1.0),
        'FocusViews': dict(scale=(24, 16), mask=dict(prob=1.0)),
    }
    for kind, settings in transforms.items():
        out = build(kind, **settings)(dict(img=image, gaze_map=gaze))['img']
        for view in out if isinstance(out, list) else [out]:
            size = (16, 24) if 'scale' in settings else shape[:2]
            assert view.dtype == dtype and view.shape == size + shape[2:]
        assert (image == 100).all()


def test_unguided_zoom_below_one_pads():
    settings = dict(guided=False, crop=dict(min_zoom=0.6, max_zoom=0.6), degrees=0, cutout=None)
    for view in build('FocusViews', scale=100, **settings)(
        dict(img=np.full((60, 60), 90, np.uint8))
    )['img']:
        assert (view > 0).mean() == pytest.approx(0.36, abs=0.01)


@pytest.mark.parametrize(
    ('kind', 'settings', 'named'),
    [
        ('FocusCrop', dict(keep=80), 'keep'),
        ('FocusCrop', dict(max_zoom=0.5), 'max_zoom'),
        ('FocusCutout', dict(size=(50, 10)), 'size'),
        ('FocusMask', dict(ratio=-1), 'ratio'),
        ('FocusViews', dict(crop=dict(zoom=2)), 'max_zoom'),
        ('FocusViews', dict(zoom=2), 'num_views, scale, crop'),
        ('FocusViews', dict(measure='iou'), 'region'),
    ],
)
def test_bad_settings_are_named(kind, settings, named):
    with pytest.raises(FocusError, match=named):
        build(kind, **settings)


@pytest.mark.parametrize('channels', [1, 3])
@pytest.mark.parametrize(
    ('dtype', 'black', 'white'),
    [
        (np.uint8, 0, 255),
        (np.uint16, 0, 65535),
        (np.uint16, 0, 4095),
        (np.int16, -1024, 3071),
        (np.float32, 0, 1),
        (np.float32, 0, 255),
        (np.float32, -2, 2),
        (np.float64, 0, 4095),
    ],
)
def test_both_renderers_agree_on_every_dtype_and_mixed_sizes(dtype, black, white, channels):
    rng = np.random.default_rng(0)
    np.random.seed(0)
    for more in ({}, dict(keep_ratio=True, saturation=0.8, hue=0.3)):
        transform = build('FocusViews', scale=(64, 48), num_views=3, **more)
        planned = []
        for shape in [*SHAPES, (20, 31)]:
            image = cv2.blur(rng.uniform(black, white, (*shape, channels)), (3, 3)).astype(dtype)
            gaze = make_map('predicted', shape, rng)
            planned.append(transform.plan(dict(img=image.reshape(*shape, -1), gaze_map=gaze)))
        batched = np.stack(render_batch(stack_plans(planned)), axis=1).transpose(0, 1, 3, 4, 2)
        single = np.array([render_views(views) for views in planned])
        difference = np.abs(batched - single) * 255 / (white - black)
        assert difference.mean() < 0.3 and difference.max() < 6


@pytest.mark.parametrize('measure', ['region', 'mass'])
@pytest.mark.parametrize('kind', KINDS)
def test_the_mask_hides_less_only_where_it_must_and_counts_that(kind, measure):
    for shape, gaze in cases(kind, 1):
        weights = 1.0 * (gaze > 0.1) if measure == 'region' else gaze.astype(float)
        shown = {}
        for keep in (0, 0.6, 1):
            tally.drain()
            mask = build('FocusMask', prob=1.0, keep=keep, measure=measure)
            shown[keep] = mask(dict(img=np.ones(shape, np.uint8), gaze_map=gaze))['img'] > 0
            _, logged, fell_back, _ = tally.drain()['FocusMask']
            kept = weights[shown[keep]].sum() / weights.sum()
            assert kept >= keep - 1e-6 and logged == pytest.approx(kept, abs=1e-5)
            assert fell_back == (not np.array_equal(shown[keep], shown[0]))
            if fell_back:  # hiding the next lowest value too would keep too little
                higher = gaze > gaze[shown[keep] & ~shown[0]].min()
                assert weights[higher].sum() / weights.sum() < keep + 1e-6


@pytest.mark.parametrize('sigma', [0.05, 0.15, 0.3])
def test_a_default_view_keeps_072_of_any_map_and_the_papers_mask_does_not(sigma):
    y, x = np.mgrid[-0.5:0.5:112j, -0.5:0.5:112j]
    gaze = np.exp(-(x**2 + y**2) / (2 * sigma**2)).astype(np.float32)
    region = (gaze > 0.1).astype(np.float32)
    least = []
    for mask in ({}, dict(keep=0)):
        np.random.seed(0)
        steady = dict(scale=112, brightness=0, contrast=0, num_views=40)
        planned = build('FocusViews', mask=mask, **steady).plan(dict(img=region, gaze_map=gaze))
        zooms = [abs(np.linalg.det(np.reshape(p.frame, (2, 3))[:, :2])) for p in planned.plans]
        least.append((np.sum(render_views(planned), axis=(1, 2)) / zooms).min() / region.sum())
    assert least[0] >= 0.72 - 0.005 and (least[1] < 0.7) == (region.mean() > 0.3)


@pytest.mark.parametrize(
    ('scale', 'sides'), [(224, (32, 112)), (64, (9, 32)), ((200, 96), (14, 48))]
)
def test_the_default_cutout_follows_the_scale(scale, sides):
    np.random.seed(0)
    tally.drain()
    gaze = make_map('predicted', (100, 100), np.random.default_rng(0))
    plans = (
        build('FocusViews', scale=scale, num_views=400).plan(dict(img=gaze, gaze_map=gaze)).plans
    )
    boxes = np.array([plan.box for plan in plans])
    lengths = boxes[:, 2:] - boxes[:, :2]
    assert tally.drain()['FocusViews'][2] < 0.02 * 400
    assert (
        abs(np.percentile(lengths, 1) - sides[0]) < 3 and sides[1] - 2 <= lengths.max() <= sides[1]
    )


@pytest.mark.parametrize('kind', ['corner', 'split', 'flat', 'predicted'])
def test_keep_ratio_scales_both_axes_alike_and_still_keeps_the_gaze(kind):
    steady = dict(cutout=None, mask=None, brightness=0, contrast=0)
    fused = build('FocusViews', scale=(160, 120), keep_ratio=True, **steady)
    crop = build('FocusCrop', scale=(160, 120), keep_ratio=True)
    for shape, gaze in cases(kind, 3):
        image = coordinates(shape)
        for view in [*fused.apply(image, gaze), crop.apply(image, gaze)]:
            longer, shorter = np.linalg.svd(fitted_warp(view)[:2], compute_uv=False)
            assert longer / shorter < 1.03 and fraction_seen(view, gaze, 'region') >= 0.8 - 1e-6


def test_colour_jitter_changes_hue_and_saturation_within_their_limits_and_spares_grey():
    np.random.seed(0)
    still = dict(guided=False, crop=None, cutout=None, degrees=0, brightness=0, contrast=0)
    jitter = build('FocusViews', scale=4, num_views=200, saturation=0.4, hue=0.1, **still)
    colours = np.array(jitter.apply(np.full((4, 4, 3), (0.4, 0.6, 0.4), np.float32)))[:, 1]
    hue, saturation, _ = cv2.cvtColor(colours, cv2.COLOR_RGB2HSV)[:, 1].T
    assert 30 < np.abs(hue - 120).max() < 37.5 and hue.min() < 120 < hue.max()
    assert 0.19 < saturation.min() < 0.25 and 0.42 < saturation.max() < 0.52
    for grey in (np.full((4, 4), 90, np.uint8), np.full((4, 4, 3), 9000, np.uint16)):
        assert (np.array(jitter.apply(grey)) == grey).all()


def test_grey_stored_as_three_channels_gives_the_same_views():
    gaze = make_map('predicted', (224, 224), np.random.default_rng(0))
    transform = build('FocusViews', num_views=10, saturation=0.4)
    grey, both = np.random.randint(0, 256, (224, 224, 1), np.uint8), []
    for image in (grey, grey.repeat(3, 2)):
        np.random.seed(0)
        both.append(np.array(transform(dict(img=image, gaze_map=gaze))['img']))
    assert np.array_equal(both[0].repeat(3, 3), both[1])


@pytest.mark.parametrize('soft', [False, True])
@pytest.mark.parametrize('kind', ['tiny', 'corner', 'split', 'predicted'])
def test_a_masked_view_is_the_warp_of_the_whole_masked_image(kind, soft):
    rng = np.random.default_rng(0)
    mask = dict(prob=1.0, ratio=0.9, soft=soft)
    transform = build(
        'FocusViews', scale=(96, 80), cutout=None, mask=mask, brightness=0, contrast=0
    )
    for shape, gaze in cases(kind, 4):
        image = rng.integers(150, 256, (*shape, 3), np.uint8)
        source, _, plans, size = planned = transform.plan(dict(img=image, gaze_map=gaze))
        for view, plan in zip(render_views(planned), plans, strict=True):
            to_unit = np.reshape([*plan.frame, 0, 0, 1], (3, 3))
            y, x = (np.mgrid[:80, :96] + 0.5) / np.reshape(size, (2, 1, 1))
            x, y, _ = (np.dstack([x, y, x * 0 + 1]) @ np.linalg.inv(to_unit).T).transpose(2, 0, 1)
            places = y * source.shape[0] - 0.5, x * source.shape[1] - 0.5
            whole = source[..., 1] * (plan.mask / 255)
            expected = map_coordinates(whole, places, order=1, mode='grid-constant')
            assert np.abs(view[..., 1] - expected).max() < 9  # OpenCV 4 samples at 1/32 pixel
