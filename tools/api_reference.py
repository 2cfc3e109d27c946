"""Write docs/api.md from the docstrings of the public names: `python tools/api_reference.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import focus_plugin

PAGE = Path(__file__).parents[1] / 'docs' / 'api.md'
HEADER = """# API reference

Import each name with `from focus_plugin import NAME`. In a config, a registered class is
`dict(type='NAME', ...)`. `python tools/api_reference.py` writes this page from the docstrings.
"""
_HEADING = re.compile(r'^(Args|Returns|Raises|Examples?):\n((?:(?: .*)?(?:\n|$))*)', re.M)
_ARGUMENT = re.compile(r'^([\w*]+)(?: \(.*?\))?:(.*(?:\n .*)*)', re.M)


def _is_ours(item: Any) -> bool:
    return (getattr(item, '__module__', None) or '').startswith('focus_plugin')


def sections(item: Any) -> dict[str, str]:
    """The parts of a Google-style docstring by their headings. The prose is under ''."""
    text = inspect.cleandoc(item.__doc__ or '')
    found = {
        heading.replace('Examples', 'Example'): textwrap.dedent(body).strip()
        for heading, body in _HEADING.findall(text)
    }
    return {'': _HEADING.sub('', text).strip(), **found}


def documented_arguments(item: Any) -> dict[str, str]:
    entries = _ARGUMENT.findall(sections(item).get('Args', ''))
    return {name.lstrip('*'): ' '.join(text.split()) for name, text in entries}


def parameters(item: Any) -> list[inspect.Parameter]:
    """What a function or a class takes. An upstream constructor is left to upstream's manual."""
    function = item.__init__ if inspect.isclass(item) else item
    found = inspect.signature(function).parameters.values() if _is_ours(function) else ()
    return [parameter for parameter in found if parameter.name not in ('self', 'cls')]


def _methods(kind: type) -> Iterator[tuple[str, Any]]:
    """The methods that are meant for users, which are those that document their arguments."""
    for name, method in inspect.getmembers(kind, inspect.isroutine):
        public = name == '__call__' or not name.startswith('_')
        if public and _is_ours(method) and 'Args' in sections(method):
            yield name, method


def example_code(item: Any) -> str:
    text = sections(item).get('Example', '')
    if '>>>' not in text:
        return text
    return '\n'.join(re.findall(r'^ *(?:>>>|\.\.\.) ?(.*)', text, re.M))


def _describe(item: Any) -> Iterator[str]:
    parts, meanings = sections(item), documented_arguments(item)
    yield parts['']
    # A function's repr holds its address. The marker for no default is callable too.
    defaults = {p.name: f'`{p.default!r}`' for p in parameters(item) if not callable(p.default)}
    if not meanings and (names := [parameter.name for parameter in parameters(item)]):
        yield f'Arguments: `{"`, `".join(names)}`.'
    if meanings:
        rows = [(f'`{name}`', defaults.get(name, ''), text) for name, text in meanings.items()]
        rows[:0] = ('Argument', 'Default', 'Meaning'), ('---',) * 3
        cells = ([cell.replace('|', r'\|') for cell in row] for row in rows)
        yield '\n'.join(f'| {" | ".join(row)} |' for row in cells)
    for heading in ('Returns', 'Raises'):
        if heading in parts:
            yield f'{heading}: {" ".join(parts[heading].split())}'
    if code := example_code(item):
        yield f'```python\n{code}\n```'


def reference() -> str:
    groups: dict[str, list[str]] = {}
    for name in focus_plugin.__all__:
        groups.setdefault(getattr(focus_plugin, name).__module__.split('.')[1], []).append(name)
    contents, blocks = ['| Module | Names |', '|---|---|'], []
    for group, names in sorted(groups.items()):
        links = ', '.join(f'[`{name}`](#{name.lower()})' for name in names)
        contents.append(f'| `{group}` | {links} |')
        for name in names:
            item = getattr(focus_plugin, name)
            blocks += [f'## {name}', *_describe(item)]
            for method_name, method in _methods(item) if inspect.isclass(item) else ():
                blocks += [f'### `{name}.{method_name}`', *_describe(method)]
    return '\n\n'.join([HEADER.strip(), '\n'.join(contents), *blocks]) + '\n'


if __name__ == '__main__':
    PAGE.write_text(reference(), encoding='utf-8')
