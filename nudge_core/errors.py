"""A named error for each reason that a month can't be made. Their messages are written for the user."""


class NudgeError(Exception):
    """Something the user can mend. The CLI prints it without a traceback."""


class ConfigError(NudgeError):
    """The configuration is invalid, or one of its SQL expressions or templates fails."""


class SourceError(NudgeError):
    """A source file can't be read, or can be read in more than one way."""


class FeedError(NudgeError):
    """A month's rows were read, but don't look like the whole month, once."""


class MissingInputError(NudgeError):
    """An asset was asked for before the assets or months that it reads."""


class CheckError(NudgeError):
    """A result failed its own check, and was not published."""


class WarehouseError(NudgeError):
    """The warehouse can't be read or written."""


class DeliveryError(NudgeError):
    """Alerts could not be handed over."""


class ClusterError(NudgeError):
    """The Dask cluster can't be used."""
