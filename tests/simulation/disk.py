"""A store's files in memory, on a disk that fills up and under a process that crashes."""

import errno


class Crash(BaseException):
    """The process that was using the store dies here."""


class Disk:
    """Stands in for `blockstore.files.Files`."""

    folder, url = None, "simulated"

    def __init__(self):
        self.files = {}
        self.steps_to_crash = None
        self.is_full = False

    def names(self, folder=""):
        return [name.rpartition("/")[2] for name in self.files if name.rpartition("/")[0] == folder]

    def read(self, name):
        if name not in self.files:
            raise FileNotFoundError(name)
        return self.files[name]

    def read_into(self, name, offset, buffer):
        buffer.cast("B")[:] = self.read(name)[offset : offset + len(buffer)]

    def publish(self, name, data):
        if self.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        self._step()
        self.files[name] = bytes(data)
        self._step()

    overwrite = publish

    def delete(self, name):
        self._step()
        self.files.pop(name, None)

    def _step(self):
        if self.steps_to_crash is not None:
            self.steps_to_crash -= 1
            if self.steps_to_crash < 0:
                raise Crash
