"""A real Prometheus on loopback, which scrapes, evaluates rules and takes back-dated samples."""

import functools
import json
import struct
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress

from cluster import fetch
from harness import wait_until
from processes import listening_addresses

# The NaN with which Prometheus marks the end of a series.
STALE = struct.pack("<Q", 0x7FF0000000000002)


def target(address, job="baton", **labels):
    """An address to scrape, with the labels that its series get."""
    return {"targets": [address], "labels": {"job": job, **labels}}


class Prometheus:
    def __init__(self, folder, spawn, targets=(), rule_files=()):
        config = folder / "prometheus.yml"
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [{"job_name": "baton", "static_configs": list(targets)}],
        }
        config.write_text(json.dumps(settings))
        self._process = spawn(
            *("prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder / 'tsdb'}"),
            *("--web.listen-address=127.0.0.1:0", "--web.enable-remote-write-receiver"),
            # It takes samples from as long ago as half a block.
            *("--storage.tsdb.min-block-duration=2d", "--storage.tsdb.max-block-duration=2d"),
        )
        wait_until(self._is_ready, "Prometheus to start", interval=0.1)

    def query(self, expression, time=None):
        """The (labels, value) of each series, now or at a Unix time."""
        found = self._api("query", query=expression, **({"time": time} if time else {}))
        return [(series["metric"], float(series["value"][1])) for series in found["result"]]

    def query_range(self, expression, start, end, step):
        """The (labels, {time: value}) of each series."""
        found = self._api("query_range", query=expression, start=start, end=end, step=step)
        return [
            (series["metric"], {time: float(value) for time, value in series["values"]})
            for series in found["result"]
        ]

    def label_values(self, selector, label):
        return self._api(f"label/{label}/values", **{"match[]": selector})

    def rules(self):
        return [rule for group in self._api("rules")["groups"] for rule in group["rules"]]

    def alerts(self):
        """Those that are pending or firing."""
        return self._api("alerts")["alerts"]

    def write(self, series):
        """Stores (labels, {Unix time: value}) pairs by remote write. None ends a series."""

        def encode(labels, samples):
            pairs = (
                _field(1, k.encode()) + _field(2, v.encode()) for k, v in sorted(labels.items())
            )
            parts = [_field(1, pair) for pair in pairs] + [_sample(*one) for one in samples.items()]
            return _field(1, b"".join(parts))

        message = b"".join(encode(*one) for one in series)
        # Snappy without compression: the length, and then one literal.
        body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
        self._request("api/v1/write", body, headers)

    def _is_ready(self):
        assert self._process.poll() is None, self._process.stderr_text()
        for _, port in listening_addresses(self._process.pid):
            self._port = port
            with suppress(OSError):  # It answers 503 while it starts.
                return self._request("-/ready")
        return False

    def _api(self, path, **parameters):
        answer = self._request(f"api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        return json.loads(answer)["data"]

    def _request(self, path, body=None, headers=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._port}/{path}", body, headers or {}
        )
        try:
            return fetch(request, timeout=60)
        except urllib.error.HTTPError as error:
            raise OSError(f"{urllib.parse.unquote_plus(path)}: {error.read().decode()}") from None


@functools.cache
def _sample(time, value):
    number = STALE if value is None else struct.pack("<d", value)
    return _field(2, b"\x09" + number + b"\x10" + _varint(round(1000 * time)))


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    """A protobuf field that has a length."""
    return bytes([number << 3 | 2]) + _varint(len(content)) + content
