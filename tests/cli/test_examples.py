import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from focus_plugin.cli import main
from focus_plugin.datasets.phantoms import render_knee
from tests import tiny
from tests.dicoms import write_dicom

EXAMPLES = Path(__file__).parents[2] / 'examples'
SHORT = {'train_dataloader.batch_size': 4, 'train_dataloader.num_workers': 0}
SHORT['train_cfg.max_epochs'] = 1


def test_focus_views_in_an_upstream_config(knees, tmp_path):
    small = {'model.neck.in_channels': 64, 'model.neck.hid_channels': 16, 'FocusViews.scale': 32}
    flags = ['--data-root', str(knees / 'images'), '--gaze-root', str(knees / 'maps')]
    flags += ['--work-dir', str(tmp_path), *tiny.words(tiny.BACKBONE | SHORT | small)]
    assert main(['train', str(EXAMPLES / 'byol_with_focus.py'), *flags]) == 0
    assert 'FocusViews: mean gaze kept' in tiny.log_of(tmp_path)


def test_grm_under_mmpretrains_own_script_with_spawned_workers(knees, tmp_path):
    import mmpretrain
    from mmengine.config import Config

    # That script reads `mmpretrain::` bases before any custom import can repair it.
    Config.fromfile(EXAMPLES / 'resnet_with_grm.py').dump(tmp_path / 'flat.py')
    options = {key.replace('ResNet', 'model.backbone'): v for key, v in tiny.BACKBONE.items()}
    options |= SHORT | {'model.head.in_channels': 64, 'model.head.num_classes': 5}
    options |= {'train_dataloader.num_workers': 1, 'env_cfg.mp_cfg.mp_start_method': 'spawn'}
    options['train_dataloader.dataset.data_root'] = knees / 'images'
    script = Path(mmpretrain.__file__).parent / '.mim/tools/train.py'
    flags = ['--work-dir', tmp_path, '--no-validate', *tiny.words(options)]
    subprocess.run([sys.executable, script, tmp_path / 'flat.py', *flags], check=True)
    assert float(tiny.log_of(tmp_path).split('masked_share: ')[1][:6]) > 0


def test_dicom_folder_to_report(tmp_path):
    scans, exports, out = tmp_path / 'my scans', tmp_path / 'exports', tmp_path / 'out'
    rng, labels, gaze = np.random.default_rng(0), [], []
    for index in range(36):
        grade, split = index % 2 * 4, ('train', 'train', 'val', 'test')[index // 9]
        image, fixations = render_knee(grade, 48, rng)
        name = f'1.2.840.{index}'
        write_dicom(
            scans / f'visit{index % 3}' / name, 4080 - image.astype(np.uint16) * 16, 'MONOCHROME1'
        )
        labels.append((name, grade, f'p{index // 3}', split))
        for x, y, duration in fixations if index < 12 else ():
            gaze.append(('anna', index, name, 420 + x * 22.5, y * 22.5, duration))
    columns = ['Image', 'Label', 'Patient', 'Split']
    pd.DataFrame(labels, columns=columns).to_csv(scans / 'labels.csv', sep=';', index=False)
    columns = ['RECORDING_SESSION_LABEL', 'TRIAL_INDEX', 'image']
    columns += [f'CURRENT_FIX_{name}' for name in ('X', 'Y', 'DURATION')]
    exports.mkdir()
    pd.DataFrame(gaze, columns=columns).to_csv(exports / 'anna.xls', sep='\t', index=False)

    env = {
        **os.environ,
        'PATH': f'{Path(sys.executable).parent}:{os.environ["PATH"]}',
        'FIT_FLAGS': '--backbone random --size 64',
        'PREDICT_FLAGS': '--ignore-score',  # Twelve maps on random features predict little.
        'PRETRAINING_OPTIONS': ' '.join(tiny.words(tiny.options('byol') | SHORT)[1:]),
        'STUDY_FLAGS': '--seeds 0 --arms centre gaze',
    }
    command = [EXAMPLES / 'dicom_to_report.sh', scans, exports, out]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(list(out.glob('maps/visit*/*.png'))) == 36
    assert set(pd.read_csv(out / 'study/scores.csv')['arm']) == {'centre', 'gaze'}
    assert 'centre' in (out / 'study/report.html').read_text()
    assert 'Secret' not in done.stdout + done.stderr
    assert not [
        file for file in out.rglob('*.*') if file.is_file() and b'Secret' in file.read_bytes()
    ]
