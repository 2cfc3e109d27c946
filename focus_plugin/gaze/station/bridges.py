"""Which channels of a tracker's LSL stream hold gaze on the screen, and in which unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import FocusError, format_list

# A validity is 0 or 1, and a confidence lies between. This is Pupil Player's own limit.
LEAST_CONFIDENCE = 0.6
# EyeLink reports a lost eye as -32768.
_FARTHEST = 30_000
_GLASSES = re.compile('pupil_labs|pupil_invisible|neon', re.IGNORECASE)


@dataclass(frozen=True)
class Bridge:
    """How to read one program's stream.

    Attributes:
        eyes: For each eye, the labels of its x, its y and, if it has one, its validity.
        unit: 'fractions' of the screen from the top left, 'fractions-up' from the bottom left,
            or 'pixels' of the screen from the top left.
    """

    eyes: tuple[tuple[str, ...], ...]
    unit: str

    def columns(self, labels: Sequence[str]) -> list[list[int]] | None:
        """Each eye's channel numbers, or None if the stream lacks one."""
        if not all(name in labels for eye in self.eyes for name in eye):
            return None
        return [[labels.index(name) for name in eye] for eye in self.eyes]

    def positions(self, samples: np.ndarray, labels: Sequence[str]) -> np.ndarray:
        """The mean (x, y) of the eyes that are tracked, with y downwards. NaN if neither is."""
        total, count = np.zeros((len(samples), 2)), np.zeros((len(samples), 1))
        for x, y, *validity in self.columns(labels) or ():
            point = samples[:, [x, y]]
            # Bridges leave an eye that they do not track at exactly (0, 0).
            is_valid = (np.abs(point) < _FARTHEST).all(axis=1) & point.any(axis=1)
            is_valid &= (samples[:, validity] >= LEAST_CONFIDENCE).all(axis=1)
            total[is_valid] += point[is_valid]
            count[is_valid] += 1
        mean = total / np.where(count, count, np.nan)
        return mean * (1, -1) + (0, 1) if self.unit == 'fractions-up' else mean


_TITTA = '{}.position_on_display_area.gaze_point.{}_eye'
BRIDGES = {
    # It labels the unit `screencoords`, and sends the SDK's fractions of the display.
    'App-TobiiPro': Bridge((('left_x', 'left_y'), ('right_x', 'right_y')), 'fractions'),
    'TittaLSL': Bridge(
        tuple((_TITTA.format('x', eye), _TITTA.format('y', eye)) for eye in ('left', 'right')),
        'fractions',
    ),
    'App-EyeLink': Bridge((('leftEyeX', 'leftEyeY'), ('rightEyeX', 'rightEyeY')), 'pixels'),
    # It labels the unit `percent`, and sends fractions. BPOG is unfiltered, and FPOG is not.
    'LSLGazepoint': Bridge((('BPOGX', 'BPOGY', 'BPOGV'),), 'fractions'),
    'LSLGazepoint without BPOG': Bridge((('FPOGX', 'FPOGY', 'FPOGV'),), 'fractions'),
}


def find_bridge(stream: str, labels: Sequence[str], given: Bridge | None) -> Bridge:
    """The user's way to read the stream, or else the known bridge that has these channels."""
    for bridge in [given] if given else BRIDGES.values():
        if bridge.columns(labels):
            return bridge
    if not given and ('norm_pos_x' in labels or _GLASSES.search(stream)):
        raise FocusError(
            f"The stream {stream!r} has gaze in the glasses' scene camera, not on the screen. "
            'Stream the gaze on a surface that covers the screen, and name its channels with '
            '--lsl-channels and --lsl-unit.'
        )
    raise FocusError(
        f'The stream {stream!r} has the channels {format_list(labels, 20)}. Name those of gaze on '
        'the screen with --lsl-channels X,Y and --lsl-unit.'
    )
