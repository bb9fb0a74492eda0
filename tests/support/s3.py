"""A real S3 server on loopback: SeaweedFS."""

import json
import os
import secrets
import socket
import subprocess

from pyarrow import fs

from tests.support.servers import free_ports, wait_for
from tools import parts

ACCESS_KEY, SECRET_KEY = "tester", "test-only-secret"
BUCKET, REGION = "stores", "us-east-1"


class S3:
    """Runs while used as a context manager."""

    def __init__(self, folder):
        parts.require("weed")
        self.folder = folder
        self.endpoint = None
        self._process = None

    def url(self, secret_key=SECRET_KEY):
        """Name a new store. With its endpoint, region and keys given, no client looks for them anywhere else."""
        options = f"endpoint_override={self.endpoint}&scheme=http&region={REGION}"
        return f"s3://{ACCESS_KEY}:{secret_key}@{BUCKET}/{secrets.token_hex(4)}?{options}"

    def __enter__(self):
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "tester", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"127.0.0.1:{ports['s3.port']}"
        command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"]
        command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        command += ["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        log = self.folder / "weed.log"
        with log.open("wb") as output:
            # Only PATH is passed on, since SeaweedFS would take AWS keys from the environment.
            environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
            self._process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output)

        def listening():
            assert self._process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

        try:
            wait_for(listening, "SeaweedFS to start")
            fs.S3FileSystem(
                access_key=ACCESS_KEY,
                secret_key=SECRET_KEY,
                region=REGION,
                scheme="http",
                endpoint_override=self.endpoint,
                allow_bucket_creation=True,
            ).create_dir(BUCKET)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
