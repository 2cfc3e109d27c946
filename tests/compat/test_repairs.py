import types

import mmcv
import numpy as np
import pytest
import torch
from mmpretrain.registry import METRICS, MODELS, TRANSFORMS
from PIL import Image

from focus_plugin.compat import multimodal


def test_a_negative_hue_shift_wraps():
    image = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    hsv = np.array(Image.fromarray(image[..., ::-1]).convert('HSV'))
    hsv[..., 0] = (hsv[..., 0].astype(int) - 25) % 256
    expected = np.array(Image.frombytes('HSV', (8, 8), hsv.tobytes()).convert('RGB'))[..., ::-1]
    assert np.array_equal(mmcv.adjust_hue(image, -0.1, backend='pillow'), expected)


@pytest.mark.parametrize(
    'transform',
    [
        dict(type='ColorJitter', brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1),
        dict(type='GaussianBlur', radius=1.5, prob=1.0),
    ],
)
def test_high_bit_depth_and_grey_images_get_what_eight_bits_get(transform):
    colour = mmcv.imresize(np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8), (48, 48))
    grey = colour[..., :1]

    def run(image):
        np.random.seed(1)
        out = TRANSFORMS.build(transform)(dict(img=image))['img']
        assert (out.dtype, out.shape) == (image.dtype, image.shape)
        return out.astype(float)

    assert np.abs(run(colour.astype(np.float32)) - run(colour)).mean() < 2.5
    assert np.abs(run(colour.astype(np.uint16) * 257) / 257 - run(colour)).mean() < 2.5
    assert np.abs(run(grey.copy()) - run(grey.repeat(3, 2))).mean() < 2.5


def test_small_repairs():
    accuracy = METRICS.build(dict(type='Accuracy', topk=(1, 5)))
    result = dict(pred_score=torch.tensor([0.2, 0.8]), gt_label=torch.tensor([1]))
    assert accuracy.compute_metrics([result]) == {'top1': 100}
    for new_transformers in (True, False):
        stack = types.SimpleNamespace(
            WITH_MULTIMODAL=True, satisfy_requirement=lambda _, found=new_transformers: found
        )
        multimodal.apply(stack)
        assert stack.WITH_MULTIMODAL is not new_transformers


@pytest.mark.parametrize('backbone', [dict(type='VGG', depth=11), dict(type='AlexNet')])
def test_backbones_that_flatten_take_a_channels_last_batch(backbone):
    model = MODELS.build(dict(backbone, num_classes=3))
    model.eval()
    images = torch.randn(2, 3, 224, 224)
    with torch.no_grad():
        scores = model(images.contiguous(memory_format=torch.channels_last))
        torch.testing.assert_close(scores, model(images))
