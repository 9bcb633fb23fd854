"""A real MONAI Label server on 127.0.0.1, from the venv that `LABEL_VENV` names."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from email import message_from_bytes
from pathlib import Path

import requests


def environment():
    venv = Path(os.environ["LABEL_VENV"])
    return os.environ | {"PATH": f"{venv / 'bin'}:{os.environ['PATH']}", "MONAI_LABEL_TRACKING_ENABLED": "false"}


def make_app(folder):
    """Return the folder that bundles are exported to."""
    command = ["monailabel", "apps", "--download", "--name", "monaibundle", "--output", folder]
    subprocess.run(command, check=True, capture_output=True, env=environment())
    (folder / "monaibundle" / "model").mkdir(exist_ok=True)
    return folder / "monaibundle" / "model"


class Client:
    def __init__(self, url):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False  # no proxy
        self.session.headers["Connection"] = "close"  # the server drops a connection after an error

    def post(self, model, scan, **options):
        files = {"file": (scan.name, scan.read_bytes())}
        return self.session.post(f"{self.url}/infer/{model}", files=files, data={"params": json.dumps(options)})

    def infer(self, model, scan, **options):
        """The report, and the mask file's bytes."""
        response = self.post(model, scan, **options)
        response.raise_for_status()
        message = message_from_bytes(
            f"Content-Type: {response.headers['Content-Type']}\n\n".encode() + response.content
        )
        report, mask = (part.get_payload(decode=True) for part in message.get_payload())
        return json.loads(report), mask

    def submit(self, image, label):
        files = {"label": (label.name, label.read_bytes())}
        self.session.put(f"{self.url}/datastore/label?image={image}&tag=final", files=files).raise_for_status()

    def train(self, model, **options):
        return self.session.post(f"{self.url}/train/{model}?run_sync=true", json=options)


@contextmanager
def serve(models, studies):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    names = ",".join(path.name for path in sorted(models.iterdir()))
    command = ["monailabel", "start_server", "--host", "127.0.0.1", "--port", str(port), "--app", models.parent]
    command += ["--studies", studies, "--conf", "models", names, "--conf", "zoo_source", "local"]
    command += ["--conf", "sam2", "false"]
    log = models.parent / "server.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            command, cwd=studies, env=environment(), stdout=file, stderr=file, start_new_session=True
        )
    try:
        client = Client(f"http://127.0.0.1:{port}")
        while "Uvicorn running" not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.5)
        yield client
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
