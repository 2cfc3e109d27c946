"""How a column-based format is declared."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

TEXT_ROLES = (
    *('image', 'snapshot', 'reader', 'trial', 'fixation'),
    *('event', 'message', 'valid', 'valid2'),
)
MILLISECONDS = {'s': 1000.0, 'ms': 1.0, 'us': 1e-3, 'ns': 1e-6}


def split_unit(role: str) -> tuple[str, str]:
    """'time_us' gives ('time', 'us'), and a role with no unit of time gives (role, '')."""
    quantity, _, unit = role.rpartition('_')
    return (quantity, unit) if unit in MILLISECONDS else (role, '')


@dataclass(frozen=True)
class Format:
    """Which columns of a table play which role in `Export.rows`.

    A role may end in a unit of time, as `duration_us` does. The unit of a bare `time` or
    `duration` is taken from its values. `x2`, `y2` and `valid2` are those of a second eye.
    A `marker` only tells formats apart, and is not read.

    Attributes:
        name: What `--format` calls it. Several declarations may share a name.
        coordinates: As in `Export`.
        required: For each role, patterns for its `tables.column_name`, the best first, with
            spaces between them.
        optional: The same, for the roles that a file need not have.
        no_image: Lower-case names that the recorder writes while it shows no image.
        screen: A pattern for a line above the header, with the screen's width and height.
        reader: A pattern for a line above the header, with the reader's name.
        also_reads: A pattern for further columns that `prepare` needs.
        prepare: Gets the table as text and each role's column, and returns a table whose
            cells are numbers or labels. It may change the roles.
        tidy: Applies the format's own rules to the rows, in place.
        refusal: Why a file with these columns cannot be imported.
    """

    name: str
    coordinates: str
    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    no_image: tuple[str, ...] = ()
    screen: str = ''
    reader: str = ''
    also_reads: str = ''
    prepare: Callable[[pd.DataFrame, dict[str, str]], pd.DataFrame] | None = None
    tidy: Callable[[pd.DataFrame], None] | None = None
    refusal: str = ''

    def find_columns(self, names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
        """Map roles to the header's names. The user's `chosen` names come first."""
        given = {role: name for role, name in chosen.items() if name in names}
        taken = {split_unit(role)[0] for role in given}
        if 'x' in given:  # the user has picked one eye
            taken |= {'x2', 'y2', 'valid2'}
        found = {}
        for role, patterns in {**self.required, **self.optional}.items():
            quantity = split_unit(role)[0]
            if quantity not in taken and (name := _first_match(patterns, names)):
                found[role] = name
                taken.add(quantity)
        return found | given

    def missing(self, names: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
        found = {split_unit(role)[0] for role in self.find_columns(names, chosen)}
        return [role for role in self.required if split_unit(role)[0] not in found]

    def has_x(self, name: str) -> bool:
        """Whether this format takes its x from the column `name`."""
        return bool(_first_match(self.required['x'], [name]))


def _first_match(patterns: str, names: Sequence[str]) -> str | None:
    return next(
        (n for pattern in patterns.split() for n in names if re.fullmatch(pattern, n)), None
    )
