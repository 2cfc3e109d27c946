"""COCO JSON: boxes and polygons."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import FocusError
from ...text_files import read_json
from .boxes import box_outline
from .readings import Export, RowStatus, drop, new_rows


def is_json(lines: Sequence[str]) -> bool:
    return ''.join(lines[:5]).lstrip().startswith('{')


def read_coco(path: Path) -> Export:
    """One row for each annotation. Their numbers in the list stand in for line numbers."""
    content = read_json(path)
    try:
        images = {image['id']: image for image in content['images']}
        annotations = list(content['annotations'])
        if len(images) < len(content['images']):
            raise FocusError(f'{path}: two images have the same id. Export it again.')
    except (KeyError, TypeError) as error:
        raise FocusError(
            f'{path} is JSON without the `images` and `annotations` of COCO. Export it as COCO.'
        ) from error
    records = []
    for number, annotation in enumerate(annotations, 1):
        try:
            image = images[annotation['image_id']]
            size = {side: float(image.get(side) or 'nan') for side in ('width', 'height')}
            records.append(dict(size, image=str(image['file_name']), **_region(annotation)))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FocusError(
                f'{path}, annotation {number}: it has no image, or no valid bbox or segmentation. '
                'Correct or remove it.'
            ) from error
    columns = ['image', 'width', 'height', 'region', 'guidance']
    rows = new_rows(pd.DataFrame(records, range(1, len(records) + 1), columns))
    drop(rows, rows['guidance'] == '', RowStatus.NO_REGION)
    return Export(path, 'coco', 'image-pixels', rows, counts='annotation')


def _region(annotation: Mapping[str, Any]) -> dict[str, Any]:
    """Its polygons, or else its box. That also stands in for a run-length mask."""
    polygons = annotation.get('segmentation')
    if isinstance(polygons, list):
        # Some tools write a single polygon without the list around it.
        polygons = polygons if all(isinstance(each, list) for each in polygons) else [polygons]
        outlines = [np.array(each, float).reshape(-1, 2) for each in polygons]
        if outlines := [outline for outline in outlines if len(outline) >= 3]:
            return dict(region=outlines, guidance='polygons')
    if not annotation.get('bbox') and not polygons:
        return dict(region=[], guidance='')
    return dict(
        region=[box_outline(np.array(annotation['bbox'], float).reshape(4))], guidance='boxes'
    )
