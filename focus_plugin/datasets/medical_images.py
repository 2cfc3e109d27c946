"""The data set for folders of medical images."""

import json
import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmpretrain.datasets import BaseDataset
from mmpretrain.registry import DATASETS

from ..errors import FocusError, format_list
from ..images.finding import files_under
from ..transforms.loading import read_ahead, set_training_samples
from .index import DataIndex, load_index
from .label_table import Columns
from .split import Split


@DATASETS.register_module()
class MedicalImageDataset(BaseDataset):
    """Images in a flat folder, in class folders, or named by a table of labels.

    Samples have `img_path`, `img_root`, `split_folder` and, with labels, `gt_label`. For a table
    with several findings in a row, `gt_label` is a list, and `gt_score` has 0 or 1 for each class.

    Args:
        data_root: The folder that holds `train/`, `val/` and `test/`, or just images.
        split: Which of those to read. '' reads everything under the root.
        ann_file: A table of labels, relative to the root. `labels.csv` is found unasked.
        with_label: False for pre-training, which then uses unlabelled images too.
        classes: The classes, in the order of their labels. By default, in natural order.
        subset: A JSON list of the relative paths to keep.
        fold: The fold that is 'test', after `focus split --folds`. The next fold is 'val'.
        patient_pattern: A regular expression that finds the patient in a file name.
        columns: The table's column for 'image', 'label', 'patient', 'split' or 'fold'.
        uncertain: What -1 in a finding's column means: 'absent', 'present' or 'unlabelled'.
        default_patient_pattern: A guess, used only if nothing else names the patients.
        **kwargs: For MMPretrain's `BaseDataset`, such as `pipeline`.

    Example:
        >>> dataset = MedicalImageDataset('data/knee', 'val', patient_pattern=r'^\\d+')
        >>> dataset.get_data_info(0)['gt_label']
        0
    """

    def __init__(
        self,
        data_root: str,
        split: str = 'train',
        ann_file: str | None = None,
        with_label: bool = True,
        classes: Sequence[str] | None = None,
        subset: str | None = None,
        fold: int | None = None,
        patient_pattern: str | None = None,
        columns: Columns | None = None,
        uncertain: str | None = None,
        default_patient_pattern: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.split, self.table, self.with_label, self.subset = split, ann_file, with_label, subset
        self.fold = fold
        self.options: dict[str, Any] = dict(
            ann_file=ann_file,
            patient_pattern=patient_pattern,
            columns=columns,
            uncertain=uncertain,
            default_patient_pattern=default_patient_pattern,
        )
        self._bytes_of_images: np.ndarray | None = None
        root = os.path.expanduser(data_root)
        super().__init__(ann_file='', data_root=root, classes=classes, **kwargs)
        set_training_samples(self.pipeline, self._training_samples)

    @property
    def index(self) -> DataIndex:
        return load_index(self.data_root, **self.options)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """torch's `DataLoader` asks for a whole batch with this."""
        # A subclass's own `get_data_info` may use random numbers, which threads would reorder.
        order = read_ahead(self, indices) if self._has_plain_samples() else indices
        return [self[index] for index in order]

    def _has_plain_samples(self) -> bool:
        return type(self).get_data_info is BaseDataset.get_data_info

    def find_split(self, name: str) -> Split:
        """The images of a split. Subclasses can choose them in another way."""
        return self.index.split(name, self.fold, self.with_label, self.CLASSES)

    def load_data_list(self) -> list[dict[str, Any]]:
        images = self.find_split(self.split)
        if images.classes:
            self._metainfo['classes'] = tuple(images.classes)
        if images.multi_label:
            self._metainfo['multi_label'] = True
        self.images = self._subset_of(images, Path(self.subset)) if self.subset else images
        return self._samples(self.images)

    def _serialize_data(self) -> tuple[np.ndarray, np.ndarray]:
        """MMEngine's format, without its array for each sample and its garbage collection."""
        parts = [pickle.dumps(sample, protocol=4) for sample in self.data_list]
        data_bytes = np.frombuffer(b''.join(parts), np.uint8)
        files = [sample.get('img_path') for sample in self.data_list]
        if hasattr(self, 'images') and files == files_under(self.data_root, self.images.paths):
            self._bytes_of_images = data_bytes
        self.data_list.clear()
        return data_bytes, np.cumsum(list(map(len, parts)), dtype=np.int64)

    def serves_its_images(self) -> bool:
        """True if the samples are certain to be `images`, whatever a subclass or `indices` did."""
        is_unchanged = self._bytes_of_images is getattr(self, 'data_bytes', False)
        return is_unchanged and self._has_plain_samples()

    def _subset_of(self, images: Split, file: Path) -> Split:
        wanted = set(json.loads(file.read_bytes()))
        # A subclass may have held some of the training split out for validation.
        whole = (
            self.index.split('train', self.fold, self.with_label)
            if self.split == 'train'
            else images
        )
        if absent := wanted.difference(whole.paths):
            raise FocusError(
                f'{file} names images that the {self.split} split lacks: '
                f'{format_list(sorted(absent))}. Make the subset again.'
            )
        return images.select(i for i, path in enumerate(images.paths) if path in wanted)

    def _training_samples(self) -> list[dict[str, Any]]:
        return self._samples(
            self.find_split('train' if self.split in ('val', 'test') else self.split)
        )

    def _samples(self, images: Split) -> list[dict[str, Any]]:
        files = files_under(self.data_root, images.paths)
        samples: list[dict[str, Any]] = [
            {'img_path': file, 'img_root': self.data_root, 'split_folder': folder}
            for file, folder in zip(files, images.folders, strict=True)
        ]
        multi_label = images.multi_label
        labels = [] if images.labels is None else images.labels.tolist()
        for sample, label in zip(samples, labels, strict=False):
            sample['gt_label'] = label
            if multi_label:
                sample['gt_label'] = [number for number, has in enumerate(label) if has]
                sample['gt_score'] = list(map(float, label))
        return samples
