import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier

from focus_plugin.apis.train import load_config, train
from focus_plugin.datasets.phantoms import write_phantoms
from focus_plugin.engine.hooks.knn import effective_rank, knn_accuracy, spread
from tests.study_support import PRETRAIN


def test_accuracy_is_scikit_learns():
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(4, (300,), generator=generator)
    features = torch.randn(300, 8, generator=generator) + torch.eye(8)[labels]
    reference = KNeighborsClassifier(7, metric='cosine', weights=lambda d: np.exp((1 - d) / 0.07))
    expected = reference.fit(features[:200], labels[:200]).score(features[200:], labels[200:])
    ours = knn_accuracy(features[:200], labels[:200], features[200:], labels[200:], 7)
    assert ours == pytest.approx(100 * expected)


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
    return runner.model.state_dict(), records, next((root / name).glob('*/*.log')).read_text()


def test_the_hook_logs_each_check_and_changes_no_weight(tmp_path):
    write_phantoms(tmp_path / 'data', dict(train=20, val=10), size=32)
    plain, *_ = run(tmp_path, 'plain', None)
    watched, records, log = run(tmp_path, 'watched', True)
    assert all(torch.equal(plain[name], watched[name]) for name in plain)
    assert [record['step'] for record in records] == [1, 2]
    assert set(records[0]) == {'knn/accuracy', 'knn/spread', 'knn/rank', 'step'}
    assert 'embeddings have collapsed' not in log


def test_collapse_is_warned_of_also_without_labels(tmp_path):
    write_phantoms(tmp_path / 'data', dict(train=20), size=32)
    for file in list(tmp_path.glob('data/train/*/*')):
        shutil.move(file, tmp_path / 'data/train')
    blind = dict(type='Constant', layer='Conv2d', val=0)
    frozen = {'model.backbone.init_cfg': blind, 'optim_wrapper.optimizer.lr': 0}
    _, records, log = run(tmp_path, 'blind', True, **frozen)
    assert 'knn/accuracy' not in records[0]
    assert 'The embeddings have collapsed' in log
