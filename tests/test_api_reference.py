import ast
import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import focus_plugin

tool = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / 'tools/api_reference.py')))


def test_the_page_is_current():
    assert tool.PAGE.read_text('utf-8') == tool.reference(), 'Run python tools/api_reference.py'


@pytest.mark.parametrize('name', focus_plugin.__all__)
def test_a_public_name_documents_every_argument_and_shows_a_use(name):
    item = getattr(focus_plugin, name)
    assert tool.sections(item)['']
    if not inspect.isclass(item) or issubclass(item, Exception):
        return
    parameters, documented = tool.parameters(item), set(tool.documented_arguments(item))
    named = {parameter.name for parameter in parameters}
    assert named <= documented, f'`Args:` lacks {named - documented}'
    if parameters and parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
        assert documented <= named, f'there is no argument {documented - named}'
    assert name in tool.example_code(item), 'there is no `Example:` that uses it'
    ast.parse(tool.example_code(item))


@pytest.mark.parametrize('name', ['FocusViews', 'FocusCrop', 'FocusCutout', 'FocusMask'])
def test_the_examples_of_the_transforms_run(name):
    kind = getattr(focus_plugin, name)
    given = dict(image=np.ones((50, 50, 3), np.uint8), gaze_map=np.eye(50))
    exec(tool.example_code(kind), {name: kind, **given})
