"""What the bridge reports without a traceback."""


class Misfit(ValueError):
    """A value does not suit its space, or a space or a file does not suit Troupe."""
