"""The registered transforms. Importing them also keeps gaze aligned through all others."""

from .alignment import register_geometric, register_photometric
from .focus import FocusCrop, FocusCutout, FocusMask
from .loading import LoadGazeMap, LoadMedicalImage
from .views import FocusViews

__all__ = [
    'FocusCrop',
    'FocusCutout',
    'FocusMask',
    'FocusViews',
    'LoadGazeMap',
    'LoadMedicalImage',
    'register_geometric',
    'register_photometric',
]
