import subprocess
import sys
import types

import numpy as np
import pytest

from focus_plugin import doctor
from focus_plugin.apis.train import load_config
from focus_plugin.cli import main
from focus_plugin.datasets.phantoms import render_chest
from focus_plugin.evaluation.results import Results
from focus_plugin.images import read_image, write_png
from focus_plugin.reports.preview import Preview


def test_help_imports_nothing_heavy():
    code = 'import sys, focus_plugin.cli as c; c.build_parser().format_help(); print(*sys.modules)'
    loaded = subprocess.check_output([sys.executable, '-c', code], text=True).split()
    assert not {'numpy', 'torch', 'cv2', 'pandas', 'mmengine'} & set(loaded)


def test_the_demo_ends_with_the_accuracy_of_its_own_classifiers(tmp_path, capsys):
    assert main(['demo', '--quick', '--out', str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert 'Synthetic chest slices' in printed
    for line, arm in zip(printed.splitlines()[-3:], ['unguided', 'control', 'guided'], strict=True):
        results = Results.load(tmp_path / arm)
        right = results.fits[0].probabilities['test'].argmax(1) == results.splits['test'].labels
        assert f'| {100 * right.mean():.1f} [' in line
        assert results.maps_used == (0 if arm == 'unguided' else 16)
    for name in ('preview.png', 'result.png'):
        colourfulness = np.ptp(read_image(tmp_path / name), axis=2)
        assert (colourfulness > 80).sum() > 200 and (tmp_path / name).stat().st_size < 300_000

    (tmp_path / 'export.csv').write_text('mine')
    assert main(['demo', '--quick', '--out', str(tmp_path)]) == 1
    assert main(['demo', '--quick', '--out', str(tmp_path / 'guided')]) == 1
    assert (tmp_path / 'export.csv').read_text() == 'mine'


def test_a_chest_phantoms_class_changes_only_what_the_gaze_rests_on():
    for seed in range(5):
        images, fixations = zip(
            *(render_chest(label, 96, np.random.default_rng(seed)) for label in range(4)),
            strict=True,
        )
        differing = np.argwhere(np.ptp(images, axis=0) > 5)[:, ::-1]
        assert 30 < len(differing) < 0.04 * 96**2
        assert np.abs(differing.mean(0) - fixations[0][:, :2].mean(0)).max() < 3


def test_preview_shows_guided_views_keeping_more(knees):
    cfg = load_config(
        'byol_focus_knee', knees / 'images', knees / 'maps', None, {'FocusViews.mask': None}
    )
    kept = {'guided': [], 'unguided': []}
    for row in Preview(cfg).rows(images=10, views=4):
        assert row[1][1] == 'gaze'
        for _, caption, _ in row[2:]:
            kept[caption.split(':')[0]].append(int(caption.split()[1][:-1]))
    assert len(kept['guided']) == 40 and min(kept['guided']) >= 72 > min(kept['unguided'])
    assert np.mean(kept['guided']) > np.mean(kept['unguided'])


@pytest.mark.parametrize('name', ['byol_focus', 'byol_default', 'simclr_searched', 'finetune'])
def test_preview_shows_any_shipped_pipeline(name, knees, tmp_path):
    flags = ['--data-root', str(knees / 'images'), '--gaze-root', str(knees / 'template.png')]
    assert main(['preview', f'{name}_knee', *flags, '--out', str(tmp_path / 'a.png')]) == 0
    assert read_image(tmp_path / 'a.png').shape[0] > 6 * 160


def test_doctor_passes_here(capsys):
    assert main(['doctor']) == 0
    assert 'cores' in capsys.readouterr().out


def test_doctor_names_clashes_and_a_missing_libgl(monkeypatch):
    monkeypatch.setattr(doctor, '_installed', lambda names: dict.fromkeys(names[:2], '1.0'))
    failed = types.SimpleNamespace(returncode=1, stderr='ImportError: libGL.so.1: cannot open')
    monkeypatch.setattr(subprocess, 'run', lambda *_, **__: failed)
    problems = '\n'.join(doctor.examine()[1])
    assert 'pip uninstall mmcv-lite mmcv,' in problems and '`cv2`' not in problems
    assert 'libGL' in problems and '--no-deps opencv-python-headless' in problems


def test_preview_prints_what_guided_and_unguided_views_keep(knees, tmp_path, capsys):
    side = read_image(next((knees / 'images').rglob('*.png'))).shape[0]
    write_png(tmp_path / 'flat.png', np.full((side, side), 255, np.uint8))
    # A box of half the side hides a quarter of a flat map wherever it lies, so guidance shrinks it.
    box = f'scale={side} crop=None mask=None degrees=0 cutout.size={side // 2},{side // 2}'
    flags = ['--data-root', str(knees / 'images'), '--gaze-root', str(tmp_path / 'flat.png')]
    flags += ['--out', str(tmp_path / 'a.png'), '--cfg-options']
    assert (
        main(['preview', 'byol_focus_knee', *flags, *(f'FocusViews.{o}' for o in box.split())]) == 0
    )
    *table, guided, unguided, _ = capsys.readouterr().out.splitlines()
    assert any(line.split()[:2] == ['train', '20'] for line in table)
    assert guided.startswith('300 guided views keep 9') and '300 fell back' in guided
    assert unguided.startswith('300 unguided views keep 75% of the gaze on average')


def test_preview_replaces_only_its_own_unedited_picture(knees, tmp_path):
    out = tmp_path / 'a.png'
    flags = ['--data-root', str(knees / 'images'), '--gaze-root', str(knees / 'maps')]
    command = ['preview', 'byol_default_knee', *flags, '--images', '1', '--out', str(out)]
    for _ in ("a user's file", 'an edited preview'):
        write_png(out, np.zeros((8, 8), np.uint8))
        assert main(command) == 1 and read_image(out).shape == (8, 8, 3)
        assert main([*command, '--overwrite']) == 0
    first = out.read_bytes()
    assert main([*command, '--seed', '1']) == 0 and out.read_bytes() != first
    assert main(['gaze', 'template', 'centre', '--out', str(template := tmp_path / 'b.png')]) == 0
    assert main([*command, '--out', str(template)]) == 1
