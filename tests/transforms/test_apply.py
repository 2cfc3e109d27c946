"""The transforms outside an MM pipeline."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from focus_plugin.errors import FocusError
from focus_plugin.transforms import FocusCrop, FocusCutout, FocusMask, FocusViews

RGB = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
GAZE = np.zeros((20, 30), np.uint8)
GAZE[3:8, 20:26] = 255
TRANSFORMS = [
    FocusViews(scale=(32, 24), mask=dict(prob=1.0), saturation=0.4, hue=0.1),
    FocusCrop(scale=(32, 24)),
    FocusCutout(fill=(1, 2, 3)),
    FocusMask(prob=1.0, fill=np.array([1, 2, 3])),
]


def views_of(transform, image, gaze_map=GAZE):
    np.random.seed(0)
    output = transform.apply(image, gaze_map)
    return output if isinstance(transform, FocusViews) else [output]


def tensor_of(array):
    return torch.from_numpy(np.atleast_3d(array).transpose(2, 0, 1).copy())


@pytest.mark.parametrize('transform', TRANSFORMS, ids=lambda transform: type(transform).__name__)
def test_each_type_of_image_and_map_gives_the_pixels_of_the_pipeline(transform):
    np.random.seed(0)
    expected = transform(dict(img=RGB.copy(), gaze_map=GAZE / np.float32(255)))['img']
    expected = expected if isinstance(expected, list) else [expected]
    tensor = tensor_of(RGB)
    for gaze_map in (GAZE, GAZE > 0, Image.fromarray(GAZE).convert('RGB'), tensor_of(GAZE) / 255):
        assert np.array_equal(views_of(transform, RGB, gaze_map), expected)
    for view, wanted in zip(views_of(transform, Image.fromarray(RGB)), expected, strict=True):
        assert view.mode == 'RGB' and np.array_equal(view, wanted)
    for view, wanted in zip(views_of(transform, tensor), expected, strict=True):
        assert view.is_contiguous() and torch.equal(view, tensor_of(wanted))
    assert torch.equal(tensor, tensor_of(RGB))


@pytest.mark.parametrize('dtype', [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_floats_from_0_to_1_stay_in_that_range_and_match_uint8(dtype):
    transform = FocusViews(scale=32, num_views=12, saturation=0.4)
    floats = torch.stack(views_of(transform, (tensor_of(RGB) / 255).to(dtype)))
    assert floats.dtype == dtype and floats.min() == 0 and floats.max() <= 1 + 1e-6
    assert (floats.float() * 255 - torch.stack(views_of(transform, tensor_of(RGB)))).abs().max() < 8


@pytest.mark.parametrize('channels', [1, 2, 4])
@pytest.mark.parametrize('dtype', [np.uint8, np.int16, np.int32, np.int64, '>u2'])
def test_other_dtypes_and_channel_counts(dtype, channels):
    image = RGB[..., :1].repeat(channels, 2) // 2
    transform = FocusViews(scale=32, num_views=6, contrast=0, hue=0.1)
    views = np.array(views_of(transform, image.astype(dtype)))
    assert views.dtype == np.dtype(dtype).newbyteorder('=') and views.shape == (6, 32, 32, channels)
    assert np.abs(views - np.array(views_of(transform, image[..., :1] * 1.0))).max() < 4


@pytest.mark.parametrize(
    ('mode', 'result'), [('L', 'L'), ('I;16', 'I;16'), ('F', 'F'), ('P', 'RGB'), ('RGBA', 'RGB')]
)
def test_pil_modes(mode, result):
    image = Image.fromarray(RGB[..., 0]).convert(mode)
    view = FocusCutout(prob=0).apply(image, GAZE)
    assert view.mode == result and np.array_equal(view.convert('L'), RGB[..., 0])


def test_a_result_never_shares_memory_with_the_image():
    tensor = tensor_of(RGB)
    assert not np.shares_memory(FocusCutout(prob=0).apply(RGB, GAZE), RGB)
    assert FocusCutout(prob=0).apply(tensor, GAZE).data_ptr() != tensor.data_ptr()


def test_the_cropped_map_guides_the_next_transform():
    lesion = GAZE.repeat(2, 0).repeat(2, 1)
    np.random.seed(0)
    for _ in range(10):
        view, view_map = FocusCrop(scale=48).apply(lesion, GAZE, return_map=True)
        masked = FocusMask(ratio=0.99, prob=1.0).apply(view, view_map)
        assert np.array_equal(masked > 128, view > 128) and (view > 128).sum() > 60


def test_an_all_zero_map_gives_the_unguided_views():
    unguided = views_of(FocusViews(scale=32, num_views=8, guided=False), RGB, None)
    assert np.array_equal(views_of(FocusViews(scale=32, num_views=8), RGB, 0 * GAZE), unguided)


@pytest.mark.parametrize(
    ('image', 'gaze_map', 'message'),
    [
        (RGB, None, '`gaze_map` must be'),
        ('image.png', GAZE, 'Read the file first'),
        (RGB.transpose(2, 0, 1), GAZE, 'height x width x channels for an array'),
        (tensor_of(RGB)[None], GAZE, 'one image'),
        (RGB, GAZE.T, 'aspect ratio'),
        (RGB, RGB, 'has colours'),
        (RGB, GAZE * np.nan, 'NaN'),
    ],
)
def test_bad_input_is_explained(image, gaze_map, message):
    with pytest.raises(FocusError, match=message):
        FocusViews().apply(image, gaze_map)


class Pairs(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return TRANSFORMS[0].apply(tensor_of(RGB), GAZE)


def test_plain_workers_never_repeat_a_view_and_follow_the_torch_seed():
    def two_epochs():
        torch.manual_seed(0)
        loader = DataLoader(Pairs(), num_workers=2)
        return [view.numpy().tobytes() for _ in range(2) for pair in loader for view in pair]

    first = two_epochs()
    assert len(set(first)) == 16 and first == two_epochs()
