"""Errors whose message is written for the user. The command line prints them without a traceback."""

from importlib.util import find_spec


class BaitlessError(Exception):
    """Base of every error that baitless raises on purpose."""


class ConfigError(BaitlessError):
    """A setting is unknown, has the wrong type or is out of range."""


class InputError(BaitlessError):
    """A file, folder or table cannot be used as given."""


class BundleError(BaitlessError):
    """A model bundle is missing, damaged or from a later release."""


class TrainingError(BaitlessError):
    """Training cannot go on. The last good checkpoint is kept."""


class MissingExtraError(BaitlessError):
    """The work needs an optional part of the install."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise a one-line error that names `extra` unless all of `modules` are installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise MissingExtraError(f'this needs the "{extra}" extra (missing {missing[0]}): pip install ".[{extra}]"')


def require_training() -> None:
    require_extra("train", "torch", "pyarrow", "onnx", "sklearn", "tensorboard")
