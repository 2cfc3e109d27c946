import cv2
import numpy as np
import pytest
import torch
from mmengine.dataset import Compose
from mmengine.registry import TRANSFORMS as ROOT_TRANSFORMS
from mmengine.registry import DefaultScope, Registry
from PIL import Image

from focus_plugin.errors import FocusError
from focus_plugin.transforms.alignment import set_gaze
from focus_plugin.transforms.guided_random_mask import GuidedRandomMask

LESION = np.s_[10:16, 50:62]


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def sample(guide_key):
    image = np.full((40, 80, 3), 100, np.uint8)
    image[LESION] = 255
    lesion = image[..., 0] == 255
    results = dict(img=image, img_shape=(40, 80))
    if guide_key == 'gaze_map':
        set_gaze(results, lesion.astype(np.float32))
    else:
        label = lesion.astype(np.uint8)
        label[30:, :20] = 255
        results.update(gt_seg_map=label, seg_fields=['gt_seg_map'])
    return results


def pipeline(*transforms):
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        return Compose(list(transforms))


def hidden(results):
    return (results['img'] == 0).all(-1)


def centre(mask):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return y + height // 2, x + width // 2


@pytest.mark.parametrize('key', ['gaze_map', 'gt_seg_map'])
def test_centres_cover_the_lesion_and_the_inputs_are_untouched(key):
    centres, sides = np.zeros((40, 80), bool), set()
    for _ in range(600):
        before = sample(key)
        after = GuidedRandomMask(key)(dict(before))
        centres[centre(hidden(after))] = True
        sides.add(cv2.boundingRect(hidden(after).astype(np.uint8))[2:])
    assert centres[LESION].all() and centres.sum() == 72
    assert np.max(list(sides), 0).tolist() == [12, 6]
    np.testing.assert_array_equal(after[key], sample(key)[key])
    np.testing.assert_array_equal(before['img'], sample(key)['img'])


def test_gaze_follows_stock_steps_and_survives_the_mask():
    moves = pipeline(
        dict(type='RandomFlip', prob=0.5, direction=['horizontal', 'vertical']),
        dict(type='RandomCrop', crop_size=(38, 70)),
        dict(type='Pad', size=(100, 60), pad_val=100),
        dict(type='RandomCrop', crop_size=(60, 100), padding=12, pad_val=100),
    )
    mask = pipeline(dict(type='GuidedRandomMask'))
    checked = 0
    for _ in range(40):
        moved = moves(sample('gaze_map'))
        lesion = moved['img'][..., 0] == 255
        masked = mask(moved)
        if lesion.any():
            assert lesion[centre(hidden(masked))]
            checked += 1
        mask(masked)
    assert checked > 30


def test_a_step_that_gaze_cannot_follow_is_named():
    def roll_sideways(results):
        return {**results, 'img': np.roll(results['img'], 9, axis=1)}

    with pytest.raises(FocusError, match='roll_sideways'):
        pipeline(roll_sideways, dict(type='GuidedRandomMask', prob=0.0))(sample('gaze_map'))


def test_builds_in_another_librarys_scope_after_segmentation_steps():
    other = Registry('transform', scope='segmenter')
    other.parent = ROOT_TRANSFORMS
    mask = other.build(dict(type='mmpretrain.GuidedRandomMask', guide_key='gt_seg_map'))
    steps = pipeline(dict(type='Resize', scale=(160, 80)), dict(type='RandomFlip', prob=1.0), mask)
    for _ in range(20):
        results = steps(sample('gt_seg_map'))
        assert results['gt_seg_map'][centre(hidden(results))] == 1


@pytest.mark.parametrize(
    ('value', 'extra', 'options', 'masks'),
    [
        (0, {}, {}, False),
        (255, {}, {}, False),
        (255, {}, dict(ignore_index=-1), True),
        (0, dict(reduce_zero_label=True), {}, True),
        (255, dict(reduce_zero_label=True), {}, False),
        (1, {}, dict(lesion_labels=[2]), False),
        (2, {}, dict(lesion_labels=[2]), True),
    ],
)
def test_which_labels_are_lesions(value, extra, options, masks):
    results = {**sample('gt_seg_map'), 'gt_seg_map': np.full((40, 80), value, np.uint8), **extra}
    assert hidden(GuidedRandomMask('gt_seg_map', **options)(results)).any() == masks


@pytest.mark.parametrize('value', [0.0, 0.7])
def test_a_flat_map_masks_nothing(value):
    results = sample('gaze_map')
    set_gaze(results, np.full((333, 666), value, np.float32))
    assert not hidden(GuidedRandomMask()(results)).any()


def test_prob_and_one_mask_for_each_component():
    counts = []
    for _ in range(200):
        results = sample('gt_seg_map')
        results['gt_seg_map'][5:8, 5:8] = 2
        results = GuidedRandomMask('gt_seg_map', prob=0.3, per_component=True)(results)
        counts.append(cv2.connectedComponents(hidden(results).astype(np.uint8))[0] - 1)
    assert set(counts) == {0, 2}
    assert 40 < counts.count(2) < 80


@pytest.mark.parametrize('shape', [(40, 80), (40, 80, 1)])
def test_grey_floats_and_fill(shape):
    results = {**sample('gt_seg_map'), 'img': np.full(shape, 9.5, np.float32)}
    image = GuidedRandomMask('gt_seg_map', fill=1.5)(results)['img']
    assert (image.shape, image.dtype, np.unique(image).tolist()) == (shape, np.float32, [1.5, 9.5])


@pytest.mark.parametrize('key', ['gaze_map', 'gt_seg_map'])
@pytest.mark.parametrize(
    'convert',
    [np.array, Image.fromarray, lambda array: torch.tensor(np.atleast_3d(array)).permute(2, 0, 1)],
)
def test_apply_equals_the_pipeline_and_keeps_the_type_of_image(key, convert):
    results = sample(key)
    image, guide = convert(results['img']), convert(results[key])
    masked = GuidedRandomMask(key).apply(image, guide)
    np.random.seed(0)
    expected = GuidedRandomMask(key)(results)
    assert hidden(expected).any()
    assert type(masked) is type(image)
    np.testing.assert_array_equal(masked, convert(expected['img']), strict=True)
    assert np.asarray(image).all()


def test_a_fill_of_the_wrong_length_is_refused():
    with pytest.raises(FocusError, match='3 values for 1 channels'):
        GuidedRandomMask(fill=(1, 2, 3)).apply(np.ones((8, 8)), np.eye(8))


@pytest.mark.parametrize(
    ('key', 'change', 'message'),
    [
        ('gaze_map', {}, 'LoadGazeMap'),
        ('heat', dict(heat=np.ones((40, 80))), 'no transform keeps'),
        ('gt_seg_map', dict(gt_seg_map=None), 'LoadAnnotations'),
        ('gt_seg_map', dict(gt_seg_map=np.ones((20, 40))), 'move it with the image'),
    ],
)
def test_a_missing_or_misfitting_guide_is_refused(key, change, message):
    with pytest.raises(FocusError, match=message):
        GuidedRandomMask(key)({**sample('gt_seg_map'), **change})
