"""What our pipeline steps share."""

import inspect

from mmcv.transforms import BaseTransform

from ..errors import FocusError


class Step(BaseTransform):
    """A transform whose `repr` shows the arguments that it was made with."""

    def __new__(cls, *args: object, **kwargs: object) -> 'Step':
        step = super().__new__(cls)
        signature = inspect.signature(cls.__init__)
        try:
            given = signature.bind_partial(step, *args, **kwargs)
        except TypeError as error:
            known = ', '.join(list(signature.parameters)[1:])
            raise FocusError(f'{cls.__name__} {error}. It takes {known}.') from error
        given.apply_defaults()
        step._arguments = {name: value for name, value in given.arguments.items() if name != 'self'}
        return step

    def __repr__(self) -> str:
        arguments = ', '.join(f'{name}={value!r}' for name, value in self._arguments.items())
        return f'{type(self).__name__}({arguments})'
