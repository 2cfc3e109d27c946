"""Training a predictor through the Runner, and `focus gaze predict`."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from scipy.stats import entropy, pearsonr

from focus_plugin.apis.gaze_predict import Predicted, Predictor, predict_maps
from focus_plugin.apis.train import load_config, train
from focus_plugin.datasets.gaze_maps import GazeMapDataset
from focus_plugin.datasets.phantoms import write_phantoms
from focus_plugin.errors import FocusError
from focus_plugin.evaluation.saliency_scoring import score_folders
from focus_plugin.gaze import predicted_folder
from focus_plugin.gaze.maps import read_map, write_map
from focus_plugin.gaze.trackers.importing import import_gaze
from focus_plugin.gaze.trackers.options import ImportOptions
from focus_plugin.images import content_digest, find_images, read_image, resize, write_png
from focus_plugin.lineage import Lineage
from focus_plugin.models.gaze_head import kl_cc_losses
from focus_plugin.models.gaze_predictor import GazePredictor

TINY = {
    'model.width': 4,
    'PackGazeInputs.size': 32,
    'train_dataloader.batch_size': 4,
    'train_dataloader.num_workers': 0,
    'val_dataloader.num_workers': 0,
    'log_level': 'ERROR',
}


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    """Phantoms, with gaze on 40 of the 44 in train/ and on all of test/."""
    root = tmp_path_factory.mktemp('predictor')
    fixations = write_phantoms(root / 'images', {'test': 10, 'train': 44}, size=48)
    rows = [f'{name},{x},{y},{ms}' for name in list(fixations)[:50] for x, y, ms in fixations[name]]
    (root / 'gaze.csv').write_text('\n'.join(['image,x,y,duration_ms', *rows]))
    import_gaze([root / 'gaze.csv'], root / 'images', root / 'recorded', ImportOptions(sigma=0.04))
    return root


def trained(root, work_dir, options):
    config = load_config(
        'gaze_paper_knee', root / 'images', root / 'recorded', work_dir, TINY | options
    )
    return work_dir / f'epoch_{train(config).max_epochs}.pth'


@pytest.fixture(scope='module')
def checkpoint(root):
    options = {
        'model.loss': 'kl_cc',
        'train_cfg.max_epochs': 10,
        'optim_wrapper.optimizer.lr': 0.02,
    }
    return trained(root, root / 'run', options)


def maps_in(folder):
    return {name: (folder / name).read_bytes() for name in find_images(folder)}


def test_the_loss_is_kl_plus_one_minus_cc():
    logits, gaze = torch.randn(2, 6, 7, generator=torch.manual_seed(0)), torch.rand(2, 6, 7)
    gaze[0, :3], gaze[1] = 0, 0
    density, target = logits[0].flatten().softmax(0).numpy(), gaze[0].flatten().numpy()
    losses = kl_cc_losses(logits, gaze)
    assert losses['loss_kl'].item() == pytest.approx(entropy(target, density) / 2, rel=1e-4)
    assert losses['loss_cc'].item() == pytest.approx(
        (1 - pearsonr(target, density)[0]) / 2, rel=1e-4
    )


@pytest.mark.parametrize(
    'backbone',
    [
        None,
        dict(type='ResNet', depth=18, base_channels=8, stem_channels=8, out_indices=(0, 1, 2, 3)),
    ],
)
def test_a_map_has_the_size_of_any_input(backbone):
    maps = GazePredictor(width=4, backbone=backbone).eval()(torch.randn(2, 3, 45, 70))
    assert maps.shape == (2, 45, 70)
    assert maps.min() > 0
    assert maps.amax(dim=(1, 2)).tolist() == [1, 1]


def test_a_backbone_with_one_scale_is_refused():
    with pytest.raises(FocusError, match='out_indices'):
        GazePredictor(backbone=dict(type='ResNet', depth=18, base_channels=8))


def paths_of(root, gaze_root, split):
    dataset = GazeMapDataset(str(root / 'images'), str(gaze_root), split)
    return {dataset.get_data_info(index)['img_path'] for index in range(len(dataset))}


@pytest.mark.parametrize('inside', ['', 'train'])
def test_a_tenth_of_the_training_images_with_maps_is_held_out(root, inside):
    training, validation = (paths_of(root, root / 'recorded' / inside, s) for s in ('train', 'val'))
    assert (len(training), len(validation), len(training | validation)) == (36, 4, 40)
    assert all('/images/train/' in path for path in training | validation)


def test_validation_is_val_with_maps_or_whole_patients(root, tmp_path):
    for name in ('images', 'recorded'):
        shutil.copytree(root / name, tmp_path / name)
    names = find_images(tmp_path / 'recorded/train')
    rows = [f'train/{name},0,p{index // 4}' for index, name in enumerate(names)]
    (tmp_path / 'images/labels.csv').write_text('\n'.join(['image,label,patient', *rows]))
    held = paths_of(tmp_path, tmp_path / 'recorded', 'val')
    assert len(held) == 4
    assert len({names.index(path.partition('/train/')[2]) // 4 for path in held}) == 1

    for name in ('images', 'recorded'):
        (tmp_path / name / 'test').rename(tmp_path / name / 'val')
    assert [len(paths_of(tmp_path, tmp_path / 'recorded', s)) for s in ('train', 'val')] == [40, 10]


def test_a_template_is_no_training_data(root):
    with pytest.raises(FocusError, match='focus gaze import'):
        paths_of(root, root / 'gaze.csv', 'train')


def test_the_predictor_learns_more_than_the_baselines_know(root, checkpoint, tmp_path):
    command = ['gaze', 'predict', checkpoint, '--images', root / 'images', '--out', tmp_path]
    # A fresh process, which has registered nothing yet.
    subprocess.run([sys.executable, '-m', 'focus_plugin', *command], check=True)
    assert find_images(tmp_path) == find_images(root / 'images')
    scores = score_folders([tmp_path], root / 'recorded', root / 'images')
    assert len(scores.left_out) == 36
    means = scores.means()
    assert means['CC'].idxmax() == means['NSS'].idxmax() == means['KL'].idxmin() == str(tmp_path)
    learnt = {content_digest(root / 'images' / name) for name in scores.left_out}
    assert Lineage.of_maps(tmp_path / 'train').digests == learnt
    score = Predictor(checkpoint).score
    held_out = scores.table.loc[str(tmp_path), 'CC'].filter(like='train/')
    assert (score.images, score.cc) == (4, pytest.approx(held_out.mean(), abs=0.03))


def test_a_u_net_that_has_learnt_nothing_is_refused(root, tmp_path):
    options = {'train_cfg.max_epochs': 1, 'optim_wrapper.optimizer.lr': 1e-9}
    untrained = trained(root, tmp_path / 'run', options)
    with pytest.raises(FocusError, match='no better than one fixed map'):
        predict_maps(untrained, root / 'images', tmp_path / 'maps')


def test_the_papers_loss_improves_the_validation_score(root, tmp_path):
    options = {
        'train_cfg.max_epochs': 6,
        'train_cfg.val_interval': 1,
        'optim_wrapper.optimizer.lr': 0.02,
    }
    trained(root, tmp_path, options)
    lines = next(tmp_path.rglob('scalars.json')).read_text().splitlines()
    scores = [entry['gaze/CC'] for entry in map(json.loads, lines) if 'gaze/CC' in entry]
    assert scores[-1] > max(0.5, scores[0])


def test_a_pre_trained_encoder_is_not_needed_to_predict(root, tmp_path):
    small = dict(depth=18, base_channels=8, stem_channels=8)
    donor = GazePredictor(backbone=dict(type='ResNet', out_indices=(2, 3), **small)).backbone
    torch.save(donor.state_dict(), tmp_path / 'weights.pth')
    options = {f'model.backbone.{name}': value for name, value in small.items()} | {
        'model.backbone.init_cfg.checkpoint': str(tmp_path / 'weights.pth'),
        'model.backbone.frozen_stages': 0,
        'train_cfg.max_epochs': 1,
    }
    train(
        load_config(
            'gaze_resnet50_knee', root / 'images', root / 'recorded', tmp_path, TINY | options
        )
    )
    (tmp_path / 'weights.pth').unlink()
    assert torch.equal(
        Predictor(tmp_path / 'epoch_1.pth').model.backbone.conv1.weight, donor.conv1.weight
    )


def test_a_map_has_its_images_shape_and_place(root, checkpoint, tmp_path):
    name = find_images(root / 'images')[0]
    image = read_image(root / 'images' / name)
    write_png(tmp_path / 'images/square.png', image)
    write_png(tmp_path / 'images/wide.png', image.repeat(2, axis=1))
    predict_maps(checkpoint, tmp_path / 'images', tmp_path / 'maps')
    square, wide = (read_map(tmp_path / f'maps/{name}.png') for name in ('square', 'wide'))
    assert wide.min() > 0
    np.testing.assert_allclose(
        wide, resize(square, 16, 32) / resize(square, 16, 32).max(), atol=0.03
    )


def test_an_interrupted_run_continues(root, checkpoint, tmp_path, monkeypatch):
    images = shutil.copytree(root / 'images/test', tmp_path / 'images')
    predict_maps(checkpoint, images, tmp_path / 'whole', batch_size=1)
    calls = itertools.count()

    def interrupted(file, heat):
        if next(calls) >= 3:
            raise KeyboardInterrupt
        write_map(file, heat)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(predicted_folder, 'write_map', interrupted)
        predict_maps(checkpoint, images, tmp_path / 'maps', batch_size=1)
    assert predict_maps(checkpoint, images, tmp_path / 'maps', batch_size=1) == Predicted(7, 3, 0)
    assert maps_in(tmp_path / 'maps') == maps_in(tmp_path / 'whole')

    first, second = find_images(images)[:2]
    shutil.copy2(images / second, images / first)
    assert predict_maps(checkpoint, images, tmp_path / 'maps', batch_size=1) == Predicted(1, 9, 0)
    assert maps_in(tmp_path / 'maps')[first] == maps_in(tmp_path / 'whole')[second]


def test_a_corrected_map_is_kept_and_a_replaced_image_is_noticed(root, checkpoint, tmp_path):
    images, out = tmp_path / 'images', tmp_path / 'maps'
    images.mkdir()
    for index, name in enumerate(find_images(root / 'images')[:3]):
        cv2.imwrite(str(images / f'{index}.bmp'), read_image(root / 'images' / name))
        os.utime(images / f'{index}.bmp', (1, 1))
    predict_maps(checkpoint, images, out, batch_size=1)
    write_map(out / '1.png', np.eye(32))
    shutil.copy2(images / '2.bmp', images / '0.bmp')  # the same size and time
    assert predict_maps(checkpoint, images, out, batch_size=1) == Predicted(1, 1, 0, edited=1)
    assert maps_in(out)['0.png'] == maps_in(out)['2.png']

    shutil.copy2(images / '2.bmp', images / '1.bmp')
    with pytest.raises(FocusError, match=r'edited.*1\.png'):
        predict_maps(checkpoint, images, out)
    np.testing.assert_array_equal(read_map(out / '1.png'), np.eye(32))
    assert predict_maps(checkpoint, images, out, overwrite=True) == Predicted(3, 0, 0)

    (out / 'notes.txt').write_text('mine')
    with pytest.raises(FocusError, match=r'notes\.txt'):
        predict_maps(checkpoint, images, out)


def test_a_folder_and_a_predictor_of_format_1_are_continued(format1):
    predictor = next((format1 / 'predictor').glob('epoch_*.pth'))
    before, learnt = maps_in(format1 / 'predicted'), Lineage.of_maps('predicted').digests
    copies = json.loads((format1 / 'predicted/maps.json').read_text())['recorded']
    name = next(name for name in before if name not in copies)
    os.utime(format1 / 'images' / name)
    write_map(format1 / 'predicted' / name, np.eye(32))
    with pytest.raises(FocusError, match='were edited, or whose image was replaced'):
        predict_maps(predictor, 'images', 'predicted')
    (format1 / 'predicted' / name).write_bytes(before[name])
    assert predict_maps(predictor, 'images', 'predicted').predicted == 0
    assert maps_in(format1 / 'predicted') == before
    assert Lineage.of_maps('predicted').digests == learnt != set()


def test_recorded_maps_are_kept_and_never_overwritten(root, checkpoint, tmp_path):
    images, recorded = root / 'images', maps_in(root / 'recorded')
    predict_maps(checkpoint, images, tmp_path)
    assert predict_maps(checkpoint, images, tmp_path, root / 'recorded') == Predicted(0, 4, 50)
    os.utime(images / next(iter(recorded)))
    assert predict_maps(checkpoint, images, tmp_path) == Predicted(0, 4, 50)
    assert recorded.items() <= maps_in(tmp_path).items()
    # Its predictions are not taken for recorded gaze.
    assert len(paths_of(root, tmp_path, 'train')) == 36
    for out in (root / 'recorded', root / 'recorded/train'):
        with pytest.raises(FocusError, match='--recorded'):
            predict_maps(checkpoint, images, out, overwrite=True)
    assert maps_in(root / 'recorded') == recorded


def test_other_and_broken_checkpoints_change_nothing(root, checkpoint, tmp_path):
    from focus_plugin.checkpoints import read_checkpoint

    images, out = root / 'images/test', tmp_path / 'maps'
    predict_maps(checkpoint, images, out)
    before = maps_in(out)
    with pytest.raises(FocusError, match='another model'):
        predict_maps(checkpoint.with_name('epoch_5.pth'), images, out)
    assert maps_in(out) == before

    (tmp_path / 'cut.pth').write_bytes(checkpoint.read_bytes()[:2000])
    with pytest.raises(FocusError, match=r'cut\.pth'):
        predict_maps(tmp_path / 'cut.pth', images, tmp_path / 'new')
    assert not (tmp_path / 'new').exists()

    diverged = read_checkpoint(checkpoint)
    diverged['state_dict']['head.bias'].fill_(torch.nan)
    torch.save({key: diverged[key] for key in ('meta', 'state_dict')}, tmp_path / 'nan.pth')
    with pytest.raises(FocusError, match=r'nan\.pth'):
        predict_maps(tmp_path / 'nan.pth', images, tmp_path / 'new')
    assert not list(tmp_path.glob('new/**/*.png'))
