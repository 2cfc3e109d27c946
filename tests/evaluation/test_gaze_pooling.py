"""GazePooling as a neck, in the probe and in fine-tuning, and `focus gaze fit`.

Every image has six coloured squares. Its class is the colour of the one with a white centre, so
the mean of an image says little, and a map of that square says everything.
"""

import json
import shutil

import numpy as np
import pytest
import torch

from focus_plugin.apis.gaze_fit import fit_predictor
from focus_plugin.apis.gaze_predict import predict_maps
from focus_plugin.apis.predict import class_probabilities
from focus_plugin.apis.probe import probe
from focus_plugin.apis.train import load_config, train
from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.cli import main
from focus_plugin.errors import FocusError
from focus_plugin.evaluation import features
from focus_plugin.evaluation.data import LabelledData
from focus_plugin.evaluation.results import Results
from focus_plugin.evaluation.saliency_scoring import score_folders
from focus_plugin.gaze.maps import read_map, write_map
from focus_plugin.images import content_digest, find_images, resize, write_png
from focus_plugin.lineage import Lineage
from focus_plugin.models import gaze_head
from focus_plugin.models.gaze_pooling import GazePooling
from focus_plugin.models.preprocessing import Preprocessing
from focus_plugin.models.stored import as_checkpoint, build_module

COLOURS = dict(blue=(255, 0, 0), green=(0, 255, 0), red=(0, 0, 255))
HEIGHT, WIDTH, CELL = 32, 48, 16
MAPS = 24
BACKBONE = dict(
    type='ResNet',
    depth=18,
    base_channels=8,
    stem_channels=8,
    num_stages=2,
    strides=(1, 2),
    dilations=(1, 1),
    out_indices=(1,),
)


def paint(label, rng):
    image = rng.integers(0, 40, (HEIGHT, WIDTH, 3), np.uint8)
    heat = np.zeros((HEIGHT, WIDTH))
    marked = rng.integers(6)
    for cell in range(6):
        top, left = CELL * (cell // 3), CELL * (cell % 3)
        square = np.s_[top + 1 : top + 15, left + 1 : left + 15]
        colour = COLOURS[label if cell == marked else rng.choice(list(COLOURS))]
        image[square] = np.multiply(colour, rng.uniform(0.4, 1))
        if cell == marked:
            image[top + 6 : top + 10, left + 6 : left + 10] = 255
            heat[square] = 1
    return image, heat


@pytest.fixture(scope='module', autouse=True)
def short_fit():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gaze_head, '_STEPS', 40)
        yield


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    """`images/`, maps of them all in `every_map/`, 24 training maps in `maps/`, and `net.pth`."""
    root, rng = tmp_path_factory.mktemp('squares'), np.random.default_rng(0)
    for split, count in dict(train=45, val=18, test=30).items():
        for index in range(count):
            label = list(COLOURS)[index % 3]
            image, heat = paint(label, rng)
            name = f'{split}/{label}/{split}{index}.png'
            write_png(root / 'images' / name, image)
            write_map(root / 'every_map' / name, heat)
            if split == 'train' and index < MAPS:
                write_map(root / 'maps' / name, heat)
    torch.manual_seed(0)
    settings = dict(type='ImageClassifier', backbone=BACKBONE)
    preprocessing = Preprocessing([], [64.0] * 3, [64.0] * 3, True).resized((HEIGHT, WIDTH))
    model = build_module(settings)
    checkpoint = as_checkpoint(model, settings, preprocessing, lineage=Lineage().to_dict())
    torch.save(checkpoint, root / 'net.pth')
    return root


def probed(root, out, data=None, **options):
    options = dict(fractions=[1], seeds=[0], layers=[1]) | options
    probe(root / 'net.pth', data or root / 'images', out, **options)
    return Results.load(out)


def accuracy(results):
    return results.estimates()['test', 1, 'accuracy'].summary()['mean']


def peaks_on_the_square(predicted, true):
    hits = []
    for name in find_images(true):
        peak = resize(read_map(predicted / name), HEIGHT, WIDTH).argmax()
        hits.append(read_map(true / name).flat[peak])
    return np.mean(hits)


@pytest.fixture(scope='module')
def guided(root):
    return probed(root, root / 'guided', pool='gaze', gaze_root=root / 'maps')


def test_the_neck_gives_the_weighted_and_the_plain_mean():
    neck = GazePooling([3, 5], pooled_indices=[1]).eval()
    fine, coarse = torch.rand(2, 3, 4, 6), torch.rand(2, 5, 2, 3)
    maps = neck.maps((fine, coarse)).detach().numpy()
    assert maps.shape == (2, 8, 12)
    weights = maps.reshape(2, 1, 2, 4, 3, 4).sum(axis=(3, 5))
    expected = [(coarse.numpy() * weights).sum(axis=(2, 3)), coarse.numpy().mean(axis=(2, 3))]
    np.testing.assert_allclose(neck((fine, coarse))[0], np.hstack(expected), atol=1e-6)


def test_an_image_without_a_map_adds_nothing_to_the_loss():
    neck, inputs, maps = GazePooling(3).eval(), torch.rand(3, 3, 4, 4), torch.rand(3, 8, 8)
    maps[1:] = 0
    assert neck.loss(inputs, maps).item() == pytest.approx(neck.loss(inputs[:1], maps[:1]).item())
    assert neck.loss(inputs[1:], maps[1:]).item() == 0


def test_the_neck_refuses_tokens_and_training_without_maps():
    with pytest.raises(FocusError, match='featmap'):
        GazePooling(8)((torch.rand(2, 8),))
    neck = GazePooling(8)
    with pytest.raises(FocusError, match='GazePoolingHook'):
        for _ in range(30):
            neck((torch.rand(2, 8, 2, 2),))


def test_guided_pooling_beats_the_plain_mean_and_both_controls(root, guided, tmp_path):
    assert accuracy(guided) >= 95
    assert guided.maps_used == MAPS
    assert f'labels: {MAPS}.' in (root / 'guided/table.md').read_text()
    assert accuracy(probed(root, tmp_path / 'plain')) <= 85
    for control in ('mean', 'shuffled'):
        options = dict(pool='gaze', gaze_root=root / 'maps', control=control)
        assert accuracy(probed(root, tmp_path / control, **options)) <= 85


def test_held_out_maps_never_reach_the_probe_and_nothing_is_extracted_twice(
    root, guided, tmp_path, monkeypatch
):
    maps = shutil.copytree(root / 'maps', tmp_path / 'maps')
    for name in find_images(root / 'images'):
        if not name.startswith('train'):
            (maps / name).parent.mkdir(parents=True, exist_ok=True)
            (maps / name).write_bytes(b'unreadable')
    run_network = features.run_network
    extracted = []

    def watched(*args):
        for batch, output in run_network(*args):
            extracted.append(len(batch.images))
            yield batch, output

    monkeypatch.setattr(features, 'run_network', watched)
    again = probed(root, tmp_path / 'out', pool='gaze', gaze_root=maps)
    assert not extracted
    np.testing.assert_array_equal(*(r.fits[0].probabilities['test'] for r in (again, guided)))
    probed(root, tmp_path / 'smaller', size=16)
    assert sum(extracted) == 93


def test_the_saved_classifier_is_the_probe(root, guided, tmp_path):
    files = [root / 'images' / path for path in guided.splits['test'].paths]
    classes, probabilities = class_probabilities(root / 'guided/classifier.pth', files)
    assert classes == list(COLOURS)
    np.testing.assert_allclose(probabilities, guided.fits[0].probabilities['test'], atol=0.03)

    lineage = Lineage.of_checkpoint(read_checkpoint(root / 'guided/classifier.pth'), 'it')
    assert lineage.map_digests == {
        content_digest(root / 'images' / name) for name in find_images(root / 'maps')
    }
    assert len(lineage.label_digests) == len(lineage.digests) == 45

    command = ['cam', root / 'guided/classifier.pth', '--images', root / 'images/test/red']
    for method in ('cam', 'pooling'):
        assert main([*map(str, command), '--out', str(tmp_path / method), '--method', method]) == 0
    assert peaks_on_the_square(tmp_path / 'pooling/maps', root / 'every_map/test/red') >= 0.9


def test_validation_falls_back_to_the_plain_mean(root, tmp_path):
    """The template shows a corner, where a wrong colour is as likely as the right one."""
    rng = np.random.default_rng(0)
    for name in find_images(root / 'images'):
        image = rng.integers(0, 40, (HEIGHT, WIDTH, 3), np.uint8)
        image[:, -4:] = COLOURS[name.split('/')[1]]
        # In training alone, the corner gives the class away.
        corner = name.split('/')[1] if name.startswith('train') else rng.choice(list(COLOURS))
        image[:3, :3] = COLOURS[corner]
        write_png(tmp_path / 'images' / name, image)
    template = np.zeros((HEIGHT, WIDTH))
    template[:3, :3] = 1
    write_map(tmp_path / 'corner.png', template)
    options = dict(pool='gaze', gaze_root=tmp_path / 'corner.png', layers=[1, 2])
    results = probed(root, tmp_path / 'out', tmp_path / 'images', **options)
    assert (results.fits[0].details['pooling'], results.maps_used) == ('mean', 1)
    files = [tmp_path / 'images' / path for path in results.splits['test'].paths]
    probabilities = class_probabilities(tmp_path / 'out/classifier.pth', files)[1]
    np.testing.assert_allclose(probabilities, results.fits[0].probabilities['test'], atol=0.03)


def test_each_fold_learns_from_its_own_maps_and_findings_have_their_own_outputs(root, tmp_path):
    rows = ['image,Finding Labels']
    for number, name in enumerate(find_images(root / 'images')[:60]):
        for folder in ('images', 'every_map'):
            (tmp_path / folder).mkdir(exist_ok=True)
            shutil.copyfile(root / folder / name, tmp_path / folder / f'{number}.png')
        colour = name.split('/')[1]
        rows.append(f'{number}.png,{colour}' + '|not_red' * (colour != 'red'))
    (tmp_path / 'images/labels.csv').write_text('\n'.join(rows))
    assert main(['split', str(tmp_path / 'images'), '--folds', '3']) == 0
    options = dict(pool='gaze', gaze_root=tmp_path / 'every_map')
    results = probed(root, tmp_path / 'out', tmp_path / 'images', **options)
    assert len(set(results.splits['test'].paths)) == 60
    assert results.multi_label and results.estimates()['test', 1, 'auc'].summary()['mean'] > 90

    # Without the maps of fold 0's held-out images, fold 0 comes out the same.
    fold = LabelledData.folds_of(tmp_path / 'images')[0]
    for path in fold.splits['val'].paths + fold.splits['test'].paths:
        (tmp_path / 'every_map' / path).unlink()
    alone = probed(root, tmp_path / 'alone', fold, **options).fits[0].probabilities['test']
    np.testing.assert_allclose(
        alone, results.fits[0].probabilities['test'][: len(alone)], atol=1e-4
    )
    saved = class_probabilities(tmp_path / 'out/classifier.pth', fold.files('test'))[1]
    np.testing.assert_allclose(saved, alone, atol=0.03)


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(pool='gaze'), 'needs --gaze-root'),
        (dict(control='mean'), 'needs --pool gaze'),
        (dict(pool='gaze', gaze_root='absent'), 'no maps at'),
        (dict(pool='gaze', gaze_root='every_map/test'), 'has no map'),
        (dict(layers=[3]), 'layers 1 to 2'),
    ],
)
def test_bad_pooling_options_write_nothing(root, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(root)
    with pytest.raises(FocusError, match=message):
        probed(root, tmp_path / 'out', **options)
    assert not (tmp_path / 'out').exists()


def test_a_fitted_predictor_finds_the_square_in_new_images(root, tmp_path, capsys):
    images, predictor = root / 'images', tmp_path / 'predictor.pth'
    command = f'gaze fit --images {images} --recorded {root / "maps"} --out {predictor}'.split()
    command += ['--backbone', str(root / 'net.pth')]
    predictor.write_text('mine')
    assert main(command) == 1
    assert predictor.read_text() == 'mine'
    assert main([*command, '--overwrite']) == 0
    assert 'on 4 held-out images, where the mean training map has' in capsys.readouterr().out
    assert main([*command, '--backbone', 'random']) == 1
    assert 'another model' in capsys.readouterr().err

    assert predict_maps(predictor, images, tmp_path / 'maps').predicted == 93
    scores = score_folders([tmp_path / 'maps'], root / 'every_map', images, baselines=False)
    assert len(scores.left_out) == MAPS - 4
    assert scores.means()['CC'].item() > 0.7


def test_a_predictor_that_the_mean_map_beats_is_refused(root, tmp_path):
    """Every map is the same but for noise, so no image can tell more than their mean."""
    rng = np.random.default_rng(0)
    common = rng.random((HEIGHT, WIDTH))
    for name in find_images(root / 'maps'):
        write_map(tmp_path / 'maps' / name, common + 0.1 * rng.random((HEIGHT, WIDTH)))
    predictor = tmp_path / 'predictor.pth'
    score = fit_predictor(root / 'images', tmp_path / 'maps', predictor, root / 'net.pth')
    assert score.cc < 0.9 < score.mean_map_cc
    with pytest.raises(FocusError, match='--ignore-score'):
        predict_maps(predictor, root / 'images/val', tmp_path / 'out')
    assert not (tmp_path / 'out').exists()
    assert predict_maps(predictor, root / 'images/val', tmp_path / 'out', ignore_score=True)


def fine_tune(root, work_dir, gaze_root, hooks=(), epochs=1, **model):
    load, small = dict(type='LoadMedicalImage'), dict(num_workers=0, persistent_workers=False)
    untrained = {'model.backbone.init_cfg': None}
    cfg = load_config('gaze_pooling_vit', root / 'images', gaze_root, work_dir, untrained)
    cfg.model.update(model)
    cfg.data_preprocessor.num_classes = 3
    cfg.model.backbone = {**BACKBONE, 'num_stages': 1, 'strides': [1], 'dilations': [1]}
    cfg.model.backbone.out_indices = (0,)
    cfg.model.neck.in_channels = [8]
    cfg.model.head.update(in_channels=16, num_classes=3)
    cfg.train_dataloader.update(batch_size=9, **small)
    cfg.train_dataloader.dataset.pipeline = [
        load,
        dict(type='LoadGazeMap', gaze_root=str(gaze_root), allow_missing=True),
        dict(type='RandomFlip', prob=0.5),
        dict(type='PackInputsWithGaze'),
    ]
    for loader in (cfg.val_dataloader, cfg.test_dataloader):
        loader.update(small)
        loader.dataset.pipeline = [load, dict(type='PackInputs')]
    cfg.train_cfg.update(max_epochs=epochs, val_interval=epochs)
    cfg.optim_wrapper.update(dtype='float32', optimizer=dict(type='AdamW', lr=0.02))
    cfg.default_hooks.logger.interval = 1
    cfg.custom_hooks += list(hooks)
    cfg.log_level = 'ERROR'
    runner = train(cfg)
    lines = next(work_dir.rglob('scalars.json')).read_text().splitlines()
    return runner.model.eval(), [entry for entry in map(json.loads, lines) if 'loss' in entry]


def test_fine_tuning_learns_the_map_from_some_images_also_with_grm(root, tmp_path):
    grm = dict(type='GuidedRandomMaskHook')
    model, log = fine_tune(root, tmp_path, root / 'maps', [grm], epochs=3)
    assert model.neck.maps_used == MAPS
    assert all('loss_gaze' in entry for entry in log)
    command = ['cam', str(tmp_path / 'epoch_3.pth'), '--images', str(root / 'images/test')]
    assert main([*command, '--method', 'pooling', '--out', str(tmp_path / 'cam')]) == 0
    assert peaks_on_the_square(tmp_path / 'cam/maps', root / 'every_map/test') >= 0.9


def test_fine_tuning_takes_a_template_and_mixup(root, tmp_path):
    template = root / 'maps' / find_images(root / 'maps')[0]
    mixup = dict(augments=[dict(type='Mixup', alpha=0.8)])
    model, log = fine_tune(root, tmp_path, template, train_cfg=mixup)
    assert model.neck.maps_used == 1
    assert all(entry['loss_gaze'] > 0 for entry in log)
