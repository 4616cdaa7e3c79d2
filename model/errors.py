"""The one exception that means "the input is at fault, not the program"."""


class UserError(ValueError):
    """A mistake in what the user gave. The message names the cause and the cure."""
