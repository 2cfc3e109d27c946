import json

import cv2
import numpy as np
import pytest
from scipy.stats import entropy, pearsonr, zscore
from sklearn.metrics import roc_auc_score

from focus_plugin.cli import main
from focus_plugin.errors import FocusError
from focus_plugin.evaluation import saliency
from focus_plugin.evaluation.saliency_baselines import montabone, spectral_residual
from focus_plugin.evaluation.saliency_scoring import BASELINES, score_folders
from focus_plugin.gaze.manifest import write_manifest
from focus_plugin.gaze.maps import read_map, write_map
from focus_plugin.gaze.trackers.importing import import_gaze
from focus_plugin.gaze.trackers.options import ImportOptions
from focus_plugin.images import content_digest, write_png


def test_metrics_match_scipy_and_scikit_learn():
    rng = np.random.default_rng(0)
    predicted, recorded = rng.integers(1, 9, (20, 30)).astype(float), rng.random((20, 30))
    own, others = rng.random((15, 2)), rng.random((40, 2))

    def at(heat, points):
        return [heat[int(y * 20), int(x * 30)] for x, y in points]

    scores = saliency.score_map(predicted, recorded, own, others)
    assert scores.pop('AUC-Judd') > 0
    assert scores == pytest.approx(
        {
            'CC': pearsonr(predicted.ravel(), recorded.ravel())[0],
            'KL': entropy(recorded.ravel(), predicted.ravel()),
            'SIM': 1 - np.abs(predicted / predicted.sum() - recorded / recorded.sum()).sum() / 2,
            'NSS': np.mean(at(zscore(predicted, axis=None), own)),
            'sAUC': roc_auc_score([1] * 15 + [0] * 40, at(predicted, own) + at(predicted, others)),
        }
    )


def test_auc_judd_on_a_worked_case():
    # The curve runs through (0, 0), (0, 1/2), (2/3, 1) and (1, 1).
    heat, fixations = np.array([[5.0, 4, 3, 2, 1]]), np.array([[0.1, 0.5], [0.7, 0.5]])
    assert saliency.auc_judd(heat, fixations) == pytest.approx(2 / 3 * 3 / 4 + 1 / 3)


def test_an_empty_prediction_scores_as_chance():
    points = np.array([[0.2, 0.2]])
    scores = saliency.score_map(np.zeros((4, 4)), np.eye(4), points, 1 - points)
    chance = {'CC': 0, 'KL': np.log(4), 'SIM': 0.25, 'NSS': 0, 'AUC-Judd': 0.5, 'sAUC': 0.5}
    assert scores == pytest.approx(chance)


@pytest.mark.parametrize('baseline', [spectral_residual, montabone])
@pytest.mark.parametrize('level', [20, 240])
def test_baselines_find_a_spot(baseline, level):
    image = np.random.default_rng(0).integers(120, 130, (120, 160), np.uint8)
    cv2.circle(image, (120, 30), 4, level, -1)
    heat = baseline(image)
    assert heat[27:34, 117:124].mean() > 2 * heat[60:, :80].mean()


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Four images with one fixation each, far apart."""
    monkeypatch.chdir(tmp_path)
    rows = ['image,x,y']
    for index, name in enumerate(['train/a', 'train/b', 'test/c', 'test/d']):
        write_png(
            f'images/{name}.png', np.random.default_rng(index).integers(0, 255, (40, 80), np.uint8)
        )
        rows.append(f'{name},{10.5 + 20 * index},20.5')
    (tmp_path / 'gaze.csv').write_text('\n'.join(rows))
    import_gaze(['gaze.csv'], 'images', 'recorded', ImportOptions(sigma=0.05))
    for name in ['train/a', 'train/b', 'test/c', 'test/d']:
        write_map(f'other/{name}.png', cv2.resize(read_map(f'recorded/{name}.png'), (160, 80)))
    return tmp_path


def test_score_ranks_a_copy_of_the_gaze_above_every_baseline(study, capsys):
    command = 'gaze score other --recorded recorded --images images --only test --out scores'
    assert main(command.split()) == 0
    assert 'Means over 2 images' in capsys.readouterr().out
    means = json.loads((study / 'scores/scores.json').read_text())['means']
    assert list(means) == ['other', *BASELINES]
    assert means['other']['CC'] > 0.99
    assert means['other']['sAUC'] == 1
    # An image's own gaze is not in its mean gaze.
    assert means['Mean gaze']['CC'] < 0
    assert cv2.imread('scores/comparison.png').shape[1] > 7 * 160


def test_images_that_a_predictor_knows_are_left_out(study):
    trained = {'renamed.png': content_digest('images/train/a.png')}
    write_manifest('other', 'predicted', ['train/b.png'], training_images=trained)
    scores = score_folders(['other'], 'recorded', 'images')
    assert scores.left_out == ['train/a.png', 'train/b.png']
    assert set(scores.table.index.get_level_values('image')) == {'test/c.png', 'test/d.png'}
    with pytest.raises(FocusError, match='All 2 images'):
        score_folders(['other'], 'recorded', 'images', only='train')


def test_subfolders_keep_their_fixations_and_their_lineage(study):
    trained = {'c.png': content_digest('images/test/c.png')}
    write_manifest('other', 'predicted', [], training_images=trained)
    scores = score_folders(['other/test'], 'recorded/test', 'images/test')
    assert scores.left_out == ['c.png']
    assert scores.means().loc['other/test', 'sAUC'] == 1


def test_scores_replace_neither_a_users_file_nor_those_of_other_maps(study):
    options = ['--recorded', 'recorded', '--images', 'images', '--out', 'scores']
    write_png('scores/comparison.png', np.zeros((4, 4), np.uint8))
    assert main(['gaze', 'score', 'other', *options]) == 1
    assert cv2.imread('scores/comparison.png').shape == (4, 4, 3)
    assert main(['gaze', 'score', 'other', *options, '--overwrite']) == 0
    assert main(['gaze', 'score', 'other', *options]) == 0
    assert main(['gaze', 'score', 'recorded', *options]) == 1


def test_another_tools_maps(study):
    square = cv2.resize(cv2.imread('other/test/c.png'), (64, 64))
    (study / 'other/test/c.png').unlink()
    with pytest.raises(FocusError, match=r'no map for test/c\.png'):
        score_folders(['other'], 'recorded', 'images')
    cv2.imwrite('other/test/c.jpg', square)
    with pytest.raises(FocusError, match=r'c\.jpg.*--stretch'):
        score_folders(['other'], 'recorded', 'images')
    (study / 'recorded/fixations.npz').unlink()
    means = score_folders(['other'], 'recorded', 'images', stretch=True).means()
    assert list(means.columns) == ['CC', 'KL', 'SIM']
    assert means.loc['other', 'CC'] > 0.95
