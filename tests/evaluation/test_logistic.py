import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from focus_plugin.evaluation.logistic import fit_logistic


@pytest.mark.parametrize('images, width, classes', [(300, 20, 5), (30, 100, 3), (200, 10, 2)])
def test_probabilities_are_scikit_learns(images, width, classes):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(images + 50, width)) @ rng.normal(size=(width, width)) / 3 + 2
    features[:, 0] = 0  # a dead channel
    labels = (features[:, 1 : classes + 1] + rng.normal(size=(images + 50, classes))).argmax(1)
    decays = (1e-3, 0.1, 10.0)
    tensor = torch.tensor(features, dtype=torch.float32)
    weights, biases = fit_logistic(tensor[:images], torch.tensor(labels[:images]), classes, decays)
    for decay, weight, bias in zip(decays, weights, biases, strict=True):
        # With two classes scikit-learn keeps one weight vector, the difference of ours.
        strength = (2 if classes == 2 else 1) / (images * decay)
        reference = LogisticRegression(C=strength, tol=1e-9, max_iter=5000)
        reference.fit(features[:images], labels[:images])
        ours = (tensor[images:] @ weight.T + bias).softmax(1).numpy()
        np.testing.assert_allclose(ours, reference.predict_proba(features[images:]), atol=0.02)


def test_collapsed_features_give_the_class_shares():
    _, biases = fit_logistic(torch.zeros(4, 8), torch.tensor([0, 0, 0, 1]), 2, [1.0])
    assert biases.softmax(1)[0].tolist() == pytest.approx([0.75, 0.25], abs=1e-3)
