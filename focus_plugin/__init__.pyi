# Everything that is public. Type checkers read this file, and so does `__init__.py`.
from .datasets.gaze_maps import GazeMapDataset, PackGazeInputs
from .datasets.medical_images import MedicalImageDataset
from .datasets.patient_split import PatientSplitDataset
from .engine.hooks.fast_training import FastTrainingHook
from .engine.hooks.guided_random_mask import GuidedRandomMaskHook
from .engine.hooks.knn import KnnHook
from .engine.optim.auto_amp import AutoAmpOptimWrapper
from .engine.optim.lars import FusedLARS
from .engine.optim.schedule import WarmupCosineLR
from .errors import FocusError
from .evaluation.ordinal_metric import OrdinalMetric
from .evaluation.saliency_metric import SaliencyMetric
from .models.gaze_predictor import GazePredictor
from .models.timm_network import TimmNetwork
from .transforms import (
    FocusCrop,
    FocusCutout,
    FocusMask,
    FocusViews,
    LoadGazeMap,
    LoadMedicalImage,
    register_geometric,
    register_photometric,
)
from .transforms.guided_random_mask import GuidedRandomMask

__version__: str

__all__ = [
    'AutoAmpOptimWrapper',
    'FastTrainingHook',
    'FocusCrop',
    'FocusCutout',
    'FocusError',
    'FocusMask',
    'FocusViews',
    'FusedLARS',
    'GazeMapDataset',
    'GazePredictor',
    'GuidedRandomMask',
    'GuidedRandomMaskHook',
    'KnnHook',
    'LoadGazeMap',
    'LoadMedicalImage',
    'MedicalImageDataset',
    'OrdinalMetric',
    'PackGazeInputs',
    'PatientSplitDataset',
    'SaliencyMetric',
    'TimmNetwork',
    'WarmupCosineLR',
    'register_geometric',
    'register_photometric',
]
