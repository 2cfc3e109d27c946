"""Matching a name, as a person or another program wrote it, to an image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from .finding import strip_image_suffix


def fold(text: str) -> str:
    return unicodedata.normalize('NFKC', text).casefold()


def name_parts(name: str) -> list[str]:
    return [part for part in re.split(r'[\\/]', fold(name)) if part not in ('', '.')] or ['']


class ImageIndex:
    """Looks images up by names from other machines, in any case, with or without a suffix."""

    def __init__(self, images: Sequence[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._folders: dict[str, list[str]] = {}
        for image in images:
            *self._folders[image], name = name_parts(image)
            self._by_name[name].append(image)
            self._by_stem[strip_image_suffix(name)].append(image)

    def matches(self, name: str) -> list[str]:
        *folders, name = name_parts(name)
        stem = strip_image_suffix(name)
        # A name without a suffix fits a.png and a.dcm alike, and the file `a` no better.
        found = (name != stem and self._by_name.get(name)) or self._by_stem.get(stem, [])
        if len(found) < 2:
            return found
        # Folders decide only where none of them disagrees.
        depths: dict[int, list[str]] = defaultdict(list)
        for image in found:
            own = self._folders[image]
            depth = min(len(own), len(folders))
            if own[len(own) - depth :] == folders[len(folders) - depth :]:
                depths[depth].append(image)
        return depths[max(depths)] if depths else found
