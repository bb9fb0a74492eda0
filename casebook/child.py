"""A subprocess that prints a line at each step, so that a test can wait for steps and never for time."""

import subprocess


class Child(subprocess.Popen):
    """Runs during a `with` block, and is killed at its end."""

    def __init__(self, command, env):
        super().__init__(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._printed = []

    def __exit__(self, *failure):
        self.kill()
        super().__exit__(*failure)

    def wait_for(self, line):
        """Return once the child has printed this line, now or earlier."""
        while line not in self._printed:
            printed = self.stdout.readline()
            assert printed, f"the process ended without printing {line!r}, after {self._printed}"
            self._printed.append(printed.strip())

    def finish(self):
        """End the child's input, and wait for it to exit."""
        self.stdin.close()
        assert self.wait() == 0
