"""What the user tells an import that the exports do not."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...errors import FocusError
from ...files import PathLike

FORMAT_NAMES = (
    'plain',
    'miceye',
    'tobii-pro-lab',
    'tobii-studio',
    'tobii-sdk',
    'eyelink-viewer',
    'eyelink-asc',
    'gazemedseg',
    'gazepoint',
    'pupil-core',
    'pupil-cloud',
    'smi',
    'imotions',
    'bids',
    'reflacx',
    'egd-cxr',
    'boxes',
    'coco',
)
COORDINATES = ('image-pixels', 'image-fractions', 'screen-pixels', 'screen-fractions')
PLACEMENTS = ('fit', 'centre', 'stretch')
FILTERS = ('auto', 'steps', 'ivt', 'idt', 'none')
WEIGHTS = ('reader', 'duration')
COLUMN_ROLES = (
    *('image', 'reader', 'trial', 'x', 'y', 'box_width', 'box_height'),
    *('duration_ms', 'duration_s', 'duration_us', 'time_ms', 'time_s', 'time_us', 'time_ns'),
)
# The paper's 99 px kernel on an 800 px image.
PAPER_SIGMA = 0.019
# One click stands for a whole finding, which takes several fixations to cover.
CLICK_SIGMA = 0.04
MAX_MAP_SIZE = 4096


@dataclass(frozen=True)
class ImportOptions:
    """The options of `focus gaze import`, by the same names. `--help` describes each.

    Distances such as `sigma` are fractions of the image's height.
    """

    format: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    coordinates: str | None = None
    reader: str | None = None
    image: str | None = None
    image_table: PathLike | None = None
    skip_unknown_images: bool = False
    screen: tuple[float, float] | None = None
    placement: str | tuple[float, float, float, float] | None = None
    shown_height: float | None = None
    filter: str = 'auto'
    velocity: float | None = None
    dispersion: float = 0.035
    sigma: float | None = None
    sigma_degrees: float | None = None
    distance_cm: float | None = None
    image_height_cm: float | None = None
    screen_height_cm: float | None = None
    weight: str = 'reader'
    map_size: int = 512
    replace: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        self._check_choices()
        self._check_sizes()
        heights = [self.image_height_cm, self.screen_height_cm]
        if self.sigma_degrees and not (self.distance_cm and heights.count(None) == 1):
            raise FocusError(
                '--sigma-degrees needs --distance-cm, and one of --image-height-cm and '
                '--screen-height-cm.'
            )
        if not self.sigma_degrees and any([self.distance_cm, *heights]):
            raise FocusError('The viewing geometry is only used with --sigma-degrees. Add it.')

    def _check_choices(self) -> None:
        named_placement = self.placement if isinstance(self.placement, str) else None
        for option, value, choices in [
            ('format', self.format, FORMAT_NAMES),
            ('coordinates', self.coordinates, COORDINATES),
            ('placement', named_placement, PLACEMENTS),
            ('filter', self.filter, FILTERS),
            ('weight', self.weight, WEIGHTS),
            *[('column', role, COLUMN_ROLES) for role in self.columns],
        ]:
            if value is not None and value not in choices:
                raise FocusError(f'--{option} takes {", ".join(choices)}, not {value!r}.')

    def _check_sizes(self) -> None:
        rectangle = self.placement if isinstance(self.placement, tuple) else ()
        numbers = [(name, size) for name, size in vars(self).items() if type(size) in (int, float)]
        numbers += [('screen', side) for side in self.screen or ()]
        numbers += [('placement', side) for side in rectangle[2:]]
        for name, size in numbers:
            if not 0 < size < math.inf:
                raise FocusError(f'--{name.replace("_", "-")} needs a size above 0, not {size:g}.')
        if self.sigma and self.sigma > 0.5:
            raise FocusError(
                f"--sigma is a fraction of the image's height, such as {PAPER_SIGMA}, and at most "
                f'0.5, not {self.sigma:g}.'
            )
        if not 16 <= self.map_size <= MAX_MAP_SIZE:
            raise FocusError(f'--map-size goes from 16 to {MAX_MAP_SIZE}, not {self.map_size}.')
