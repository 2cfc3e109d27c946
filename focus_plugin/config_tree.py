"""Finding things in a nested config, and reading a stored one."""

import ast
from collections.abc import Iterator
from typing import Any


def dicts_in(node: Any) -> Iterator[dict]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, (list, tuple)):
        for child in node:
            yield from dicts_in(child)


def type_name(settings: dict) -> str:
    """The bare class name, however `type` spells it."""
    kind = settings.get('type', '')
    return getattr(kind, '__name__', str(kind)).rpartition('.')[2]


def of_type(node: Any, *names: str) -> list[dict]:
    return [settings for settings in dicts_in(node) if type_name(settings) in names]


def datasets_in(loader: Any) -> list[dict]:
    """The data sets that read files, inside any wrappers."""
    return [settings for settings in dicts_in(loader) if 'pipeline' in settings]


def _literal(node: ast.expr) -> Any:
    """The value of the literals and `dict(...)` calls in which MMEngine writes a config."""
    match node:
        case ast.Call(func=ast.Name(id='dict'), args=[] | [_], keywords=keywords):
            values = _literal(node.args[0]) if node.args else {}
            return {**values, **{keyword.arg: _literal(keyword.value) for keyword in keywords}}
        case ast.Dict(keys=keys, values=items):
            return {_literal(k): _literal(v) for k, v in zip(keys, items, strict=True) if k}
        case ast.List(elts=items):
            return [_literal(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(_literal(item) for item in items)
        case ast.Name(id='inf' | 'nan' as name):
            return float(name)
    return ast.literal_eval(node)


def parse_settings(text: str) -> dict[str, Any]:
    """Read the text of a dumped config without running it."""
    return {
        statement.targets[0].id: _literal(statement.value)
        for statement in ast.parse(text).body
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
    }
