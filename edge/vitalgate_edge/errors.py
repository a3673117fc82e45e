"""The errors that are somebody's input, not our bug."""

import re
import traceback

# How onnxruntime, torch, the loader of libraries and Python's threads say it
_NO_MEMORY = re.compile(
    "bad_alloc|BFCArena|can't allocate memory|failed to map segment|can't start new thread"
)


class UserError(ValueError):
    """A file, option or config is wrong. The message names the cause and the fix."""


class Refusal(ValueError):
    """A message cannot be used. The text is logged and published, so it never quotes a value."""


def internal_error(error: Exception) -> str:
    """Where our own bug is. Its text may quote patient data, so that is left out."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error: {type(error).__name__} in {place.name}, line {place.lineno}"


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def is_the_machines_fault(error: BaseException | None) -> bool:
    """Whether it began as an I/O error or a lack of memory or handles, which may pass.

    A missing or forbidden file, or a bad certificate, has its own subclass of `OSError`.
    """
    while error and type(error) is not OSError:
        error = error.__context__
    return error is not None
