"""The download path, against a server on this machine that holds synthetic data."""

import hashlib
import io
import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from skda.datasets import _fetch, fetch_rotated_mnist, fetch_wifi


class FileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = "https:/" + self.path
        self.server.requested.append(url)
        body = self.server.files[url]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class LoopbackHandler(urllib.request.BaseHandler):
    def __init__(self, port):
        self.port = port

    def https_open(self, request):
        return self.parent.open(f"http://127.0.0.1:{self.port}/{request.host}{request.selector}")


@pytest.fixture
def server():
    """Answer every HTTPS request from `server.files`. The opener has no real HTTPS, nor a proxy."""
    with HTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files, server.requested = {}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(LoopbackHandler(server.server_port))
        urllib.request.install_opener(opener)
        yield server
        urllib.request.install_opener(None)
        server.shutdown()


@pytest.fixture
def signals(server, monkeypatch):
    signals = np.random.default_rng(0).random((3, 4, 5))
    file = io.BytesIO()
    locations = {f"Y{t + 1}_new": [[3.0], [0.0], [1.5], [0.0]] for t in range(3)}
    savemat(file, {f"X{t + 1}_new": signals[t] for t in range(3)} | locations)
    server.files[_fetch.WIFI_URL] = file.getvalue()
    monkeypatch.setattr(_fetch, "WIFI_SHA256", hashlib.sha256(file.getvalue()).hexdigest())
    return signals


def test_wifi_is_downloaded_once(server, signals, tmp_path):
    for _ in range(2):
        data = fetch_wifi(data_home=tmp_path / "new directory")
        assert_array_equal(data.X, signals.reshape(12, 5))
        assert_array_equal(data.y, [2, 0, 1, 0] * 3)
        assert_array_equal(data.groups, np.repeat(["t1", "t2", "t3"], 4))
        assert_array_equal(data.positions, [0, 1.5, 3])
    assert server.requested == [_fetch.WIFI_URL]


@pytest.mark.usefixtures("signals")
def test_a_wrong_file_is_rejected_and_not_cached(server, tmp_path):
    server.files[_fetch.WIFI_URL] = b"something else"
    with pytest.raises(OSError, match="checksum"):
        fetch_wifi(data_home=tmp_path)
    assert not list((tmp_path / "skda").iterdir())


def test_a_corrupt_cache_is_replaced(signals, tmp_path):
    fetch_wifi(data_home=tmp_path)
    (tmp_path / "skda" / "wifi.mat").write_bytes(b"cut short")
    with pytest.warns(UserWarning, match="checksum"):
        assert_array_equal(fetch_wifi(data_home=tmp_path).X, signals.reshape(12, 5))


def make_openml_files(pixels, digits):
    """Return what OpenML's API would say of a data set 554 with this content."""
    names = [f"pixel{i}" for i in range(pixels.shape[1])]
    lines = ["@relation mnist", *(f"@attribute {name} real" for name in names)]
    lines += ["@attribute class {0,1,2,3,4,5,6,7,8,9}", "@data"]
    lines += [",".join(map(str, row)) for row in np.column_stack([pixels, digits])]
    arff, arff_url = "\n".join(lines).encode(), "https://www.openml.org/data/mnist.arff"
    description = {"status": "active", "format": "ARFF", "url": arff_url}
    description["md5_checksum"] = hashlib.md5(arff).hexdigest()
    features = [
        {
            "index": str(index),
            "name": name,
            "data_type": "nominal" if name == "class" else "numeric",
            "is_target": json.dumps(name == "class"),
            "is_ignore": "false",
            "is_row_identifier": "false",
            "number_of_missing_values": "0",
        }
        for index, name in enumerate([*names, "class"])
    ]
    qualities = [{"name": "NumberOfInstances", "value": str(len(digits))}]
    responses = {
        "554": {"data_set_description": description},
        "features/554": {"data_features": {"feature": features}},
        "qualities/554": {"data_qualities": {"quality": qualities}},
    }
    api = "https://www.openml.org/api/v1/json/data/"
    return {arff_url: arff} | {api + path: json.dumps(r).encode() for path, r in responses.items()}


def test_mnist_is_downloaded_once_and_rotated(server, tmp_path):
    pixels, digits = np.random.default_rng(0).integers(256, size=(60, 784)), np.tile([1, 4, 9], 20)
    server.files = make_openml_files(pixels, digits)
    for _ in range(2):
        data = fetch_rotated_mnist(data_home=tmp_path, target=5, n_per_domain=10, random_state=0)
        assert data.X.shape == (110, 784)
        assert set(data.y) == {4, 9}
        assert_array_equal(data.y, digits[data.image_index])
        upright = pixels[data.image_index[-1]].reshape(28, 28)
        assert_array_equal(data.X[-1].reshape(28, 28).round(), np.rot90(upright))
    assert sorted(server.requested) == sorted(server.files)
