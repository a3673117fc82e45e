"""Start, time and stop the sample streams of one connected Polar sensor."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any

from vitalgate_edge.bluetooth import polar
from vitalgate_edge.bluetooth.bluez import CALL_TIMEOUT_S, RADIO_ERRORS, cause_of
from vitalgate_edge.bluetooth.gatt import Gatt
from vitalgate_edge.bluetooth.polar import Kind
from vitalgate_edge.errors import Refusal
from vitalgate_edge.signal.uptime import BootClock

# An ECG can take 30 s to begin.
STREAM_SILENCE_S = 45.0
RETRY_S = 10.0
# Frames of different streams overlap by less than this.
_CLOCK_JUMP_S = 5.0


class Streams:
    def __init__(self, gatt: Gatt) -> None:
        self._gatt = gatt
        self.offered: list[Kind] | None = None
        self.problems: dict[Kind, str] = {}
        self._factors: dict[Kind, float] = {}
        """Of the streams that we have started."""
        self._heard_s: dict[Kind, float] = {}
        """For each stream that may be running, whoever started it."""
        self._answers: asyncio.Queue[polar.Answer] = asyncio.Queue(100)
        self._retry_at_s = 0.0
        self._clock: BootClock | None = None

    async def follow(self, signals: Collection[str], hear: Callable[[str, bytes], None]) -> None:
        """Have these running, and no others. A refusal is noted, and tried again later."""
        is_due = time.monotonic() >= self._retry_at_s
        for kind in Kind:
            is_wanted = kind.name in signals
            try:
                if kind in self._heard_s and not (is_wanted and self._is_flowing(kind)):
                    await self._stop(kind)
                if is_wanted and is_due and kind not in self._factors:
                    await self._start(kind, hear)
                elif not is_wanted:
                    self.problems.pop(kind, None)
            except RADIO_ERRORS as error:
                if not self._gatt.is_connected:
                    raise
                self.problems[kind] = f"its {kind.name} does not start: {cause_of(error)}"
                self._retry_at_s = time.monotonic() + RETRY_S

    def hear_control(self, data: bytes) -> None:
        for kind in polar.stopped(data):
            self._factors.pop(kind, None)
            self._heard_s.pop(kind, None)
        if (answer := polar.answer(data)) and not self._answers.full():
            self._answers.put_nowait(answer)
            # The first frame can be handed to us before `_start` has its turn again.
            if answer.opcode == polar.START and not answer.status and answer.kind in self._heard_s:
                self._factors[Kind(answer.kind)] = polar.factor(answer.parameters)

    def hear_frame(self, data: bytes) -> tuple[float, dict[str, Any]] | None:
        """The Unix time of its last sample, and its channels. None if we did not start it."""
        frame, now_s = polar.frame(data), time.monotonic()
        self._heard_s[frame.kind] = now_s
        if frame.kind not in self._factors:
            return None
        self.problems.pop(frame.kind, None)
        strap_s = frame.last_sample_ns / 1e9
        clock = self._clock
        if not clock or not -_CLOCK_JUMP_S < strap_s - clock.uptimes_s[1] < STREAM_SILENCE_S:
            clock = self._clock = BootClock.starting(strap_s, now_s)
        clock.take([], strap_s, now_s, is_anchored=True)
        # It is tied to the steady clock, so that setting the date moves every later stamp with it.
        time_s = strap_s + clock.offset_s + time.time() - now_s
        return time_s, polar.channels_of(frame, self._factors[frame.kind])

    def _is_flowing(self, kind: Kind) -> bool:
        if time.monotonic() - self._heard_s[kind] < STREAM_SILENCE_S:
            return kind in self._factors
        self.problems[kind] = f"its {kind.name} has stopped coming, and was started again"
        return False

    async def _start(self, kind: Kind, hear: Callable[[str, bytes], None]) -> None:
        if self.offered is None:
            offered = polar.offered(await self._gatt.read(polar.CONTROL))
            for uuid in (polar.CONTROL, polar.DATA):
                await self._gatt.subscribe(uuid, hear)
            self.offered = offered
        if kind not in self.offered:
            return
        settings = polar.start_settings(kind, await self._ask(polar.LIST_SETTINGS, kind))
        self._heard_s[kind] = time.monotonic()
        await self._ask(polar.START, kind, settings)
        if kind not in self._factors:  # a bridge that was killed left it running
            await self._ask(polar.STOP, kind)
            await self._ask(polar.START, kind, settings)

    async def _stop(self, kind: Kind) -> None:
        self._factors.pop(kind, None)
        try:
            await self._ask(polar.STOP, kind)
        finally:
            self._heard_s.pop(kind, None)

    async def _ask(self, opcode: int, kind: Kind, settings: bytes = b"") -> bytes:
        """The parameters of the answer, which may come in parts."""
        while not self._answers.empty():
            self._answers.get_nowait()
        await self._gatt.write(polar.CONTROL, bytes([opcode, kind]) + settings)
        parameters = b""
        async with asyncio.timeout(CALL_TIMEOUT_S):
            while True:
                answer = await self._answers.get()
                if (answer.opcode, answer.kind) != (opcode, kind):
                    continue
                if answer.status not in (0, polar.ALREADY_SO):
                    raise Refusal(polar.REFUSALS.get(answer.status, f"status {answer.status}"))
                parameters += answer.parameters
                if not answer.has_more:
                    return parameters
