"""The manual's commands, run in order on phantoms, with small models and no downloads.

gaze/test_manual.py runs docs/gaze.md's, and engine/test_distributed.py the launch scripts.
"""

import glob
import re
import shlex
import shutil
from pathlib import Path

from focus_plugin.cli import main
from focus_plugin.datasets.phantoms import write_phantoms
from tests import tiny

ROOT = Path(__file__).parents[1]
PAGES = ['docs/images.md', 'README.md', 'docs/transforms.md', 'docs/training.md', 'docs/grm.md']
PAGES += ['docs/probe.md', 'docs/studies.md', 'docs/predict.md']
ONE_EPOCH = {'train_cfg.max_epochs': 1, 'train_dataloader.num_workers': 0}
ONE_EPOCH['train_dataloader.batch_size'] = 4
GRM = tiny.BACKBONE | ONE_EPOCH | {'model.head.in_channels': 64, 'Resize.scale': (64, 64)}
GRM |= {'model.backbone.init_cfg': None, 'PatientSplitDataset.min_val': 1}


def commands(page):
    text = ''.join(re.findall(r'```bash\n(.*?)```', (ROOT / page).read_text(), re.S))
    text = re.sub(r'python tools/(\w+)\.py', r'focus \1', text.replace('\\\n', ''))
    text = re.sub(r'epoch_\d+', 'epoch_1', text)
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith('focus ')]


def shrunk(words):
    command, target = words[:2]
    name = Path(target).stem
    if command in ('train', 'test'):
        options = GRM if 'grm/' in target else tiny.options(name) | ONE_EPOCH
        if 'work_dirs/small' in words:  # a standard ResNet-18, which can be exported
            options = ONE_EPOCH
        if 'imagenet' in name:
            options['model.backbone.init_cfg'] = None
        return [*words, *tiny.words(options)]
    if command == 'export':
        return [command, 'work_dirs/small/epoch_1.pth', *words[2:]]
    if command == 'probe':
        return [*words, '--size', '32', '--backbone', 'resnet10t', '--seeds', '0']
    if command == 'study' and target != '--report-only':
        arm = 'no_mask' if target == 'mine.py' else 'focus'
        flags = ['--arms', arm, '--seeds', '0', '--fractions', '1', '--protocols', 'probe']
        flags += ['--jobs', '1', *tiny.words(tiny.options('byol' if target == 'views' else ''))]
        return [*words, *flags, *(['--dry-run'] if '--slurm' in words else [])]
    return words


def lay_out():
    for index, name in enumerate(write_phantoms('data/knee', dict(train=10, val=5, test=5), 64)):
        knee = Path('data/knee', name)
        split, grade, _ = name.split('/')
        xray = Path('data/pneumonia', split, 'NORMAL' if grade < '2' else 'PNEUMONIA')
        xray.mkdir(parents=True, exist_ok=True)
        shutil.copy(knee, xray / f'person{index}_1.png')
        knee.rename(knee.with_name(f'{9000 + index}L.png'))
    shutil.copytree('data/knee/test', 'new_images')
    manual = (ROOT / 'docs/studies.md').read_text()
    Path('mine.py').write_text(re.search(r'```python\n(# mine.py.*?)```', manual, re.S)[1])


def test_the_manuals_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out()
    for words in (words for page in PAGES for words in commands(page)):
        words = [word.replace('runs/few_labels', 'work_dirs/finetune_knee') for word in words]
        words = [glob.glob(word)[0] if word.endswith('*.pth') else word for word in words]
        if words[:2] == ['probe', 'imagenet']:
            words[1] = 'random'
        if words[:2] == ['study', 'off_centre']:
            Path('mine_off.py').write_text(
                f'_base_ = [{str(ROOT / "configs/studies/off_centre.py")!r}]\nweights = "random"'
            )
            words[1] = 'mine_off.py'
        if words[:2] == ['train', 'byol_focus_knee'] and '--work-dir' not in words:
            words += ['--work-dir', 'work_dirs/on_cams']
        assert main(shrunk(words)) == 0, words
    made = ['probe/results.json', 'compared/overlays', 'studies/mine/report.html', 'grades.csv']
    assert all(Path(name).exists() for name in [*made, 'backbone.safetensors'])
