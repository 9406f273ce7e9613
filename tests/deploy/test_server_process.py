"""`bater serve` as a process of its own, with the clients that users have."""

import json
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest

import bater
from bater.cli.main import main
from tests.deploy.serving import form, in_process, png, wait_until
from tests.detectors.tiny import SHAPE, noise, pictures

pytestmark = pytest.mark.slow

IMAGES = np.concatenate([pictures(6), noise(3)])


@pytest.fixture(scope="module")
def server(detector_folder):
    with in_process(detector_folder) as client:
        yield client


@pytest.fixture
def triton():
    return pytest.importorskip("tritonclient.http")


@pytest.fixture
def client(triton, server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def test_tritonclient_reads_the_metadata(triton, client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("bater", "1")
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert [model["name"] for model in client.get_model_repository_index()] == ["bater"]
    metadata = client.get_model_metadata("bater")
    assert metadata["inputs"] == [{"name": "images", "datatype": "UINT8", "shape": [-1, *SHAPE]}]
    assert [output["name"] for output in metadata["outputs"]] == [
        name for name in bater.Verdicts.__annotations__ if name != "frame"
    ]
    assert client.get_model_config("bater")["input"][0]["dims"] == list(SHAPE)
    with pytest.raises(triton.InferenceServerException, match="The one model is 'bater'"):
        client.get_model_metadata("other")


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("datatype", ["UINT8", "FP32"])
@pytest.mark.parametrize(
    ("binary_in", "binary_out"), [(True, None), (False, False), (True, False), (False, True)]
)
def test_tritonclient_gets_the_librarys_verdicts(
    triton, client, detector_folder, binary_in, binary_out, datatype, compression
):
    images = IMAGES if datatype == "UINT8" else (IMAGES / 256).astype(np.float32)
    expected = vars(bater.load(detector_folder).scan(images))
    del expected["frame"]
    if binary_out is None:  # they are sent only if named
        del expected["probabilities"]
    given = triton.InferInput("images", list(images.shape), datatype).set_data_from_numpy(images, binary_in)
    wanted = None if binary_out is None else [triton.InferRequestedOutput(n, binary_out) for n in expected]
    result = client.infer(
        "bater", [given], outputs=wanted, request_id="7", request_compression_algorithm=compression
    )
    assert result.get_response()["id"] == "7"
    assert ("data" in result.get_output("score")) == (binary_out is False)
    for name in ("class_name", "reason"):
        assert result.as_numpy(name).astype(str).tolist() == expected.pop(name).tolist()
    assert set(expected["flagged"]) == {True, False}
    for name, values in expected.items():
        assert result.as_numpy(name).dtype == values.dtype
        np.testing.assert_allclose(result.as_numpy(name), values, rtol=1e-5, atol=1e-5)


@pytest.mark.skipif(shutil.which("curl") is None, reason="curl is not installed")
def test_curl_gets_the_rows_of_bater_scan(server, detector_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a.png": png(IMAGES[0]), "bad.png": b"junk", "größer.png": png(IMAGES[-1].repeat(3, 1))}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    main(["scan", *files, "--detector", str(detector_folder), "--out", "scan.parquet"])
    scanned = pq.read_table("scan.parquet").to_pylist()
    command = ["curl", "-sf", "--noproxy", "*", *(f"-Ffile=@{name}" for name in files)]
    answer = subprocess.check_output([*command, f"http://127.0.0.1:{server.port}/v1/scan"])
    for served, row in zip(json.loads(answer)["results"], scanned, strict=True):
        assert list(served) == list(row)
        assert served == pytest.approx(row, abs=1e-4)


def test_sixteen_clients_each_get_their_own_answers(server, detector_folder):
    images = np.concatenate([pictures(96, seed=1), noise(96, seed=1)])
    requests = np.split(images, np.cumsum([1, 2, 3] * 32)[:-1])
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda batch: server.scan(*map(png, batch))[1]["results"], requests)
    scores = [row["score"] for rows in answers for row in rows]
    np.testing.assert_allclose(scores, bater.load(detector_folder).scan(images).score, rtol=1e-4, atol=1e-4)


def test_sigterm_turns_it_unready_then_closes_the_port_and_answers_a_request_that_has_begun(detector_folder):
    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    with in_process(detector_folder, BATER_TOKEN="secret") as server:
        assert server.scan(png(IMAGES[0]))[0] == 401
        body, headers = form([png(IMAGES[0])])
        token = {"Authorization": "Bearer secret"}
        connection = server.connect()
        connection.request("POST", "/v1/scan", body[:9], headers | token | {"Content-Length": len(body)})
        wait_until(lambda: b"bater_held_bytes 9.0" in server.send("/metrics", None, token)[1])
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.send("/v2/health/ready")[0] == 503)
        assert server.send("/v1/scan", body, headers | token)[0] == 200
        wait_until(refuses)
        connection.send(body[9:])
        assert json.load(connection.getresponse())["results"][0]["label"] == 0
        assert server.process.wait(60) == 0
        assert server.process.stderr.read() == ""
