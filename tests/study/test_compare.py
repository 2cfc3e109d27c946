"""`focus study compare`, through the tutorial's own script and commands, with no download."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from focus_plugin.cli import main
from focus_plugin.evaluation.results import Results
from focus_plugin.images import write_png
from focus_plugin.study import workers
from tests.study_support import in_this_process

TUTORIAL = (Path(__file__).parents[2] / 'docs/tutorial.md').read_text()
SMALL = ['--backbone', 'random', '--backbone', 'resnet10t', '--size', '32', '--fractions', '1']
SMALL += ['--imagenet', 'random', '--cfg-options', 'FocusViews.scale=32']
SMALL += ['--finetune-options', 'RandomResizedCrop.scale=32', 'Resize.scale=(32,32)']


def compare(*options):
    return main(['study', 'compare', *options, *SMALL])


@pytest.fixture(scope='module')
def followed(tmp_path_factory):
    root = tmp_path_factory.mktemp('tutorial')
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setattr(workers, 'run_locally', in_this_process)
        exec(re.search(r'```python\n(.*?)```', TUTORIAL, re.S)[1].replace('400,', '80,'), {})
        for line in ''.join(re.findall(r'```bash\n(.*?)```', TUTORIAL, re.S)).splitlines():
            words = shlex.split(line)[1:]
            assert main(words + SMALL * (words[0] == 'study')) == 0, line
    return root


@pytest.fixture
def tutorial(followed, tmp_path, monkeypatch):
    shutil.copytree(followed, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, 'run_locally', in_this_process)


def test_the_tutorial_ends_with_a_report_and_grades(tutorial):
    page = Path('result/report.html').read_text()
    assert re.search('"answer">[^<]*guided pooling (than with|and) plain pooling', page)
    assert 'Fine-tuning, which often wins' in page and 'The guidance is boxes' in page
    assert page.count('data:image/jpeg') > 4
    scores = pd.read_csv('result/scores.csv')
    assert set(scores['arm']) == {'plain', 'guided', 'mean_map', 'shuffled'}
    assert len(pd.read_csv('grades.csv')) == 8


def test_plain_pooling_chooses_its_layer_as_guided_pooling_does(tutorial):
    """With these weights, a probe's own default would give it the last layer alone."""
    runs = [Results.load(file.parent) for file in Path('result').rglob('results.json')]
    fits = [fit for run in runs for fit in run.fits if run.about['pool'] == 'mean']
    assert fits and all(fit.details['layers'] in ([3], [4]) for fit in fits)


def test_the_best_classifier_is_chosen_on_validation_and_is_never_a_control(tutorial):
    def make_perfect(arm, split):
        (folder,) = Path('result/runs', arm).glob('seed0/probe-*')
        results = Results.load(folder)
        for fit in results.fits:
            fit.probabilities[split] = np.eye(len(results.classes))[results.splits[split].labels]
        results.save(folder)

    def best():
        assert compare('--data-root', 'data/chest', '--gaze-root', 'marks', '--out', 'result') == 0
        return json.loads(Path('result/study.json').read_text())['best']['arm']

    first = best()
    other = {'plain': 'guided', 'guided': 'plain'}[first]
    make_perfect('shuffled', 'val')
    make_perfect(other, 'test')
    assert best() == first
    make_perfect(other, 'val')
    assert best() == other


def test_findings_without_maps_and_the_classifier_agrees_with_the_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, 'run_locally', in_this_process)
    rng, rows = np.random.default_rng(0), []
    for number in range(60):
        has = rng.random(2) < 0.4
        image = rng.integers(150, size=(32, 32, 3)) + 30 * np.array([*has, 0])
        write_png(f'data/{number}.png', image.astype(np.uint8))
        rows.append((f'{number}.png', '|'.join(np.array(['blue', 'green'])[has]) or 'No Finding'))
    pd.DataFrame(rows, columns=['image', 'label']).to_csv('data/labels.csv', index=False)
    assert main(['split', 'data']) == 0
    assert compare('--data-root', 'data', '--out', 'result') == 0
    assert 'Guidance by maps was not tested' in Path('result/report.html').read_text()

    assert main(['predict', 'result/best.pth', 'data', '--out', 'found.csv']) == 0
    results = Results.load(next(Path('result/runs/plain').glob('seed0/probe-*')))
    found = pd.read_csv('found.csv', index_col='image').loc[results.splits['test'].paths, 'class']
    predicted = [[name in cell for name in results.classes] for cell in found]
    assert (predicted == results.decisions(results.fits[0], 'test')).all()


def test_an_edited_report_and_another_study_need_overwrite(tutorial, capsys):
    Path('result/tables.tex').write_text('mine')
    Path('result/notes.txt').write_text('mine')
    rebuild = ['study', '--report-only', '--out', 'result']
    assert main(rebuild) == 1 and 'tables.tex' in capsys.readouterr().err
    assert main([*rebuild, '--overwrite']) == 0
    assert os.path.exists('result/notes.txt') and os.path.exists('result/best.pth')
    assert main(['study', 'views', '--out', 'result']) == 1
    assert 'different study' in capsys.readouterr().err
    assert compare('--data-root', 'data/chest', '--out', 'result') == 0
