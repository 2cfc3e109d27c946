import inspect
import pickle
import subprocess
import sys

import cv2
import mmcv.transforms
import numpy as np
import pytest
import torch
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope
from mmpretrain.registry import TRANSFORMS

from focus_plugin.errors import FocusError
from focus_plugin.gaze.maps import write_map
from focus_plugin.images import write_png
from focus_plugin.transforms import register_geometric, register_photometric, upstream
from focus_plugin.transforms.alignment import aligned_gaze


def vision(name, **settings):
    return [
        dict(type='NumpyToPIL'),
        dict(type=f'torchvision/{name}', **settings),
        dict(type='PILToNumpy'),
    ]


FLIP = dict(type='RandomFlip', prob=0.7, direction=['horizontal', 'vertical', 'diagonal'])
GEOMETRIC = [
    [FLIP],
    [dict(type='Resize', scale=(50, 120), backend='pillow', interpolation='bicubic')],
    [dict(type='Resize', scale=(60, 60), keep_ratio=True)],
    [dict(type='RandomResize', scale=(100, 70), ratio_range=(0.7, 1.4))],
    [dict(type='RandomChoiceResize', scales=[(60, 90), (120, 70)])],
    [dict(type='ResizeEdge', scale=50)],
    [dict(type='Pad', size=(130, 110), pad_val=90)],
    [dict(type='CenterCrop', crop_size=64)],
    [dict(type='CenterCrop', crop_size=120, auto_pad=True, pad_cfg=dict(type='Pad', pad_val=90))],
    [dict(type='RandomCrop', crop_size=80, padding=8, pad_val=(90, 90, 90))],
    [dict(type='RandomResizedCrop', scale=64, crop_ratio_range=(0.6, 1), backend='pillow')],
    [dict(type='EfficientNetRandomCrop', scale=64, min_covered=0.6)],
    [dict(type='EfficientNetCenterCrop', crop_size=64, crop_padding=8)],
    [
        dict(
            type='RandomResizedCropAndInterpolationWithTwoPic',
            size=64,
            scale=(0.6, 1),
            interpolation='random',
        )
    ],
    [dict(type='RandomTranslatePad', size=130, aug_translate=True)],
    [dict(type='Rotate', magnitude_range=(0, 40), magnitude_std='inf', prob=0.8, pad_val=90)],
    [dict(type='Shear', magnitude=0.2, prob=0.8, pad_val=90)],
    [dict(type='Translate', magnitude=0.15, prob=0.8, direction='vertical', pad_val=90)],
    [dict(type='RandomApply', transforms=[FLIP], prob=0.8)],
    [dict(type='RandomChoice', transforms=[[FLIP], [dict(type='CenterCrop', crop_size=70)]])],
    [
        dict(
            type='RandAugment',
            policies=[dict(type='Rotate', magnitude_range=(0, 30))],
            num_policies=2,
            magnitude_level=9,
        )
    ],
    [
        dict(
            type='AutoAugment',
            policies=[
                [dict(type='Shear', magnitude=0.2, pad_val=90)],
                [dict(type='Rotate', angle=20.0)],
            ],
        )
    ],
    [
        dict(type='NumpyToPIL'),
        dict(type='MAERandomResizedCrop', size=64, scale=(0.6, 1)),
        dict(type='PILToNumpy'),
    ],
    vision('RandomResizedCrop', size=64, scale=(0.6, 1)),
    vision('RandomAffine', degrees=25, translate=(0.1, 0.1), fill=90),
    vision('RandomPerspective', p=0.8),
    vision('RandomHorizontalFlip'),
]


@pytest.fixture(autouse=True)
def scope():
    init_default_scope('mmpretrain')


@pytest.fixture
def lesion(tmp_path):
    """Loading steps, for an image whose only bright spot is where its half-size map is."""
    y, x = np.mgrid[:80, :100]
    spot = np.exp(-((x - 38) ** 2 + (y - 33) ** 2) / 18)
    write_png(tmp_path / 'image.png', (spot * 255).astype(np.uint8))
    write_map(tmp_path / 'map.png', cv2.resize(spot, (50, 40), interpolation=cv2.INTER_AREA))
    steps = [
        dict(type='LoadMedicalImage'),
        dict(type='LoadGazeMap', gaze_root=tmp_path / 'map.png'),
    ]
    return lambda *more: Compose([*steps, *more])(dict(img_path=str(tmp_path / 'image.png')))


def seed(number):
    np.random.seed(number)
    torch.manual_seed(number)


@pytest.mark.parametrize('steps', GEOMETRIC, ids=lambda steps: steps[len(steps) // 2]['type'])
def test_gaze_follows_and_the_image_is_as_upstream_makes_it(steps, lesion, tmp_path):
    for number in range(6):
        seed(number)
        out = lesion(*steps)
        next_draw = np.random.rand()
        spot, gaze = out['img'][..., 0] > 140, aligned_gaze(out, 'test') > 0.5
        assert spot.any() and gaze.shape == spot.shape and out['gaze_map'].mean() < 0.05
        assert np.abs(np.argwhere(spot).mean(0) - np.argwhere(gaze).mean(0)).max() < 1
        seed(number)
        loader = dict(type='LoadImageFromFile')
        plain = Compose([loader, *steps])(dict(img_path=str(tmp_path / 'image.png')))
        assert np.array_equal(plain['img'], out['img']) and np.random.rand() == next_draw


def test_every_built_in_transform_is_classified():
    containers = 'AutoAugment RandAugment MultiView ApplyToList Compose KeyMapper RandomApply '
    containers += 'RandomChoice TransformBroadcaster RandomResize RandomChoiceResize '
    no_pixels = 'LoadImageFromFile LoadAnnotations SimMIMMaskGenerator BEiTMaskGenerator '
    no_pixels += 'CleanCaption OFAAddObjects Collect PackInputs PackMultiTaskInputs '
    refused = 'Albumentations Transpose ToTensor ImageToTensor MultiScaleFlipAug TestTimeAug'
    TRANSFORMS.import_from_location()
    built_in = [*TRANSFORMS.module_dict.values(), *TRANSFORMS.parent.module_dict.values()]
    unlisted = {
        kind.__name__
        for kind in built_in
        if inspect.isclass(kind) and kind.__module__.startswith(('mmcv', 'mmpretrain'))
        if f'{kind.__module__}.{kind.__name__}' not in upstream.GEOMETRIC | upstream.PHOTOMETRIC
    }
    unlisted = {name for name in unlisted if 'Keypoint' not in name}  # the onedl fork's; refused
    assert unlisted == set((containers + no_pixels + refused).split())


def test_focus_steps_protect_the_lesion_among_built_in_transforms_in_multiview(lesion):
    view = [
        FLIP,
        dict(type='ColorJitter', brightness=0.1, hue=0.2),
        dict(type='FocusCrop', scale=64, keep=1.0, max_zoom=3),
        dict(type='Rotate', angle=90.0),
        dict(type='GaussianBlur', radius=0.3),
        dict(type='FocusCutout', size=(20, 40), keep=1.0),
        dict(type='FocusMask', prob=1.0),
    ]
    seed(0)
    views = lesion(dict(type='MultiView', num_views=40, transforms=[view]))['img']
    assert min(view.max() for view in views) > 190
    assert len({view.tobytes() for view in views}) == 40


def make_step():
    class Roll(BaseTransform):
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def transform(self, results):
            results['img'][:] = np.roll(results['img'], self.rng.integers(10, 40), axis=1)
            return results

    return Roll


def mirror(results):
    return {**results, 'img': results['img'][:, ::-1]}


@pytest.mark.parametrize(
    ('steps', 'name'),
    [
        ([make_step()()], 'Roll'),
        ([mirror], 'mirror'),
        ([dict(type='RandomApply', transforms=[mirror], prob=1.0)], 'mirror'),
        ([dict(type='Transpose', keys=['img'], order=(1, 0, 2))], 'Transpose'),
        (vision('RandAugment', num_ops=8), 'torchvision/RandAugment'),
    ],
)
def test_a_step_that_cannot_be_followed_is_named(steps, name, lesion):
    seed(0)
    later = [FLIP, dict(type='ColorJitter', brightness=0.1)]
    with pytest.raises(FocusError, match=f'^{name} changed.*FocusCutout.*register_geometric'):
        lesion(*steps, *later, dict(type='FocusCutout'))
    assert 'img' in lesion(dict(type='FocusCutout'), *steps)  # harmless after the last Focus step


def test_a_subclass_is_not_taken_for_its_parent(lesion):
    class MyFlip(TRANSFORMS.get('RandomFlip')):
        pass

    with pytest.raises(FocusError, match='MyFlip'):
        lesion(MyFlip(prob=1.0), dict(type='FocusCrop'))


def test_registered_steps_are_followed(lesion):
    @register_geometric
    class Shift(make_step()):
        pass

    @register_photometric
    def dim(results):
        return {**results, 'img': results['img'] // 2}

    out = lesion(Shift(), dim)
    columns = [np.argmax(a.sum(0)) for a in (out['img'][..., 0], aligned_gaze(out, 'test'))]
    assert columns[0] >= 48 and abs(columns[0] - columns[1]) <= 1


def test_wrong_orders_are_explained(tmp_path, lesion):
    load, gaze = (
        dict(type='LoadMedicalImage'),
        dict(type='LoadGazeMap', gaze_root=tmp_path / 'map.png'),
    )
    views = dict(type='MultiView', num_views=2, transforms=[[FLIP]])
    for steps, message in [
        ([load, FLIP, gaze], 'RandomFlip comes before LoadGazeMap'),
        ([load, FLIP, dict(views, transforms=[[gaze]])], 'RandomFlip comes before LoadGazeMap'),
        ([gaze, load], 'right after the image loader'),
        ([load, dict(type='FocusCrop')], 'FocusCrop needs `gaze_map`'),
        ([load, gaze, views, dict(type='FocusMask')], 'inside MultiView'),
    ]:
        with pytest.raises(FocusError, match=message):
            Compose(steps)(dict(img_path=str(tmp_path / 'image.png')))


PLAIN_RUN = """
import pickle, sys, numpy as np, torch
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope
init_default_scope('mmpretrain')
np.random.seed(0), torch.manual_seed(0)
image = np.random.randint(0, 256, (80, 100, 3), np.uint8)
outs = [Compose(steps)(dict(img=image.copy())) for steps in pickle.load(open(sys.argv[1], 'rb'))]
result = [(sorted(out), np.asarray(out['img']).tobytes()) for out in outs]
"""


def test_pipelines_without_gaze_match_a_process_without_the_plugin(tmp_path, monkeypatch):
    colour = [
        dict(type='ColorJitter', brightness=0.4, hue=(0.01, 0.3)),
        dict(type='GaussianBlur', radius=1, prob=1),
    ]
    file = tmp_path / 'pipelines.pkl'
    file.write_bytes(pickle.dumps([*GEOMETRIC, colour]))
    save = "assert 'focus_plugin' not in sys.modules\n"
    save += "pickle.dump(result, open(sys.argv[1] + '.out', 'wb'))"
    subprocess.run([sys.executable, '-c', PLAIN_RUN + save, file], check=True)
    monkeypatch.setattr(sys, 'argv', ['', str(file)])
    exec(PLAIN_RUN, here := {})
    assert here['result'] == pickle.loads((tmp_path / 'pipelines.pkl.out').read_bytes())


@pytest.mark.parametrize(
    ('kind', 'keyword'), [(Compose, 'data'), (mmcv.transforms.Compose, 'results')]
)
def test_a_pipeline_without_gaze_only_calls_its_transforms(kind, keyword):
    class Opaque:
        def __getattr__(self, name):
            raise AssertionError(f'{name} was looked up')

        def __call__(self, results):
            return [results]

    class Cyclic(BaseTransform):
        def transform(self, results):
            return results or None

    cyclic = Cyclic()
    cyclic.transforms = [cyclic]
    assert kind([cyclic, Opaque(), cyclic])(**{keyword: 'no dict'}) == ['no dict']
    assert kind([cyclic, Opaque()])(**{keyword: {}}) is None
    assert cyclic(results=(sample := dict(img=1))) is sample and sample == dict(img=1)
