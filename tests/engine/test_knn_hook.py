import json
import math
import shutil

import cv2
import numpy as np
import pytest
import torch
from scipy.stats import entropy
from sklearn.neighbors import KNeighborsClassifier

from focus_plugin.apis.train import build_runner, load_config, train
from focus_plugin.datasets.phantoms import write_phantoms
from focus_plugin.engine.hooks import knn
from focus_plugin.engine.hooks.knn import effective_rank, knn_accuracy, spread
from tests import tiny
from tests.study_support import PRETRAIN


def test_accuracy_is_scikit_learns():
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(4, (300,), generator=generator)
    features = torch.randn(300, 8, generator=generator) + torch.eye(8)[labels]
    reference = KNeighborsClassifier(7, metric='cosine', weights=lambda d: np.exp((1 - d) / 0.07))
    expected = reference.fit(features[:200], labels[:200]).score(features[200:], labels[200:])
    ours = knn_accuracy(features[:200], labels[:200], features[200:], labels[200:], 7)
    assert ours == pytest.approx(100 * expected)


def test_findings_are_voted_on_one_by_one():
    features = torch.eye(2).repeat(2, 1)
    bank = torch.tensor([[1, 0], [0, 1], [1, 0], [0, 1]])
    labels = torch.tensor([[1, 0], [1, 1]])
    assert knn_accuracy(features, bank, features[:2], labels, 2) == 75


def test_spread_and_rank_of_known_shapes():
    cross = torch.cat([torch.eye(3, 9), -torch.eye(3, 9)])
    assert (spread(cross), effective_rank(cross)) == pytest.approx((1, 3), abs=1e-4)
    assert (spread(torch.ones(5, 4)), effective_rank(torch.ones(5, 4))) == (0, 1)


def run(root, name, hook, **options):
    options = {**PRETRAIN, 'train_cfg.max_epochs': 2, **options}
    config = load_config('simclr_searched_knee', root / 'data', None, root / name, options)
    config.default_hooks.pop('knn', None)
    config.custom_hooks = [dict(type='KnnHook', interval=1)] if hook else []
    runner = train(config)
    lines = next((root / name).glob('*/vis_data/scalars.json')).read_text().splitlines()
    records = [json.loads(line) for line in lines if 'knn/' in line]
    return runner.model, records, next((root / name).glob('*/*.log')).read_text()


def test_the_hook_scores_normalised_images_and_changes_no_weight(tmp_path, monkeypatch):
    monkeypatch.setattr('focus_plugin.evaluation.inference.fastest_dtype', lambda: 'float32')
    write_phantoms(tmp_path / 'data', dict(train=20, val=10), size=32)
    plain, *_ = run(tmp_path, 'plain', None)
    watched, records, log = run(tmp_path, 'watched', True)
    assert tiny.same(plain.state_dict(), watched.state_dict())
    assert [record['step'] for record in records] == [1, 2]
    assert set(records[0]) == {'knn/accuracy', 'knn/spread', 'knn/rank', 'step'}
    assert 'embeddings have collapsed' not in log

    def features_and_labels(split):
        files = sorted(tmp_path.glob(f'data/{split}/*/*'))
        images = np.stack([cv2.imread(str(file)) for file in files])
        inputs = (images - [123.675, 116.28, 103.53]) / [58.395, 57.12, 57.375]
        with torch.no_grad():
            (maps,) = (
                watched.cpu().eval().backbone(torch.tensor(inputs).float().permute(0, 3, 1, 2))
            )
        return maps.mean((2, 3)).numpy(), [file.parent.name for file in files]

    bank, labels = features_and_labels('train')
    units = bank / np.linalg.norm(bank, axis=1, keepdims=True)
    singular = np.linalg.svd(bank - bank.mean(0), compute_uv=False)
    voters = KNeighborsClassifier(20, metric='cosine', weights=lambda d: np.exp((1 - d) / 0.07))
    expected = {
        'knn/spread': np.sqrt(np.square(units - units.mean(0)).sum(1).mean()),
        'knn/rank': np.exp(entropy(singular)),
        'knn/accuracy': 100 * voters.fit(bank, labels).score(*features_and_labels('val')),
        'step': 2,
    }
    assert records[-1] == pytest.approx(expected, rel=1e-2)


def test_collapse_is_warned_of_also_without_labels(tmp_path):
    write_phantoms(tmp_path / 'data', dict(train=20), size=32)
    for file in list(tmp_path.glob('data/train/*/*')):
        shutil.move(file, tmp_path / 'data/train')
    blind = dict(type='Constant', layer='Conv2d', val=0)
    frozen = {'model.backbone.init_cfg': blind, 'optim_wrapper.optimizer.lr': 0}
    _, records, log = run(tmp_path, 'blind', True, **frozen)
    assert 'knn/accuracy' not in records[0]
    assert 'The embeddings have collapsed' in log


def test_ranks_each_read_a_part_and_together_score_the_whole(knees, tmp_path, monkeypatch):
    config = load_config('simclr_searched_knee', knees / 'images', None, tmp_path, PRETRAIN)
    runner = build_runner(config)
    sent = []

    def features(rank, ranks):
        monkeypatch.setattr(knn, 'get_dist_info', lambda: (rank, ranks))
        monkeypatch.setattr(knn, 'all_gather_object', lambda own: sent.append(own) or sent[-ranks:])
        hook = knn.KnnHook(max_images=11)
        hook.before_train(runner)
        assert sum(len(batch.images) for batch in hook.batches[0]) <= math.ceil(11 / ranks)
        return hook._features()

    alone = features(0, 1)
    *_, together = [features(rank, 12) for rank in range(12)]  # The last rank has no image.
    torch.testing.assert_close(together, alone, atol=0.02, rtol=0.02)
