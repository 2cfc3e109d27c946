"""Every command that writes, against a user's file and against another run's output."""

import argparse
from pathlib import Path

import pytest

from focus_plugin.cli import build_parser, main
from focus_plugin.outputs import claim_file, claim_folder

CLASSIFIER, PRETRAINED = 'classifier/epoch_1.pth', 'pretrained/epoch_2.pth'
# Each command's arguments, its --out, and for a folder, a file that it would write there.
COMMANDS = {
    'demo': ('--quick', 'out', 'preview.png'),
    'preview': ('simclr_focus_knee --data-root images --gaze-root predicted', 'out.png', ''),
    'off-centre': ('--data-root images --gaze-root template.png', 'out', 'images/a.png'),
    'test': (f'finetune_knee {CLASSIFIER} --data-root images --out-item metrics', 'out.json', ''),
    'probe': (f'{PRETRAINED} --data-root images', 'out', 'table.md'),
    'study': ('mine.py --data-root images --gaze-root template.png', 'out', 'report.html'),
    'predict': (f'{CLASSIFIER} images', 'out.csv', ''),
    'export': (PRETRAINED, 'out.safetensors', ''),
    'cam': (f'{CLASSIFIER} --images images', 'out', 'maps/train/0/phantom00000.png'),
    'gaze import': ('export.csv --images images', 'out', 'train/0/phantom00000.png'),
    'gaze template': ('knee', 'out.png', ''),
    'gaze fit': (f'--images images --recorded recorded --backbone {PRETRAINED}', 'out.pth', ''),
    'gaze predict': ('predictor/epoch_1.pth --images images --ignore-score', 'out', 'val/a.png'),
    'gaze score': ('predicted --images images --recorded recorded', 'out', 'scores.json'),
}
OF_A_MODEL = ('test', 'probe', 'predict', 'export', 'cam', 'gaze predict')


def refused(words, capsys):
    """The message of a command that must fail and leave every file and folder as it was."""

    def state():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob('*')}

    before = state()
    assert main(words.split()) == 1
    assert state() == before
    return capsys.readouterr().err


def with_out(parser, name=''):
    if '--out' in parser._option_string_actions:
        yield name.strip()
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from with_out(inner, f'{name} {word}')


def test_no_command_is_missing_here():
    # The station has no --overwrite, as it never replaces a file. Its own tests check that.
    assert set(with_out(build_parser())) == {*COMMANDS, 'gaze record'}


@pytest.mark.parametrize('command', COMMANDS)
def test_a_command_replaces_neither_a_users_file_nor_another_runs(format1, capsys, command):
    arguments, out, inner = COMMANDS[command]
    words, file = f'{command} {arguments} --out {out}', Path(out, inner)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text('mine')
    assert '--overwrite' in refused(words, capsys)

    file.unlink()
    writer = command if command in OF_A_MODEL else 'another command'
    other = dict(source=dict(model='another model'))
    if inner:
        with claim_folder(out, writer, **other) as output, output.write(inner) as temporary:
            temporary.write_text('theirs')
    else:
        with claim_file(out, writer, **other) as temporary:
            temporary.write_text('theirs')
    assert 'another' in refused(words, capsys).partition('Choose')[0]


def test_training_leaves_another_runs_work_dir_alone(format1, capsys):
    options = Path('pretrain_options.txt').read_text()
    train = (
        f'train simclr_focus_knee --data-root images --gaze-root predicted --cfg-options {options}'
    )
    for more in ('', '--resume stopped/interrupted.pth'):
        assert 'earlier run' in refused(f'{train} --work-dir pretrained {more}', capsys)


def test_split_keeps_a_users_table(format1, capsys):
    Path('images/splits.csv').write_text('image,split\ntrain/0/phantom00000.png,test\n')
    assert '--overwrite' in refused('split images', capsys)
