"""`stream-cp serve` in a process of its own, on loopback."""

import json
import os
import re
import subprocess
from contextlib import closing
from http.client import HTTPConnection

from tests.command import COMMAND


def write_config(path, config):
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in config.items()))
    return path


class Service:
    def __init__(self, config, *arguments, port=0, token=None):
        command = [*COMMAND, "serve", config, f"--address=127.0.0.1:{port}", *arguments]
        environment = os.environ | ({"STREAM_CP_TOKEN": token} if token else {})
        self.process, self.log = (
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment),
            "",
        )
        while not (found := re.search(r"serving at http://127.0.0.1:(\d+)", self.log)):
            self.log += (line := self.process.stderr.readline())
            assert line, self.log
        self.port = int(found[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.log

    def kill(self):
        self.process.kill()
        self._wait()

    def stop(self):
        self.process.terminate()
        return self._wait()

    def request(self, path, body=None, **headers):
        """The status, and the answer as JSON if it is that."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            return request(connection, path, body, **headers)

    def get(self, path):
        return self.post(path, None)

    def post(self, path, body):
        status, answer = self.request(path, body)
        assert status == 200, answer
        return answer

    def _wait(self):
        if not self.process.stderr.closed:
            self.log += self.process.communicate(timeout=60)[1]
        return self.process.returncode


def request(connection, path, body=None, **headers):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, data, headers)
    response = connection.getresponse()
    text = response.read().decode()
    return response.status, json.loads(text) if "json" in response.getheader("Content-Type", "") else text
