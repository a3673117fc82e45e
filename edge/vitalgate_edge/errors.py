"""The errors that are somebody's input, not our bug."""


class UserError(ValueError):
    """A file, option or config is wrong. The message names the cause and the fix."""


class Refusal(ValueError):
    """A message cannot be used. The text is logged and published, so it never quotes a value."""
