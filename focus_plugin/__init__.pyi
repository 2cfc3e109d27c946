# Everything that is public. Type checkers read this file, and so does `__init__.py`.
from .apis.cam import write_cams
from .apis.export import export_backbone
from .apis.gaze_fit import fit_predictor
from .apis.gaze_predict import predict_maps
from .apis.predict import predict_folder
from .apis.probe import probe
from .apis.train import load_config, train
from .datasets.gaze_maps import GazeMapDataset, PackGazeInputs
from .datasets.index import load_index
from .datasets.leaks import check_leaks
from .datasets.medical_images import MedicalImageDataset
from .datasets.patient_split import PatientSplitDataset
from .engine.hooks.checkpoint import FocusCheckpointHook
from .engine.hooks.fast_training import FastTrainingHook
from .engine.hooks.gaze_log import GazeLogHook
from .engine.hooks.gaze_pooling import GazePoolingHook
from .engine.hooks.gaze_score import GazeScoreHook
from .engine.hooks.guided_random_mask import GuidedRandomMaskHook
from .engine.hooks.knn import KnnHook
from .engine.hooks.lineage import LineageHook
from .engine.hooks.run_check import RunCheckHook
from .engine.hooks.safe_stop import SafeStopHook
from .engine.loops import FocusEpochLoop, FocusIterLoop
from .engine.optim.auto_amp import AutoAmpOptimWrapper
from .engine.optim.lars import FusedLARS
from .engine.optim.schedule import WarmupCosineLR
from .engine.runner import FocusRunner
from .errors import FocusError
from .evaluation.ordinal_metric import DiagnosticMetric, OrdinalMetric
from .evaluation.saliency_metric import SaliencyMetric
from .lineage import Lineage
from .models.backbones import load_backbone
from .models.gaze_pooling import GazePooling
from .models.gaze_predictor import GazeHeadPredictor, GazePredictor
from .models.guided_random_masker import GuidedRandomMasker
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
from .transforms.packing import PackInputsWithGaze

__version__: str

__all__ = [
    'AutoAmpOptimWrapper',
    'DiagnosticMetric',
    'FastTrainingHook',
    'FocusCheckpointHook',
    'FocusCrop',
    'FocusCutout',
    'FocusEpochLoop',
    'FocusError',
    'FocusIterLoop',
    'FocusMask',
    'FocusRunner',
    'FocusViews',
    'FusedLARS',
    'GazeHeadPredictor',
    'GazeLogHook',
    'GazeMapDataset',
    'GazePooling',
    'GazePoolingHook',
    'GazePredictor',
    'GazeScoreHook',
    'GuidedRandomMask',
    'GuidedRandomMaskHook',
    'GuidedRandomMasker',
    'KnnHook',
    'Lineage',
    'LineageHook',
    'LoadGazeMap',
    'LoadMedicalImage',
    'MedicalImageDataset',
    'OrdinalMetric',
    'PackGazeInputs',
    'PackInputsWithGaze',
    'PatientSplitDataset',
    'RunCheckHook',
    'SafeStopHook',
    'SaliencyMetric',
    'TimmNetwork',
    'WarmupCosineLR',
    'check_leaks',
    'export_backbone',
    'fit_predictor',
    'load_backbone',
    'load_config',
    'load_index',
    'predict_folder',
    'predict_maps',
    'probe',
    'register_geometric',
    'register_photometric',
    'train',
    'write_cams',
]
