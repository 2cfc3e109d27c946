"""The commands in docs/gaze.md."""

import re
import shlex
import shutil
from pathlib import Path

from focus_plugin.cli import main
from focus_plugin.datasets.phantoms import write_phantoms
from focus_plugin.gaze.manifest import read_manifest
from focus_plugin.images import find_images

ROOT = Path(__file__).parents[2]
PAGES = ''.join((ROOT / f'docs/{name}.md').read_text() for name in ('gaze', 'predictor'))
BLOCKS = re.findall(r'```bash\n(.*?)```', PAGES, re.DOTALL)
COMMANDS = [shlex.split(line) for block in BLOCKS for line in block.splitlines()]
# Whatever encoder the default has, the test's needs no download.
TINY = """--cfg-options model.backbone=None model.width=2 PackGazeInputs.size=32 log_level=ERROR
train_dataloader.num_workers=0 val_dataloader.num_workers=0 train_cfg.val_interval=30
default_hooks.checkpoint.interval=30"""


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
    Path('mine.csv').write_text('\n'.join(plain))


def test_the_manuals_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_exports(write_phantoms('data/knee', {'train': 6}, size=36))
    for program, first, *rest in COMMANDS:
        if first == 'tools/train.py':
            assert main(['train', *rest, *TINY.split()]) == 0
        elif program == 'python':
            assert (ROOT / first).is_file()
        else:
            assert main([first, *rest]) == 0
            if rest[0] == 'predict':
                assert main([first, *rest[:4], '--out', 'data/knee_predicted']) == 0
                shutil.copytree('data/knee_predicted', 'data/pfan_maps')
    assert find_images('data/knee_maps') == find_images('data/knee')
    assert len(read_manifest('data/knee_maps')['recorded']) == 4
    assert Path('scores/comparison.png').is_file()
