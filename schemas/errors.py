"""The one error that is shown to users without a traceback."""


class ShelfcastError(Exception):
    """A fault in input, settings or surroundings. Its message names the cause and the way out."""
