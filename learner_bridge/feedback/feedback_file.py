"""The feedback file: written whole by one writer at a time, and read again when it changes."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path

import msgspec

from learner_bridge.errors import LearnerError
from learner_bridge.feedback.registry import FORMATS, Feedback
from retrolog.files import replacing

MOST_BYTES = 128 << 20


class _Header(msgspec.Struct):
    format: int


def load(path: Path) -> Feedback:
    try:
        with path.open("rb") as file:
            data = _within_limit(file.read(MOST_BYTES + 1), f"{path} is").decode("utf-8-sig")
        if (found := msgspec.json.decode(data, type=_Header).format) not in FORMATS:
            raise LearnerError(f"{path} has format {found}; this version of Retroscope reads up to {FORMATS[-1]}")
        feedback = msgspec.json.decode(data, type=Feedback)
    except OSError as error:
        raise LearnerError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LearnerError(f"{path} is not a feedback file: {error}") from None
    if any(model.version not in feedback.lineages for model in feedback.models.values()):
        raise LearnerError(f"{path} is not a feedback file: a model has no lineage")
    for accepted in feedback.accepted.values():
        for hint in accepted.steering.sizes:
            if hint.signature not in accepted.models or hint.signature not in feedback.models:
                raise LearnerError(f"{path} is not a feedback file: a hint has no model")
    return feedback


def update(path: Path, change: Callable[[Feedback], Feedback], *, create: bool = False) -> tuple[Feedback, Feedback]:
    """Apply a change to the newest revision. Return the contents before and after."""
    with replacing(path) as draft:
        is_new = create and not path.exists()
        before = Feedback() if is_new else load(path)
        after = change(before)
        if is_new or after != before:
            # A reader of format 1 would drop the hints when it wrote the file back, so it must refuse the file.
            needed = 2 if any(accepted.steering for accepted in after.accepted.values()) else 1
            after = msgspec.structs.replace(after, format=needed, revision=before.revision + 1)
            data = msgspec.json.encode(after, order="deterministic") + b"\n"
            draft.write_bytes(_within_limit(data, f"{path} was not changed, since it would be"))
    return before, after


def _within_limit(data: bytes, subject: str) -> bytes:
    if len(data) > MOST_BYTES:
        raise LearnerError(f"{subject} over the limit of {MOST_BYTES >> 20} MiB")
    return data


class FeedbackCache:
    """A feedback file's newest contents, for the price of one `stat`. Safe under threads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._seen: object = self._identity()
        self._contents: Feedback | str = load(path)

    def current(self) -> Feedback:
        """Raise `LearnerError` for as long as the file is missing or damaged."""
        with self._lock:
            if (identity := self._identity()) != self._seen:
                self._seen = identity
                try:
                    self._contents = load(self._path)
                except LearnerError as error:
                    self._contents = str(error)
            if isinstance(self._contents, str):
                raise LearnerError(self._contents)
            return self._contents

    def _identity(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size
