"""The commands in docs/gaze.md and docs/predictor.md."""

import re
import shlex
import shutil
from pathlib import Path

import torch

from focus_plugin.cli import main
from focus_plugin.datasets.phantoms import write_phantoms
from focus_plugin.gaze.manifest import read_manifest
from focus_plugin.images import find_images
from focus_plugin.models.preprocessing import Preprocessing
from focus_plugin.models.stored import as_checkpoint, build_module

ROOT = Path(__file__).parents[2]
PAGES = ''.join((ROOT / f'docs/{name}.md').read_text() for name in ('gaze', 'predictor'))
BLOCKS = re.findall(r'```bash\n(.*?)```', PAGES, re.DOTALL)
COMMANDS = [shlex.split(line) for block in BLOCKS for line in block.splitlines()]
# Whatever encoder the default has, the test's needs no download.
TINY = """--cfg-options model.backbone=None model.width=2 PackGazeInputs.size=32 log_level=ERROR
train_dataloader.num_workers=0 val_dataloader.num_workers=0 train_cfg.val_interval=30
default_hooks.checkpoint.interval=30"""
SHORTCUTS = dict(fit=['--backbone', 'tiny.pth'], predict=['--ignore-score'])


def write_exports(fixations):
    """Phantoms of 36 px, which a 1920 x 1080 screen shows 30 times as large."""
    tobii = [
        'Presented Media name\tFixation point X\tFixation point Y\tGaze event duration\t'
        'Eye movement type\tEye movement type index'
    ]
    plain = ['image,gaze_x,gaze_y']
    for name in list(fixations)[:4]:
        for x, y, ms in fixations[name]:
            tobii.append(f'{name}\t{420 + 30 * x}\t{30 * y}\t{ms}\tFixation\t{len(tobii)}')
            plain.append(f'{name},{x / 36},{y / 36}')
    Path('exports').mkdir()
    for reader in ('anna', 'ben'):
        Path(f'exports/{reader}.tsv').write_text('\n'.join(tobii))
    boxes = ['image,x,y,w,h', *(f'{name},5,10,20,8' for name in list(fixations)[:3])]
    Path('boxes.csv').write_text('\n'.join(boxes))
    Path('mine.csv').write_text('\n'.join(plain))


def write_backbone():
    backbone = dict(type='ResNet', depth=18, base_channels=8, stem_channels=8)
    settings = dict(type='ImageClassifier', backbone=backbone)
    preprocessing = Preprocessing([], [64.0] * 3, [64.0] * 3, True).resized(32)
    torch.save(as_checkpoint(build_module(settings), settings, preprocessing), 'tiny.pth')


def test_the_manuals_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_exports(write_phantoms('data/knee', {'train': 6}, size=36))
    write_backbone()
    for program, first, *rest in COMMANDS:
        if first == 'tools/train.py':
            assert main(['train', *rest, *TINY.split()]) == 0
        elif program == 'python':
            assert (ROOT / first).is_file()
        else:
            more = SHORTCUTS.get(rest[0], [])
            assert main([first, *rest, *more]) == 0
            if rest[0] == 'predict' and not Path('data/pfan_maps').exists():
                assert main([first, *rest[:4], *more, '--out', 'data/knee_predicted']) == 0
                shutil.copytree('data/knee_predicted', 'data/pfan_maps')
    assert find_images('data/knee_maps') == find_images('data/knee')
    assert len(read_manifest('data/knee_maps')['recorded']) == 4
    assert len(find_images('data/knee_boxes')) == 3
    assert Path('scores/comparison.png').is_file()
