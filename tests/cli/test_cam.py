import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmpretrain.registry import MODELS
from pydicom import examples

from focus_plugin.apis import cam as cam_api
from focus_plugin.cli import main
from focus_plugin.gaze.maps import read_map
from focus_plugin.images import write_png
from focus_plugin.lineage import Lineage
from focus_plugin.models.stored_pipeline import build_stored_pipeline

LOAD = dict(type='LoadMedicalImage')
RESIZE = dict(type='Resize', scale=(96, 96))
VGG = dict(type='VGG', depth=11, num_stages=2, dilations=(1, 1), out_indices=(1,))
MODEL = dict(
    type='ImageClassifier',
    backbone=VGG,
    neck=dict(type='GlobalAveragePooling'),
    head=dict(type='LinearClsHead', num_classes=2, in_channels=128),
)
SPOT = (130, 70)


def save_checkpoint(path, pipeline=(LOAD, RESIZE), sign=1.0):
    """A classifier whose map is brightness for 'lesion', and negative for 'clear'."""
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        weights = MODELS.build(MODEL).state_dict()
    for tensor in weights.values():
        tensor.zero_()
        if tensor.ndim == 4:
            tensor[0, 0, 1, 1] = 1
    weights['head.fc.weight'][:, 0] = torch.tensor([-sign, sign])
    loader = dict(dataset=dict(pipeline=[*pipeline, dict(type='PackInputs')]))
    meta = dict(
        cfg=Config(dict(model=MODEL, val_dataloader=loader)).pretty_text,
        dataset_meta=dict(classes=('clear', 'lesion')),
        focus=dict(format=1, images={'train/a.png': 'a' * 32}),
    )
    torch.save(dict(state_dict=weights, meta=meta), path)
    return path


@pytest.fixture
def images(tmp_path):
    ys, xs = np.indices((128, 256))
    spot = 255 * np.exp(-((xs - SPOT[0]) ** 2 + (ys - SPOT[1]) ** 2) / 200)
    write_png(tmp_path / 'images/train/lesion/a b.png', np.roll(spot, 20, 1).astype(np.uint8))
    return tmp_path / 'images'


def cam(images, *arguments):
    return main(
        ['cam', *map(str, arguments), '--images', str(images), '--out', str(images.parent / 'out')]
    )


@pytest.mark.parametrize(
    'pipeline',
    [
        [LOAD, RESIZE],
        [dict(LOAD, max_side=200), dict(type='Resize', scale=(96, 96), keep_ratio=True)],
        [
            LOAD,
            dict(type='ResizeEdge', scale=96, backend='pillow'),
            dict(type='CenterCrop', crop_size=80),
        ],
        [LOAD, dict(type='Pad', size=(300, 300)), RESIZE],
        [LOAD, dict(type='RandomFlip', prob=0.6), dict(type='RandomCrop', crop_size=(120, 200))],
        [dict(type='LoadImageFromFile'), RESIZE],
    ],
)
def test_the_map_lies_on_the_whole_image_whatever_the_pipeline(tmp_path, images, pipeline):
    assert cam(images, save_checkpoint(tmp_path / 'a.pth', pipeline)) == 0
    heat = read_map(tmp_path / 'out/maps/train/lesion/a b.png')
    assert heat.shape == (128, 256)
    ys, xs = np.indices(heat.shape)
    centre = np.average(xs, weights=heat), np.average(ys, weights=heat)
    np.testing.assert_allclose(centre, (SPOT[0] + 20, SPOT[1]), atol=1)


def test_the_map_is_the_papers_formula_and_what_was_cropped_is_zero(tmp_path, images):
    pixels = np.random.default_rng(0).integers(0, 256, (128, 256), np.uint8)
    write_png(images / 'noise.png', pixels)
    pipeline = [LOAD, dict(type='CenterCrop', crop_size=128)]
    assert cam(images, save_checkpoint(tmp_path / 'a.pth', pipeline)) == 0
    pooled = pixels[:, 64:192].reshape(32, 4, 32, 4).max((1, 3)).astype(np.float32)
    expected = np.pad(cv2.resize(pooled - pooled.min(), (128, 128)), [(0, 0), (64, 64)])
    found = read_map(tmp_path / 'out/maps/noise.png')
    np.testing.assert_allclose(found, expected / expected.max(), atol=0.03)


def test_maps_feed_the_focus_transforms_and_name_their_source(tmp_path, images):
    shutil.copy(examples.get_path('ct'), images / 'scan.dcm')
    assert cam(images, save_checkpoint(tmp_path / 'a.pth')) == 0
    maps = dict(type='LoadGazeMap', gaze_root=str(tmp_path / 'out/maps'), img_root=str(images))
    for name in ('scan.dcm', 'train/lesion/a b.png'):
        sample = build_stored_pipeline([LOAD, maps])(dict(img_path=str(images / name)))
        assert np.corrcoef(sample['gaze_map'].ravel(), sample['img'][..., 0].ravel())[0, 1] > 0.9
    manifest = json.loads((tmp_path / 'out/maps/maps.json').read_text())
    assert manifest['source'] == 'cam'
    for folder in ('maps', 'maps/train'):
        assert Lineage.of_maps(tmp_path / 'out' / folder).label_digests == {'a' * 32}


def test_two_checkpoints_side_by_side_for_one_class(tmp_path, images, capsys):
    first, second = (
        save_checkpoint(tmp_path / 'a.pth'),
        save_checkpoint(tmp_path / 'b.pth', sign=-1),
    )
    assert cam(images, first, second, '--class', 'lesion') == 0
    assert 'maps_2. 1 are empty' in capsys.readouterr().out
    sheet = cv2.imread(str(tmp_path / 'out/overlays/train/lesion/a b.png'))
    *tiles, bar = np.split(sheet, [260, 520, 780], axis=1)
    assert [np.ptp(tile, axis=2).max() > 50 for tile in tiles] == [False, True, False]
    assert np.ptp(bar, axis=2).max() > 50


def test_overlays_name_the_true_label_and_the_run(tmp_path, images, monkeypatch):
    captions, sheet = [], cam_api.contact_sheet

    def spy(rows, **options):
        captions.append([caption.splitlines() for _, caption in rows[0]])
        return sheet(rows, **options)

    monkeypatch.setattr(cam_api, 'contact_sheet', spy)
    for arm in ('plain', 'guided'):
        (tmp_path / arm / 'seed0').mkdir(parents=True)
    runs = [save_checkpoint(tmp_path / arm / 'seed0/best.pth') for arm in ('plain', 'guided')]
    assert cam(images, *runs) == 0
    assert [lines[0] for lines in captions[-1]] == ['True label', 'plain', 'guided']
    assert captions[-1][0][1] == 'lesion'

    (tmp_path / 'truth.csv').write_text('image,label,split\ntrain/lesion/a b.png,clear,train\n')
    options = '--names', 'Nº 1', 'Nº 2', '--ann-file', tmp_path / 'truth.csv'
    assert cam(images, *runs, *options) == 0
    assert [captions[-1][0][1], captions[-1][2][0]] == ['clear', 'Nº 2']

    (images / 'train/lesion').rename(images / 'train/ward 3')
    assert cam(images, *runs) == 0
    assert captions[-1][0] == ['Image']


def test_maps_of_format_1_are_made_again_as_they_were(format1):
    before = read_map('cams/maps/phantom00015.png')
    command = ['cam', 'classifier/epoch_1.pth', '--images', 'images/test/0', '--out', 'cams']
    assert main([*command, '--overwrite']) == 0
    np.testing.assert_allclose(read_map('cams/maps/phantom00015.png'), before, atol=0.02)


def test_bad_input_gets_one_line_and_destroys_nothing(tmp_path, images, capsys):
    checkpoint = save_checkpoint(tmp_path / 'a.pth')

    def refused(*arguments, folder=images):
        assert cam(folder, *arguments) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    (tmp_path / 'cut.pth').write_bytes(checkpoint.read_bytes()[:999])
    assert 'cut.pth is damaged' in refused(tmp_path / 'cut.pth')
    assert 'clear, lesion' in refused(checkpoint, '--class', 'tumour')
    assert 'Set target_layer' in refused(checkpoint, '--target-layer', 'nope')
    assert 'does not pool by a map' in refused(checkpoint, '--method', 'pooling')
    assert 'NaN' in refused(save_checkpoint(tmp_path / 'nan.pth', sign=float('nan')))
    (tmp_path / 'none').mkdir()
    assert 'holds no images' in refused(checkpoint, folder=tmp_path / 'none')
    assert main(['cam', str(checkpoint), '--images', str(images), '--out', str(images)]) == 1
    assert 'overlaps' in capsys.readouterr().err

    assert cam(images, checkpoint) == 0  # The failures left nothing in its way.
    (tmp_path / 'out/.focus-draft/overlays').mkdir(parents=True)  # A killed command leaves this.
    assert cam(images, checkpoint) == 0
    assert not (tmp_path / 'out/.focus-draft').exists()
    assert 'another model' in refused(save_checkpoint(tmp_path / 'b.pth', sign=2))
    earlier = tmp_path / 'out/maps/train/lesion/a b.png'
    earlier.write_bytes(b'earlier')
    assert 'has been edited' in refused(checkpoint)
    for number in range(8):
        shutil.copy(images / 'train/lesion/a b.png', images / f'train/lesion/b{number}.png')
    (images / 'zero bytes.png').touch()
    assert 'zero bytes.png' in refused(checkpoint, '--overwrite')
    assert earlier.read_bytes() == b'earlier'
    (images / 'zero bytes.png').unlink()
    assert cam(images, checkpoint, '--overwrite') == 0
    assert read_map(earlier).any()
    (tmp_path / 'out/maps/mine.png').touch()
    assert 'did not write (maps/mine.png)' in refused(checkpoint)
