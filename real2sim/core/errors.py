"""The errors a user can act on. The command line prints them without a traceback."""

import math


class Real2SimError(Exception):
    """Base class. The message names the cause and the fix."""


class InputError(Real2SimError):
    """A file, flag or device cannot be used as given."""


class TrainingDiverged(Real2SimError):
    """A loss stopped being a finite number."""

    def __init__(self, step: int) -> None:
        super().__init__(
            f"The loss became NaN or infinite at step {step}, so training stopped and these weights were not saved. "
            "Start again with --overwrite and a lower --learning-rate or another --seed."
        )


def require_positive(**values: float | None) -> None:
    """Refuse zero, negative, infinite and NaN values, naming each by its flag. None means 'not given'."""
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name.replace('_', '-')} must be above 0, but is {value}.")


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"A seed must be between 0 and {2**32 - 1}, but is {seed}.")
