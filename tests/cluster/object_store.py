"""SeaweedFS as an S3 server on loopback."""

import json
import os
import subprocess
from pathlib import Path

from clusters import free_address


class ObjectStore:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.ports = {
            f"-{part}.port{kind}": free_address().split(":")[1]
            for part in ["master", "volume", "filer", "s3"]
            for kind in ["", ".grpc"]
        }
        keys = {"accessKey": "tester", "secretKey": "not much of a secret"}
        identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        remote = {
            "TYPE": "s3",
            "PROVIDER": "SeaweedFS",
            "ENDPOINT": f"http://127.0.0.1:{self.ports['-s3.port']}",
            "ACCESS_KEY_ID": keys["accessKey"],
            "SECRET_ACCESS_KEY": keys["secretKey"],
        }
        #: They give rclone the remote `store:`.
        self.variables = {f"RCLONE_CONFIG_STORE_{key}": value for key, value in remote.items()} | {
            "RCLONE_CONFIG": "/dev/null",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CA_BUNDLE": "",
            "NO_PROXY": "127.0.0.1",
        }
        options = [
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
        ]
        options += [
            "-volume.max=100",
            "-volume.minFreeSpace=0",
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
        ]
        options += [f"{name}={port}" for name, port in self.ports.items()]
        with (folder / "log.txt").open("w") as log:
            self.process = subprocess.Popen(
                ["weed", "server", "-dir=.", *options], cwd=folder, stdout=log, stderr=log
            )

    def rclone(self, *words: object) -> "subprocess.CompletedProcess[str]":
        command = ["rclone", "--retries=1", "--low-level-retries=1", *map(str, words)]
        return subprocess.run(
            command, env=os.environ | self.variables, capture_output=True, text=True, timeout=120
        )

    def is_ready(self) -> bool:
        return self.rclone("copy", self.folder / "s3.json", "store:probe").returncode == 0

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
