"""Guided Random Mask on models that know nothing of MM."""

import copy
import pickle
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from torch import nn
from torchvision import models

from focus_plugin.errors import FocusError
from focus_plugin.models.guided_random_masker import GuidedRandomMasker


class Spots(nn.Module):
    """Class k's score is the mean of channel k, so its activation map is known."""

    def __init__(self, finish=None, classes=3):
        super().__init__()
        self.features = nn.Conv2d(3, classes, 4, stride=4, bias=False)
        self.features.weight.data = torch.eye(classes, 3)[..., None, None].repeat(1, 1, 4, 4)
        self.finish = finish or nn.Identity()

    def forward(self, images):
        return self.finish(self.features(images).mean((2, 3)))


class LinearPatches(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(3 * 8 * 8, 8), nn.Linear(8, 3)

    def forward(self, images):
        return self.head(self.embed(nn.functional.unfold(images, 8, stride=8).mT).mean(1))


def spots(count=16):
    """A strong spot of class 0 at the top left, and a weaker one of class 1 at the bottom right."""
    images = torch.ones(count, 3, 48, 64)
    images[:, 0, 4:20, 4:24] = 3
    images[:, 1, 28:44, 40:60] = 2
    return images


def centres(hidden):
    boxes = np.array([cv2.boundingRect(mask) for mask in hidden.byte().numpy()])
    return boxes[:, :2] + boxes[:, 2:] / 2


def near(hidden, x, y):
    return hidden.flatten(1).any(1).all() and (abs(centres(hidden) - (x, y)) <= (11, 9)).all()


@pytest.mark.parametrize(
    'model',
    [
        Spots(),
        Spots(lambda scores: SimpleNamespace(logits=scores)),
        Spots(torch.squeeze),
        Spots(torch.squeeze, classes=1),
        nn.DataParallel(Spots()),
    ],
)
@pytest.mark.parametrize('count', [1, 16])
def test_hides_the_evidence_for_the_predicted_class(model, count):
    images = spots(count)
    masked, hidden = GuidedRandomMasker(model).mask(images)
    assert near(hidden, 14, 12)
    assert torch.equal(masked, spots(count) * ~hidden[:, None])
    assert torch.equal(images, spots(count))


@pytest.mark.parametrize('label', [1, [1], [0.0, 1.0, 0.0], [-1, 1, 0]])
def test_labels_choose_the_map(label):
    _, hidden = GuidedRandomMasker(Spots()).mask(spots(), torch.tensor([label] * 16))
    assert near(hidden, 50, 36)


def test_with_one_score_only_positive_labels_are_masked():
    _, hidden = GuidedRandomMasker(Spots(classes=1)).mask(spots(2), torch.tensor([0, 1]))
    assert hidden.flatten(1).any(1).tolist() == [False, True]


@pytest.mark.parametrize(
    ('build', 'layer'),
    [
        (lambda: models.DenseNet(4, (1, 1), 8, num_classes=3), 'features'),
        (
            lambda: models.VisionTransformer(64, 8, 2, 2, 16, 16),
            'encoder.layers.encoder_layer_1.ln_1',
        ),
        (LinearPatches, 'embed'),
    ],
)
def test_a_training_step_is_that_of_the_masked_batch_alone(build, layer):
    model, images = build(), torch.randn(4, 3, 64, 64)
    nn.init.normal_(list(model.parameters())[-2])  # The ViT's head starts at zero.
    twin, masker = copy.deepcopy(model), GuidedRandomMasker(model)
    with torch.autocast('cpu'):
        masked = masker(images)
        for each in (model, twin):
            each(masked).float().square().sum().backward()
    assert masker.mapper.layer_for(images).name == layer
    assert (masked == 0).flatten(1).any(1).all()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
    for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        assert torch.equal(ours.grad, theirs.grad)


def test_a_compiled_or_pickled_masker_gives_the_same_masks():
    def masked(masker):
        torch.manual_seed(0)
        return masker(spots())

    masker = GuidedRandomMasker(Spots(), 'features')
    compiled = GuidedRandomMasker(torch.compile(Spots(), backend='eager'), 'features')
    assert torch.equal(masked(masker), masked(compiled))
    assert torch.equal(masked(masker), masked(pickle.loads(pickle.dumps(masker))))
    assert not torch.equal(masker(spots()), masker(spots()))


def test_keeps_the_memory_layout_and_the_gradient_of_the_images():
    images = spots().to(memory_format=torch.channels_last).requires_grad_()
    masked, hidden = GuidedRandomMasker(Spots()).mask(images)
    assert masked.is_contiguous(memory_format=torch.channels_last)
    masked.sum().backward()
    assert torch.equal(images.grad[:, 0] == 0, hidden)


@pytest.mark.parametrize(
    ('model', 'arguments', 'message'),
    [
        (Spots(), [spots()[0]], r'B x C x H x W.*\[3, 48, 64\]'),
        (Spots(), [spots().byte()], 'floats.*uint8'),
        (Spots(), [spots(), torch.zeros(16, 2)], 'one weight for each score'),
        (Spots(lambda scores: (scores, scores[:, :2])), [spots()], 'only its class scores'),
    ],
)
def test_wrong_input_is_explained(model, arguments, message):
    with pytest.raises(FocusError, match=message):
        GuidedRandomMasker(model)(*arguments)
