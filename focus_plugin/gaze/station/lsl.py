"""Receiving gaze from Lab Streaming Layer in the background, and finding a lost stream again."""

import bisect
import math
import sys
import threading
from array import array
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import FocusError, format_list
from .bridges import Bridge, find_bridge

# Without this, liblsl asks the whole local network by multicast. The known peer makes it ask
# every stream's own port, since only one program on a machine hears the common port.
THIS_MACHINE_ONLY = """
[multicast]
ResolveScope = machine
MachineAddresses = {127.0.0.1}
[ports]
IPv6 = disable
[lab]
KnownPeers = {127.0.0.1}
[log]
level = -3
"""
STREAM_TYPES = ('gaze', 'eyetracker', 'eyetracking')
# All in seconds.
LOST_AFTER = 2.0
_SEARCH = 1.0
_CONNECT = 5.0
_LONGEST_LATENCY = 0.25
_OTHER_CLOCK = 10.0
_KEPT = 2 * 3600


class Tracker:
    """The samples of one gaze stream, with times on this machine's LSL clock.

    Args:
        name: The stream's name. By default, the only stream of gaze.
        bridge: How to read it. By default, its channels' labels decide.
        screen: The width and height that gaze in pixels refers to, if not the page's.
        config: A liblsl configuration file, to search beyond this machine.

    Attributes:
        stream: The name of the stream that was last connected.
    """

    def __init__(
        self,
        name: str | None = None,
        bridge: Bridge | None = None,
        screen: tuple[float, ...] | None = None,
        config: Path | None = None,
    ) -> None:
        try:
            import pylsl
        except (ImportError, RuntimeError) as error:
            raise FocusError(
                "--tracker lsl needs pylsl and its liblsl. Run `pip install 'pylsl>=1.20'`."
            ) from error
        pylsl.set_config_content(config.read_text('utf-8-sig') if config else THIS_MACHINE_ONLY)
        self._lsl, self._name, self._given, self._screen = pylsl, name, bridge, screen
        self.stream = self._unit = ''
        self._problem = 'Looking for the tracker.'
        self._times, self._points = array('d'), array('d')
        self._heard = -math.inf
        self._arrival, self._stop = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def status(self) -> dict[str, Any]:
        """The clock, and why no gaze arrives, or '' if it does."""
        now = self._lsl.local_clock()
        is_live = now - self._heard < LOST_AFTER
        return dict(now=now, problem='' if is_live else self._problem)

    def between(self, start: float, end: float, screen: tuple[float, ...]) -> np.ndarray:
        """Rows of time, x and y, as fractions of a screen of this size. NaN is an invalid one."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._times and self._times[-1] >= end, _LONGEST_LATENCY)
            first, stop = (bisect.bisect_left(self._times, time) for time in (start, end))
            times, points = self._times[first:stop], self._points[2 * first : 2 * stop]
        size = (self._screen or screen) if self._unit == 'pixels' else (1, 1)
        return np.column_stack([times, np.reshape(points, (-1, 2)) / size])

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            print(problem, file=sys.stderr)
        self._problem = problem

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._receive(self._find())
            except FocusError as error:
                self._report(str(error))
            except (self._lsl.util.LostError, self._lsl.util.TimeoutError):
                self._report(f'The stream {self.stream!r} has stopped. Start its bridge again.')

    def _find(self) -> Any:
        streams = self._lsl.resolve_streams(_SEARCH)
        # After a loss, another tracker must not take the place of the one that was checked.
        name = self._name or (self._times and self.stream)
        found = [
            info
            for info in streams
            if (info.name() == name if name else info.type().lower() in STREAM_TYPES)
            and info.channel_format() != self._lsl.cf_string
        ]
        if len(found) == 1:
            return found[0]
        names = format_list(sorted(repr(info.name()) for info in found or streams))
        if found:
            raise FocusError(f'There are several streams of gaze: {names}. Give --lsl-stream NAME.')
        others = f' To use one of {names}, give --lsl-stream NAME.' if streams else ''
        wanted = f'named {name!r}' if name else 'of gaze'
        raise FocusError(f"There is no stream {wanted}. Start the tracker's LSL bridge.{others}")

    def _receive(self, info: Any) -> None:
        self.stream = info.name()
        # App-TobiiPro would send 1200 samples at a time unless asked for single ones.
        inlet = self._lsl.StreamInlet(
            info, max_chunklen=1, recover=False, processing_flags=self._lsl.proc_clocksync
        )
        labels = _labels(inlet.info(_CONNECT))
        bridge = find_bridge(self.stream, labels, self._given)
        self._unit = bridge.unit
        inlet.time_correction(_CONNECT)
        inlet.open_stream(_CONNECT)
        self._problem = f'The stream {self.stream!r} sends no samples. Check the tracker.'
        opened, least_delay = self._lsl.local_clock(), math.inf
        while not self._stop.is_set():
            samples, stamps = inlet.pull_chunk(0.1, 4096, min_samples=1, as_numpy=True)
            now = self._lsl.local_clock()
            if not len(stamps):
                if now - max(self._heard, opened) > _CONNECT:
                    return
                continue
            # A bridge that stamps samples by the tracker's own clock is aligned by their arrival.
            least_delay = min(least_delay, now - stamps[-1])
            times = stamps + (least_delay if abs(least_delay) > _OTHER_CLOCK else 0)
            self._keep(times, bridge.positions(samples.astype(float), labels))
            self._heard = now

    def _keep(self, times: np.ndarray, points: np.ndarray) -> None:
        with self._arrival:
            # A clock correction may step back a little, and the times must stay in order.
            self._times.extend(np.maximum.accumulate([*self._times[-1:], *times])[-len(times) :])
            self._points.extend(points.ravel())
            if self._times[-1] - self._times[0] > 1.1 * _KEPT:
                old = bisect.bisect_left(self._times, self._times[-1] - _KEPT)
                del self._times[:old], self._points[: 2 * old]
            self._arrival.notify_all()


def _labels(info: Any) -> list[str]:
    """A channel without a label goes by its number, from 1."""
    channel, labels = info.desc().child('channels').child('channel'), []
    for number in range(1, info.channel_count() + 1):
        labels.append(channel.child_value('label') or str(number))
        channel = channel.next_sibling()
    return labels
