import re
import shlex
from pathlib import Path

import pytest

from focus_plugin.apis.train import load_config
from focus_plugin.cli import build_parser
from focus_plugin.config_tree import of_type
from focus_plugin.shipped import CONFIGS
from focus_plugin.study.fingerprints import digest
from focus_plugin.study.spec import load_study

STUDIES = sorted(path.stem for path in (CONFIGS / 'studies').glob('[!_]*.py'))
MANUAL = (Path(__file__).parents[2] / 'docs/studies.md').read_text()


@pytest.mark.parametrize('name', STUDIES)
def test_each_arm_has_its_own_config_whose_views_build(name):
    from mmpretrain.registry import TRANSFORMS

    arms, configs = load_study(name, dict(gaze_root='maps'), full=True).arms.values(), set()
    for arm in arms:
        source = (arm.config, arm.options) if arm.config else (arm.finetune, arm.finetune_options)
        config = load_config(source[0], cfg_options=source[1]).to_dict()
        for step in of_type(config['train_dataloader'], 'FocusViews', 'LoadGazeMap'):
            TRANSFORMS.build(step)
        configs.add(digest(config, arm.weights, arm.pretrained, arm.pool, arm.control))
    assert len(configs) == len(arms) > 1
    assert f'`{name}`' in MANUAL


def test_the_manuals_commands_parse_and_its_study_loads(tmp_path):
    blocks = re.findall(r'```bash\n(.*?)```', MANUAL, re.DOTALL)
    for command in ''.join(blocks).replace('\\\n', '').splitlines():
        program, *words = shlex.split(command, comments=True)
        assert program == 'focus' and build_parser().parse_args(words).run
    (tmp_path / 'mine.py').write_text(re.search(r'```python\n(# mine.py.*?)```', MANUAL, re.S)[1])
    assert load_study(tmp_path / 'mine.py').arms['focus_grm'].pretrained == 'focus'
