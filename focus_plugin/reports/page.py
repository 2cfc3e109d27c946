"""Self-contained HTML pages, in which users' text stays text."""

import base64
from typing import Any

import cv2
import jinja2
import numpy as np

from ..files import PathLike, write_text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader('focus_plugin.reports', 'templates'),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def data_uri(image: np.ndarray, kind: str = 'png') -> str:
    """Embed a uint8 grey or BGR image, as 'png' or, for photographs, 'jpeg'."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 80] if kind == 'jpeg' else []
    encoded = cv2.imencode(f'.{kind}', image, options)[1]
    return f'data:image/{kind};base64,{base64.b64encode(encoded.tobytes()).decode()}'


def render_page(template: str, title: str, **context: Any) -> str:
    """Fill a file of `reports/templates`, which extends `base.html` and its `body` block."""
    return _TEMPLATES.get_template(template).render(title=title, **context)


def write_page(path: PathLike, template: str, title: str, **context: Any) -> None:
    write_text(path, render_page(template, title, **context))
