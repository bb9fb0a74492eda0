"""The bridge's one error."""

from retrolog.redaction import redact


class LearnerError(Exception):
    """Bad input, or a database that will not do what was asked. The message says what to mend, and has no password."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))
