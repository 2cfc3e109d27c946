"""The model and the data inside a Runner's wrappers."""

from typing import Any

from mmengine.model import is_model_wrapper

from ..transforms.loading import LoadGazeMap


def model_of(runner: Any) -> Any:
    """The model itself, also under DDP."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def leaf_datasets(dataset: Any) -> list[Any]:
    """The data sets that read files, inside any that join or repeat them."""
    if hasattr(dataset, 'pipeline'):
        return [dataset]
    inner = getattr(dataset, 'datasets', None) or [getattr(dataset, 'dataset', None)]
    return [leaf for each in inner if each is not None for leaf in leaf_datasets(each)]


def samples_of(dataset: Any) -> list[dict]:
    """What MMEngine's data sets know of each local image file before it is loaded."""
    leaves = [leaf for leaf in leaf_datasets(dataset) if hasattr(leaf, 'get_data_info')]
    samples = (leaf.get_data_info(index) for leaf in leaves for index in range(len(leaf)))
    return [s for s in samples if isinstance(s.get('img_path'), str) and '://' not in s['img_path']]


def gaze_loaders(node: Any) -> list[LoadGazeMap]:
    """Each `LoadGazeMap` in a built data set, pipeline or transform."""
    if isinstance(node, LoadGazeMap):
        return [node]
    if isinstance(node, list | tuple):
        return [found for child in node for found in gaze_loaders(child)]
    inner = getattr(node, 'pipeline', None) or getattr(node, 'transforms', None)
    return gaze_loaders(inner) if inner is not None else []
