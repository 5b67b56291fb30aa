"""The one exception that means "fix your input"."""


class InputError(ValueError):
    """A setting, array or file that cannot be used. The message is one line and names the cause."""
