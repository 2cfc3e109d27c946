import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression

from focus_plugin.apis import probe as probe_module
from focus_plugin.apis.predict import class_probabilities
from focus_plugin.cli import main
from focus_plugin.datasets.phantoms import write_phantoms
from focus_plugin.evaluation import inference
from focus_plugin.evaluation.linear_probe import ProbeFitter
from focus_plugin.evaluation.results import Results
from focus_plugin.gaze.manifest import write_manifest
from focus_plugin.images import content_digest, find_images, read_image
from focus_plugin.models.backbones import load_backbone
from tests.study_support import PRETRAIN, save_untrained


@pytest.fixture(scope='module')
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp('probe')
    write_phantoms(root / 'data', dict(train=40, val=15, test=15), size=64)
    return root, save_untrained(root / 'model.pth', 'simclr_searched_knee', PRETRAIN)


@pytest.fixture
def here(original, tmp_path, monkeypatch):
    shutil.copytree(original[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def probe(*options, checkpoint='model.pth'):
    common = ['--data-root', 'data', '--out', 'out', '--fractions', '0.5', '1', '--seeds', '0', '1']
    return main(['probe', checkpoint, *common, *options])


def image(here, split, index=0):
    return here / 'data' / split / find_images(here / 'data' / split)[index]


def test_probe_equals_scikit_learn_on_the_backbones_features(here, original, capsys, monkeypatch):
    monkeypatch.setattr(inference, 'fastest_dtype', lambda: 'float32')
    monkeypatch.setenv('FOCUS_CACHE_DIR', str(here / 'cache'))
    assert probe() == 0
    features, labels = {}, {}
    for split in ('train', 'val', 'test'):
        names = [f'{split}/{name}' for name in find_images(f'data/{split}')]
        pixels = [cv2.imread(f'data/{name}') for name in names]
        pixels = np.stack([cv2.resize(p, (32, 32), interpolation=cv2.INTER_AREA) for p in pixels])
        inputs = (pixels - [123.675, 116.28, 103.53]) / [58.395, 57.12, 57.375]
        with torch.no_grad():
            maps = original[1].backbone(torch.tensor(inputs).float().permute(0, 3, 1, 2))[-1]
        features[split] = dict(zip(names, maps.mean((2, 3)).numpy(), strict=True))
        labels[split] = [int(name.split('/')[1]) for name in names]
    train, val, test = (np.stack(list(part.values())) for part in features.values())
    deviation = train.std(0, ddof=1)
    deviation = np.maximum(deviation, 0.01 * deviation.mean())

    written = json.loads((here / 'out/results.json').read_text())
    for fit, record in zip(Results.load('out').fits, written['fits'], strict=True):
        subset = json.loads(
            (here / f'out/subsets/{fit.fraction:g}_seed{fit.seed}.json').read_text()
        )
        assert len(subset) == 40 * fit.fraction
        inputs = np.stack([features['train'][name] for name in subset]) / deviation

        def reference(decay, inputs=inputs, subset=subset):
            model = LogisticRegression(C=1 / (len(subset) * decay), tol=1e-7, max_iter=5000)
            return model.fit(inputs.astype(float), [int(name.split('/')[1]) for name in subset])

        chosen = reference(record['weight_decay'])
        expected = chosen.predict_proba(test / deviation)
        np.testing.assert_allclose(fit.probabilities['test'], expected, atol=0.02)
        assert record['test']['accuracy'] == 100 * chosen.score(test / deviation, labels['test'])
        assert np.trace(record['test']['confusion']) == round(record['test']['accuracy'] * 0.15)
        for decay in (10, 1, 0.1, 0.01):
            other = 100 * reference(decay).score(val / deviation, labels['val'])
            assert record['val']['accuracy'] >= other
    assert (here / 'out/table.md').read_text() in capsys.readouterr().out
    saved = class_probabilities('out/classifier.pth', [f'data/{name}' for name in features['test']])
    np.testing.assert_allclose(saved[1], fit.probabilities['test'], atol=1e-3)


def test_val_only_never_reads_the_test_split_and_chooses_the_same(here):
    probe()
    full = Results.load('out')
    image(here, 'test').write_bytes(b'broken')
    assert probe('--val-only') == 0
    for ours, theirs in zip(Results.load('out').fits, full.fits, strict=True):
        assert list(ours.probabilities) == ['val'] and ours.details == theirs.details


def test_an_image_in_two_splits_is_listed_whatever_its_format(here, capsys):
    cv2.imwrite('data/test/0/copy.bmp', read_image(image(here, 'train')))
    assert probe() == 1
    assert 'phantom00000.png (train) = test/0/copy.bmp (test)' in capsys.readouterr().err
    assert not (here / 'out/results.json').exists()


def test_a_patient_in_two_splits_is_listed(here, capsys):
    image(here, 'test').rename('data/test/0/phantom00001_left.png')
    assert probe('--patient-pattern', r'phantom(\d+)') == 1
    assert 'phantom00001.png (train) = test/0/phantom00001_left.png' in capsys.readouterr().err
    assert probe('--patient-pattern', r'\d+_left') == 1
    assert 'does not fit' in capsys.readouterr().err


def test_patients_come_from_a_column_and_are_not_passed_on(here, capsys):
    def write_table(patient_of):
        rows = [f'{n},{n.split("/")[1]},{patient_of(n)}' for n in find_images('data')]
        (here / 'data/labels.csv').write_text('\n'.join(['image,label,patient', *rows]))

    write_table(lambda name: 'Smith' + name.rpartition('/')[0])
    assert probe() == 0
    assert Results.load('out').splits['test'].patients == np.repeat(range(5), 3).tolist()
    write_table(lambda name: 'Smith' + name.split('/')[1])
    assert probe() == 1
    printed = capsys.readouterr()
    assert 'same patient' in printed.err and 'Smith' not in printed.err + printed.out


def test_pretraining_images_are_checked(here, capsys):
    seen = dict(images={'pool/a.png': content_digest(image(here, 'val'))})
    save_untrained('leaky.pth', 'simclr_searched_knee', PRETRAIN, focus=seen)
    assert probe(checkpoint='leaky.pth') == 1
    assert 'pool/a.png (training of leaky.pth)' in capsys.readouterr().err
    assert probe('--allow-overlap', checkpoint='leaky.pth') == 0
    assert 'shares 1 images with training of leaky.pth' in (here / 'out/table.md').read_text()


def test_the_gaze_predictors_images_are_checked(here, capsys):
    save_untrained('focus.pth', 'simclr_focus_knee', {**PRETRAIN, 'LoadGazeMap.gaze_root': 'maps'})
    seen = {'read/a.png': content_digest(image(here, 'test'))}
    write_manifest('maps', 'predicted', [], training_images=seen)
    assert probe(checkpoint='focus.pth') == 1
    assert 'read/a.png (training of the model that made maps)' in capsys.readouterr().err


def test_activation_maps_may_use_only_the_labels_of_the_subset(here, capsys):
    probe()
    subset = json.loads((here / 'out/subsets/0.5_seed0.json').read_text())
    write_manifest(
        'maps', 'cam', [], training_images={n: content_digest(f'data/{n}') for n in subset}
    )
    assert probe('--gaze-root', 'maps', '--seeds', '0') == 0
    assert probe('--gaze-root', 'maps', '--seeds', '1') == 1
    assert 'learnt 20 training labels' in capsys.readouterr().err


def test_baselines_take_plain_weights_of_the_named_network_only(here, capsys):
    import timm

    small = ['--size', '32', '--fractions', '1', '--seeds', '3', '--overwrite']
    torch.manual_seed(3)
    save_file(timm.create_model('resnet10t').state_dict(), 'plain.safetensors')
    assert probe('--backbone', 'resnet10t', *small, checkpoint='plain.safetensors') == 0
    save_file(timm.create_model('resnet34').state_dict(), 'deeper.safetensors')
    assert probe('--backbone', 'resnet18', *small, checkpoint='deeper.safetensors') == 1
    assert 'it is deeper' in capsys.readouterr().err
    outputs = []
    for seed in '334':
        assert probe('--backbone', 'resnet10t', *small, '--seeds', seed, checkpoint='random') == 0
        outputs.append(Results.load('out').fits[0].probabilities['test'].tolist())
    assert outputs[0] == outputs[1] != outputs[2]


def test_validation_chooses_among_the_layers_of_a_hub_network(here, monkeypatch):
    network = replace(load_backbone('random', 'vit_tiny_patch16_224', (32, 48)), is_hub=True)
    monkeypatch.setattr(probe_module, 'load_backbone', lambda *args: network)
    fits = {}
    for layers in ([], ['--layers', '6', 'middle'], ['--layers', 'last']):
        assert probe('--fractions', '1', '--seeds', '0', '--overwrite', *layers) == 0
        results = Results.load('out')
        fits[len(layers)] = fit = results.fits[0]
        files = [f'data/{path}' for path in results.splits['test'].paths]
        saved = class_probabilities('out/classifier.pth', files)[1]
        np.testing.assert_allclose(saved, fit.probabilities['test'], atol=0.1)
    chosen = fits.pop(0)
    assert [fit.details['layers'] for fit in fits.values()] == [[6, 8], [12]]
    (same,) = (fit for fit in fits.values() if fit.details['layers'] == chosen.details['layers'])
    np.testing.assert_allclose(chosen.probabilities['test'], same.probabilities['test'], atol=1e-3)


def test_imbalance_does_not_choose_a_probe_that_always_gives_the_commonest_class():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [270, 15, 15])
    parts = {name: rng.normal(size=(300, 40)) + np.eye(40)[labels] for name in ('train', 'val')}
    parts = {name: torch.tensor(part).float() for name, part in parts.items()}
    fitter = ProbeFitter(parts, dict(train=labels, val=labels), 3, {'all': torch.arange(40)})
    predicted = fitter.fit(np.arange(300)).probabilities['val'].argmax(axis=1)
    assert (predicted == labels).mean() < 0.9  # which the commonest class alone would reach
    assert (predicted == labels)[270:].any()


def test_a_users_file_and_another_models_results_are_kept(here, capsys):
    (here / 'out').mkdir()
    (here / 'out/table.md').write_text('mine')
    assert probe() == 1
    assert (here / 'out/table.md').read_text() == 'mine'
    (here / 'out/table.md').rename('out/notes.md')
    assert probe() == probe() == 0
    before = (here / 'out/predictions.npz').read_bytes()
    assert probe('--backbone', 'resnet10t', checkpoint='random') == 1
    assert 'another model' in capsys.readouterr().err
    assert (here / 'out/predictions.npz').read_bytes() == before
    assert (here / 'out/notes.md').read_text() == 'mine'


def test_a_probe_of_format_1_is_updated_and_its_lineage_is_partial(format1):
    checkpoint = json.loads((format1 / 'probe/results.json').read_text())['checkpoint']
    assert main(['probe', checkpoint, '--data-root', 'images', '--out', 'probe']) == 0
    assert 'is partial' in (format1 / 'probe/table.md').read_text()


@pytest.mark.parametrize(
    'options, message',
    [
        (['--fractions', '10'], 'Write 0.1 for 10%'),
        (['--seeds', '-1'], 'A seed must be'),
        (['--patient-pattern', '('], 'no regular expression'),
        (['--grades', '0', '1'], 'Name every class once'),
        (['--out', 'model.pth'], 'model.pth'),
    ],
)
def test_bad_options_get_one_line(here, capsys, options, message):
    assert probe(*options) == 1
    assert message in capsys.readouterr().err
