import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.cli import main
from focus_plugin.evaluation.results import Results
from focus_plugin.gaze.maps import write_map
from focus_plugin.images import content_digest, find_images
from focus_plugin.lineage import Lineage
from focus_plugin.study import running, tasks, workers
from tests import tiny
from tests.study_support import FINETUNE, PRETRAIN, in_this_process

STUDY = f"""
description = '<b>Tiny</b>'
seeds = [0]
fractions = [0.5, 1.0]
finetune_fractions = [0.5]
patient_pattern = r'\\d+'
options = {PRETRAIN}
finetune_options = {FINETUNE}
arms = dict(
    searched=dict(config='simclr_searched_knee'),
    focus=dict(config='simclr_focus_knee', protocols=['probe', 'finetune']),
    again=dict(pretrained='focus', fractions=[1.0]),
)
"""


def study(*options):
    roots = ['--data-root', 'images', '--gaze-root', 'maps']
    return main(['study', 'tiny.py', '--out', 'out', *roots, *options])


@pytest.fixture(scope='module')
def tuned(knees, tmp_path_factory):
    """A study that has been run on validation only, with a test image that cannot be read."""
    root = tmp_path_factory.mktemp('study') / 'tuned'
    shutil.copytree(knees, root)
    (root / 'tiny.py').write_text(STUDY)
    (root / 'images/test/0/broken_0.png').touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setattr(workers, 'run_locally', in_this_process)
        assert study('--val-only') == 0
    (root / 'images/test/0/broken_0.png').unlink()
    return root


@pytest.fixture
def moved(tuned, tmp_path, monkeypatch):
    shutil.copytree(tuned, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, 'run_locally', in_this_process)
    return tmp_path


def plan(capsys, *options, command=study):
    capsys.readouterr()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, '_rehearse', lambda runs: None)
        assert command('--dry-run', '--val-only', *options) == 0
    lines = re.findall(r'^(new|changed|started|failed) +(.*)', capsys.readouterr().out, re.M)
    return {title: state for state, title in lines}


def checkpoints():
    return {path: path.stat().st_mtime_ns for path in Path('out').rglob('*epoch_*.pth')}


def test_finished_runs_are_skipped_also_after_a_move(moved, capsys):
    assert plan(capsys) == {}
    assert plan(capsys, '--cfg-options', 'train_dataloader.num_workers=3') == {}
    assert plan(capsys, '--arms', 'se*', '--seeds', '0', '1') == {
        'searched, seed 1: pretrain': 'new',
        'searched, seed 1: probe': 'new',
    }


def test_changed_options_maps_and_images_rerun_what_they_reach(moved, capsys):
    assert plan(capsys, '--finetune-options', 'train_cfg.max_epochs=2') == {
        'focus, seed 0: finetune 50%': 'changed',
        'focus, seed 0: score 50%': 'changed',
    }
    write_map('maps/train/0/phantom00000.png', np.eye(48))
    assert {title.split(',')[0] for title in plan(capsys)} == {'focus', 'again'}
    Path('images/train/0/phantom00000.png').unlink()
    assert 'searched, seed 0: pretrain' in plan(capsys)


def test_maps_behind_a_link_and_a_fixed_task_rerun(moved, capsys, monkeypatch):
    Path('maps/train').rename('elsewhere')
    Path('maps/train').symlink_to(moved / 'elsewhere')
    assert plan(capsys) == {}
    with monkeypatch.context() as patch:
        patch.setitem(tasks.VERSIONS, 'score', 99)
        assert plan(capsys) == {'focus, seed 0: score 50%': 'changed'}
    write_map('elsewhere/0/phantom00000.png', np.eye(48))
    assert 'focus, seed 0: pretrain' in plan(capsys)


def test_a_dry_run_finds_a_failure_and_suggests_a_flag_that_works(moved, capsys):
    Path('tiny.py').write_text(STUDY + "finetune_options['model.head.num_classes'] = 3")
    options = ['--dry-run', '--arms', 'focus', '--protocols', 'finetune', '--out', 'new']
    assert study(*options) == 1
    suggested = re.search(r'`(--finetune-options .*?)`', capsys.readouterr().err)[1]
    assert study(*options, *suggested.split()) == 0
    assert 'will take roughly' in capsys.readouterr().out and not os.path.exists('new')


def test_a_format1_study_opens_and_resumes(format1, capsys, monkeypatch):
    def mine(*more):
        roots = ['--data-root', 'images', '--gaze-root', 'template.png', '--out', 'study']
        options = Path('pretrain_options.txt').read_text().split()
        return main(['study', 'mine.py', *roots, '--cfg-options', *options, *more])

    monkeypatch.setattr(workers, 'run_locally', in_this_process)
    published = pd.read_csv('study/scores.csv')
    assert main(['study', '--report-only', '--out', 'study']) == 0
    pd.testing.assert_frame_equal(pd.read_csv('study/scores.csv')[published.columns], published)
    for change in ('train_cfg.max_epochs=3', 'FocusViews.mask.keep=0.5'):
        states = plan(capsys, '--cfg-options', change, command=mine)
        assert states['focus, seed 0: pretrain'] == 'changed'
    template = Path('template.png').read_bytes()
    write_map('template.png', np.eye(48))
    assert plan(capsys, command=mine)['focus, seed 0: pretrain'] == 'changed'
    Path('template.png').write_bytes(template)

    steps = []
    monkeypatch.setattr(tasks._ProgressHook, 'after_train_iter', lambda *a, **k: steps.append(1))
    assert mine('--val-only') == 0
    assert len(steps) == 1  # seed 0 had finished, and seed 1 had done three steps of four
    assert len(list(Path('study').rglob('pretrain-*'))) == 2 and plan(capsys, command=mine) == {}
    assert Path('study/runs/focus/seed0/probe-7a39f9d59a/results.json').exists()
    assert set(pd.read_csv('study/scores.csv')['seeds']) == {2}
    assert 'An earlier version began these runs' in Path('study/report.html').read_text()


def test_every_fold_is_left_out_of_its_own_training(moved):
    from focus_plugin.datasets.index import load_index
    from focus_plugin.study.index import read_index, results_of

    for image in Path('images').glob('*/*/*.png'):
        Path('flat', image.parent.name).mkdir(parents=True, exist_ok=True)
        image.rename(Path('flat', *image.parts[2:]))
    assert main(['split', 'flat', '--folds', '3', '--patient-pattern', r'\d+']) == 0
    arms = "arms = dict(a=dict(config='simclr_searched_knee', protocols=['finetune']))"
    Path('tiny.py').write_text(STUDY + arms)
    assert study('--data-root', 'flat', '--fractions', '1') == 0
    index, out = load_index('flat'), Path('out')
    for fold in range(3):
        (file,) = out.glob(f'runs/a/seed0/fold{fold}/finetune-*/*.pth')
        learnt = Lineage.of_checkpoint(read_checkpoint(file), file).digests
        assert learnt == set(index.split('train', fold).digests)
    (row,) = read_index(out)['rows']
    assert sorted(results_of(out, row).splits['test'].paths) == find_images('flat')
    next(out.glob('runs/a/seed0/fold1/score-*/done.json')).unlink()
    assert results_of(out, row) is None


def test_test_scores_are_added_without_training_and_are_those_of_focus_test(moved):
    assert set(pd.read_csv('out/scores.csv')['split']) == {'val'}
    before = checkpoints()
    assert study('--arms', 'focus', 'again') == 0
    assert checkpoints() == before
    scores = pd.read_csv('out/scores.csv')
    assert set(scores.query('split == "test"')['arm']) == {'focus', 'again'}
    assert 'searched' in set(scores['arm'])

    from focus_plugin.apis.train import build_runner, load_config

    config = load_config('finetune_knee', 'images', None, 'tested', FINETUNE)
    config.load_from = str(next(Path('out').rglob('best_*.pth')))
    config.model.backbone.init_cfg = None
    runner = build_runner(config)
    runner.val()
    tested = runner.test()
    ours = scores.query('split == "test" and protocol == "finetune"')
    for metric, value in zip(ours['metric'], ours['mean'], strict=True):
        assert value == pytest.approx(tested[f'scores/{metric}'], abs=1e-3)


def test_fine_tuning_starts_from_the_arm_and_uses_the_probes_labels(moved):
    folder = moved / 'out/runs/focus/seed0'
    checkpoint = read_checkpoint(next(folder.glob('finetune-*/best_*.pth')))
    subset = json.loads(next(folder.glob('probe-*/subsets/0.5_seed0.json')).read_text())
    labelled = {content_digest(Path('images', name)) for name in subset}
    assert Lineage.of_checkpoint(checkpoint, '').label_digests == labelled and len(subset) == 10
    assert next(folder.glob('pretrain-*')).name in checkpoint['meta']['cfg']


def test_the_report_is_rebuilt_from_small_files_alone(moved):
    tables = Path('out/tables.md').read_text()
    keep = ('study.json', 'done.json', 'predictions.npz')
    for path in list(moved.rglob('*')):
        if path.is_file() and path.name not in keep:
            path.unlink()
    assert main(['study', '--report-only', '--out', 'out']) == 0
    assert Path('out/tables.md').read_text() == tables
    assert '&lt;b&gt;Tiny' in Path('out/report.html').read_text()
    same_backbone = pd.read_csv('out/differences.csv').query('arm == "again" and minus == "focus"')
    assert len(same_backbone) == 7 and not same_backbone[['mean', 'low', 'high']].any(axis=None)


def test_several_subsets_are_averaged_and_count_as_one_seed(moved):
    Path('tiny.py').write_text(STUDY + 'subsets = 3')
    assert study('--val-only', '--arms', 'searched') == 0
    written = max(Path('out/runs/searched').rglob('results.json'), key=os.path.getmtime)
    fits = [fit for fit in json.loads(written.read_text())['fits'] if fit['fraction'] == 0.5]
    areas = [fit['val']['auc'] for fit in fits]
    assert len(set(areas)) == 3
    scores = pd.read_csv('out/scores.csv')
    row = scores.query('arm == "searched" and metric == "auc" and fraction == 0.5').iloc[0]
    assert (row['mean'], row['seeds']) == pytest.approx((np.mean(areas), 1), abs=1e-3)


def test_a_failed_run_is_reported_and_the_others_go_on(moved, capsys):
    broken = (
        "arms['broken'] = dict(config='simclr_searched_knee', options={'model.neck.type': 'No'})"
    )
    Path('tiny.py').write_text(f'{STUDY}{broken}\narms["late"] = dict(pretrained="searched")')
    assert study('--val-only') == 1
    assert '2 runs failed' in capsys.readouterr().err
    assert 'late' in set(pd.read_csv('out/scores.csv')['arm'])
    assert 'broken, seed 0: probe. It needs' in Path('out/report.html').read_text()
    assert set(plan(capsys).values()) == {'failed'}


def test_an_interrupted_run_resumes_to_the_same_weights(moved, monkeypatch):
    from focus_plugin.engine.hooks.safe_stop import SafeStopHook

    options = ['--val-only', '--arms', 'searched', '--cfg-options', 'train_cfg.max_epochs=2']
    assert study(*options, '--out', 'whole') == 0
    epochs = []

    def interrupt_once(hook, runner):
        epochs.append(runner.epoch)
        if epochs == [0, 1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(SafeStopHook, 'before_train_epoch', interrupt_once)
    assert (study(*options, '--out', 'cut'), study(*options, '--out', 'cut')) == (130, 0)
    assert epochs == [0, 1, 1]
    (whole,), (cut,) = (Path(out).rglob('epoch_*.pth') for out in ('whole', 'cut'))
    assert tiny.same(tiny.weights(whole), tiny.weights(cut))


def test_a_leak_stops_the_study_before_it_trains(moved, capsys):
    shutil.rmtree('out')
    Path('tiny.py').write_text(STUDY + "options['train_dataloader.dataset.split'] = ''")
    assert study() == 1
    assert '(pre-training) = val/0/phantom00020.png (val)' in capsys.readouterr().err
    assert not os.path.exists('out')
    assert study('--allow-overlap', '--val-only', '--arms', 'searched') == 0
    assert 'overlap was allowed' in Path('out/report.html').read_text()


def test_the_training_images_of_given_weights_are_checked(moved, capsys):
    weights = next(Path('out/runs/searched').rglob('epoch_*.pth'))
    arm = f"arms['given'] = dict(weights='{weights}', protocols=['finetune'])"
    Path('tiny.py').write_text(STUDY + arm)
    Path('images/train/0/phantom00000.png').rename('images/test/0/phantom00000.png')
    assert study('--arms', 'given', '--dry-run') == 1
    assert 'test/0/phantom00000.png (test)' in capsys.readouterr().err


def test_fine_tuning_checks_the_patient_column(moved, capsys):
    names = find_images('images')
    patients = {names[0]: 'twice', names[-1]: 'twice'}
    rows = [f'{name},{name.split("/")[1]},{patients.get(name, name)}' for name in names]
    Path('images/labels.csv').write_text('\n'.join(['image,label,patient', *rows]))
    assert study('--arms', 'focus', '--protocols', 'finetune', '--dry-run') == 1
    assert 'same patient' in capsys.readouterr().err


def test_a_real_worker_gives_the_same_predictions(moved, monkeypatch):
    monkeypatch.undo()
    monkeypatch.chdir(moved)
    folder = next(moved.glob('out/runs/searched/seed0/probe-*'))
    expected = Results.load(folder).fits[0].probabilities['val']
    shutil.rmtree(folder.parent)
    assert study('--val-only') == 0
    np.testing.assert_allclose(
        Results.load(folder).fits[0].probabilities['val'], expected, atol=1e-3
    )
    assert 'Validation split' in (folder / 'output.log').read_text()


@pytest.mark.parametrize(
    'line, message',
    [
        ('fraction = [0.1]', 'unknown setting fraction'),
        ('seeds = 3', 'write seeds as a list'),
        ('fractions = [10]', 'Write 0.1 for 10%'),
        ("arms['../up'] = dict(weights='random')", 'a name of letters'),
        ("arms['x'] = dict()", 'a probe needs'),
        ("arms['x'] = dict(pretrained='nobody')", 'must name an arm'),
        ("arms['x'] = dict(weights='absent.pth')", 'absent.pth'),
        ("compare = [('focus', 'nobody')]", 'has no arm nobody'),
        ("finetune_options['ResNet.depth'] = 34", 'depth=18 in pre-training and 34'),
        ('arms = (', 'cannot be read'),
    ],
)
def test_mistakes_in_a_study_file_are_named(moved, capsys, line, message):
    Path('tiny.py').write_text(STUDY + line)
    assert study('--dry-run') == 1
    assert message in capsys.readouterr().err


def test_a_run_imports_the_custom_modules_in_its_own_process(moved, monkeypatch):
    def elsewhere(runs, jobs):
        for name in names:
            del sys.modules[name]
        return in_this_process(runs, jobs)

    names = ['of_the_study', 'of_the_config']
    monkeypatch.syspath_prepend(moved)
    monkeypatch.setattr(workers, 'run_locally', elsewhere)
    for name in names:
        Path(f'{name}.py').touch()
    options = PRETRAIN | {'custom_imports.imports': ['focus_plugin', 'of_the_config']}
    Path('tiny.py').write_text(
        f"{STUDY}\noptions = {options}\ncustom_imports = dict(imports='of_the_study')"
    )
    assert study('--val-only', '--arms', 'again') == 0
    assert all(sys.modules.pop(name, None) for name in names)
