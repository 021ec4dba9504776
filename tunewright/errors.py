"""The errors that tunewright raises itself. Each message names the cause and ends with the remedy."""


class TunewrightError(Exception):
    """Work failed although the call was sound. The command line exits with 1."""


class InputError(TunewrightError, ValueError):
    """The call or its input is wrong. The command line exits with 2."""


class DataError(InputError):
    """Examples cannot be read or used as they are."""


class ModelError(InputError):
    """A model cannot be found, read or converted."""


class FitMismatchError(InputError):
    """A fitted calibration or readout met a model, prompt or adapter other than its own."""


class EvaluationError(TunewrightError):
    """Too many rows failed for a score to mean anything."""


def one_line(error: BaseException) -> str:
    """The error as a single line, with its type where the message is not one of ours."""
    text = " ".join(str(error).split())
    return text if isinstance(error, TunewrightError) else f"{type(error).__name__}: {text}".rstrip(": ")
