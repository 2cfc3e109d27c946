"""The data set for folders of medical images."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmpretrain.datasets import BaseDataset
from mmpretrain.registry import DATASETS

from ..errors import FocusError, format_list
from .listing import list_split


@DATASETS.register_module()
class MedicalImageDataset(BaseDataset):
    """Images in a flat folder, in class folders, or named by a table of labels.

    Samples have `img_path`, `img_root`, `split_folder` and, with labels, `gt_label`.

    Args:
        data_root: The folder that holds `train/`, `val/` and `test/`, or just images.
        split: Which of those to read. '' reads everything under the root.
        ann_file: A table of labels, relative to the root. `labels.csv` is found unasked.
        with_label: False for pre-training, which then uses unlabelled images too.
        classes: The classes, in the order of their labels. By default, in natural order.
        subset: A JSON list of the relative paths to keep.
    """

    def __init__(
        self,
        data_root: str,
        split: str = 'train',
        ann_file: str | None = None,
        with_label: bool = True,
        classes: Sequence[str] | None = None,
        subset: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.split, self.table, self.with_label, self.subset = split, ann_file, with_label, subset
        root = os.path.expanduser(data_root)
        super().__init__(ann_file='', data_root=root, classes=classes, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        listing = list_split(self.data_root, self.split, self.table, self.with_label, self.CLASSES)
        if listing.classes:
            self._metainfo['classes'] = tuple(listing.classes)
        if listing.unlabelled:
            print_log(
                f'{listing.unlabelled} images of the {self.split} split have no label in the '
                f'table, which leaves {len(listing.paths)}.',
                logger='current',
            )
        wanted = set(json.loads(Path(self.subset).read_bytes()) if self.subset else listing.paths)
        if absent := wanted.difference(listing.paths):
            raise FocusError(
                f'{self.subset} names images that the {self.split} split lacks: '
                f'{format_list(sorted(absent))}. Make the subset again.'
            )
        return [
            {
                'img_path': os.path.join(self.data_root, path),
                'img_root': self.data_root,
                'split_folder': listing.folder,
                **({'gt_label': listing.labels[index]} if listing.labels else {}),
            }
            for index, path in enumerate(listing.paths)
            if path in wanted
        ]
