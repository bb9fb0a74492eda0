"""A real PostgreSQL server on loopback, of a major version that tools/parts has."""

import contextlib
import os
import pwd
import re
import secrets
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.servers import free_ports, wait_for
from tools import parts

LOGGING = {"logging_collector": "on", "log_destination": "stderr,csvlog,jsonlog", "log_timezone": "UTC"}


class Postgres:
    """Runs while used as a context manager. `settings` maps names of postgresql.conf to values.

    The server reads files as its own user, so put any that it needs, such as an extension, into `folder`.
    """

    def __init__(self, major, settings=None):
        self.major = major
        self.prefix = parts.folder(f"postgresql-{major}")
        self.settings = dict(settings or {})
        self.folder = self.port = self._process = None

    def url(self, database="postgres"):
        return f"postgresql://tester@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Create an empty database, and return its URL."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    @contextlib.contextmanager
    def logging(self, **settings):
        """On a server with `LOGGING`, give a dict that is then filled with what was logged meanwhile, by suffix."""
        self._reload(settings)
        before, logs = self._logs(), {}
        yield logs
        self._reload({})
        logs |= {suffix: data[len(before[suffix]) :] for suffix, data in self._logs().items()}

    def _reload(self, settings):
        mark = secrets.token_hex(4)
        lines = (f"{name} = '{to}'\n" for name, to in {**settings, "tests.mark": mark}.items())
        (self.folder / "data/postgresql.auto.conf").write_text("".join(lines))
        self._process.send_signal(signal.SIGHUP)

        def is_reloaded():
            with psycopg.connect(self.url()) as connection:
                return connection.execute("SELECT current_setting('tests.mark', true)").fetchone() == (mark,)

        wait_for(is_reloaded, "the new settings")

    def _logs(self):
        """Return each log up to the end of an entry that is written now."""
        mark, paths = secrets.token_hex(8), sorted((self.folder / "data/log").iterdir())
        with psycopg.connect(self.url(), options="-c log_statement=none -c log_error_verbosity=terse") as connection:
            connection.execute(f"SET log_min_error_statement = panic; DO $$ BEGIN RAISE LOG '{mark}'; END $$")

        def read():
            logs = {path.suffix: re.match(rb"(?s:.*)%b.*\n" % mark.encode(), path.read_bytes()) for path in paths}
            return all(logs.values()) and {suffix: found[0] for suffix, found in logs.items()}

        return wait_for(read, "the logs")

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))  # pytest's folders are closed to other users
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.send_signal(signal.SIGQUIT)  # an immediate shutdown, which also ends the backends
            self._process.wait()
        shutil.rmtree(self.folder)

    def _start(self):
        prefix, as_owner = self.prefix, {"cwd": self.folder, "env": {"PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            if not all(parent.stat().st_mode & stat.S_IXOTH for parent in prefix.parents):
                prefix = shutil.copytree(prefix, self.folder / "programs", symlinks=True)
        initdb = [prefix / "bin" / "initdb", "-D", "data", "-U", "tester", "-A", "trust", "-E", "UTF8", "--locale=C"]
        subprocess.run([*initdb, "--no-sync"], check=True, stdout=subprocess.DEVNULL, **as_owner)
        (self.port,) = free_ports(1)
        settings = {"fsync": "off", "autovacuum": "off", **self.settings}
        settings |= {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        command = [prefix / "bin" / "postgres", "-D", "data", *(f"--{name}={to}" for name, to in settings.items())]
        log = self.folder / "server.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, **as_owner)

        def accepting():
            assert self._process.poll() is None, log.read_text()
            try:
                psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                return False
            return True

        wait_for(accepting, f"PostgreSQL {self.major} to start")
