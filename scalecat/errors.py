"""What scalecat raises and warns with when the user can put the matter right."""

import warnings


class ScalecatError(ValueError):
    """A problem with the input or the set-up. The message gives the cause, then the remedy."""


class ScalecatWarning(UserWarning):
    """Something that the run survived and that the user should know."""


def warn(message: str) -> None:
    warnings.warn(message, ScalecatWarning, stacklevel=3)
