"""The server's limits, secrets and queue, on real sockets."""

import gzip
import io
import json
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import bater
from bater.cli.main import main
from bater.deploy.server import running
from bater.deploy.server.protocol import HEADER_LENGTH
from bater.settings import Preprocessing
from tests.deploy.serving import INFER, PATIENCE, form, in_thread, png, tensor, wait_until
from tests.detectors.tiny import noise, pictures

IMAGES = pictures(12)
FILES = [png(image) for image in IMAGES]
MAX_BYTES = 50_000
READY = "/v2/health/ready"


@pytest.fixture
def detector(detector_folder):
    return bater.load(detector_folder)


@pytest.fixture(scope="module")
def server(detector_folder):
    with in_thread(bater.load(detector_folder), max_bytes=MAX_BYTES, max_files=4, max_pixels=1000) as client:
        yield client


@contextmanager
def held(detector, server, fails=lambda images: False):
    """Keep the detector busy with a first request. Yields a pool, the release, and the batch sizes."""
    scan, release, sizes = detector.scan, threading.Event(), []

    def slow_scan(images):
        sizes.append(len(images))
        assert release.wait(PATIENCE)
        if fails(images):
            raise RuntimeError("a private detail")
        return scan(images)

    detector.scan = slow_scan
    with ThreadPoolExecutor(8) as pool:
        try:
            first = pool.submit(server.scan, FILES[-1])
            wait_until(lambda: sizes)
            yield pool, release.set, sizes
        finally:
            release.set()
    assert first.result()[0] == 200


def blank(width, height, kind="PNG"):
    Image.new("L", (width, height)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def wait_for_queue(server, images):
    wait_until(lambda: server.metric("bater_queued_images") == images)


def test_a_bad_file_is_flagged_and_harms_no_other(server, detector):
    huge = png(np.zeros((1, 40, 40), np.uint8))
    status, answer = server.scan(b"", FILES[1], FILES[2][:80], huge)
    empty, good, cut, large = answer["results"]
    assert status == 200
    assert good["score"] == pytest.approx(detector.scan(IMAGES[1:2]).score[0], abs=1e-4)
    assert "limit of 1,000 pixels" in large["error"]
    for row in (empty, cut, large):
        assert (row["flagged"], row["label"], row["p_value"], bool(row["error"])) == (True, None, None, True)
    status, answer = server.scan(huge)
    assert (status, answer["results"][0]["flagged"]) == (422, True)


def test_a_strip_that_grows_when_resized_is_past_the_pixel_limit(detector):
    steps = Preprocessing(resize=[16], crop=[16, 16], interpolation="bilinear")
    spec = detector.description.network.model_copy(update={"preprocessing": steps})
    detector.description = detector.description.model_copy(update={"network": spec})
    with in_thread(detector, max_pixels=16 * 1600) as server:
        fits, grows = server.scan(blank(100, 1), blank(101, 1))[1]["results"]
    assert fits["error"] is None
    assert "once it is resized" in grows["error"]


def test_a_64_megapixel_phone_photo_is_accepted(detector):
    with in_thread(detector) as server:
        status, answer = server.scan(blank(9280, 6944, "JPEG"))
    assert status == 200
    assert answer["results"][0]["score"] == pytest.approx(detector.scan(ONE * 0).score[0], abs=1e-4)


@pytest.fixture(scope="module")
def photo_server(detector_folder):
    """A server with a photo model's input, of which the tiny network sees one corner."""
    tiny = bater.load(detector_folder)
    spec = tiny.description.network.model_copy(update={"shape": (3, 224, 224)})
    description = tiny.description.model_copy(update={"network": spec})
    photos = SimpleNamespace(shape=spec.shape, description=description, calibration=tiny.calibration)
    photos.scan = lambda images: tiny.scan(images[:, :1, :16, :16])
    with in_thread(photos) as server:
        yield server


@pytest.mark.parametrize(("datatype", "dtype"), [("FP32", "<f4"), ("FP64", "<f8")])
def test_a_batch_of_the_advertised_size_is_accepted(photo_server, datatype, dtype):
    config = photo_server.send("/v2/models/bater/config")[1]
    images = np.zeros((config["max_batch_size"], *config["input"][0]["dims"]), dtype)
    images[:, :1, :16, :16] = pictures(64) / 255
    fields = {"name": "images", "datatype": datatype, "shape": images.shape}
    text = json.dumps({"inputs": [fields | {"parameters": {"binary_data_size": images.nbytes}}]}).encode()
    status, answer = photo_server.send(INFER, text + images.tobytes(), {HEADER_LENGTH: len(text)})
    assert status == 200
    assert answer["outputs"][0]["data"] == [number % 3 for number in range(64)]


def test_a_large_json_tensor_gets_its_verdicts_or_its_error(photo_server):
    images = np.random.default_rng(0).random((3, 3, 224, 224), np.float32)
    images[:, :1, :16, :16] = IMAGES[:3] / 255
    text = json.dumps(tensor(images, "FP32"))
    assert len(text) > 8 << 20
    assert photo_server.send(INFER, text)[1]["outputs"][0]["data"] == [0, 1, 2]
    assert "not valid JSON" in photo_server.send(INFER, text[:-1])[1]["error"]
    assert photo_server.send(INFER, "[" + "0," * 10**7)[0] == 413


def test_large_files_are_decoded_one_at_a_time_and_hold_up_no_small_one(detector):
    large = blank(4100, 4100)
    with in_thread(detector) as server, ThreadPoolExecutor(3) as pool:
        assert server.scan(large)[0] == 200
        (worker,) = [each for each in multiprocessing.active_children() if "Loky" in each.name]
        os.kill(worker.pid, signal.SIGSTOP)
        try:
            waiting = [pool.submit(server.scan, large) for _ in range(3)]
            wait_for_queue(server, 3)
            assert server.scan(FILES[1], blank(4032, 3024, "JPEG"))[1]["results"][0]["label"] == 1
            assert server.infer(tensor(ONE))[0] == server.send(READY)[0] == 200
            assert not any(each.done() for each in waiting)
        finally:
            os.kill(worker.pid, signal.SIGKILL)
        # Only the one file that the worker had is lost with it.
        lost, *others = sorted((each.result() for each in waiting), key=lambda answer: -answer[0])
    assert [status for status, _ in (lost, *others)] == [422, 200, 200]
    assert ("out of memory" in lost[1]["error"], lost[1]["results"][0]["flagged"]) == (True, True)


@pytest.mark.parametrize(
    ("sent", "name"),
    [
        (f"=?utf-8?B?{b64encode('größer 猫.png'.encode()).decode()}?=", "größer 猫.png"),
        ("=?ISO-8859-1?q?caf=E9_1.png?=", "café 1.png"),
        ("=?utf-8?B?w6Q=?= =?utf-8?B?w7YucG5n?=", "äö.png"),
        ("größer.png", None),
        ("a =?utf-8?B?w6Q=?=.png", None),
        ("=?utf-8?B?/w==?=", None),
        ("=?utf-8?B?A?=", None),
        ("=?unknown?B?w6Q=?=", None),
    ],
)
def test_a_file_name_is_decoded_if_it_is_valid_rfc_2047(server, sent, name):
    body, headers = form(FILES[:1])
    body = body.replace(b'filename="0"', f'filename="{sent}"'.encode())
    assert server.send("/v1/scan", body, headers)[1]["results"][0]["source"] == (name or sent)


@pytest.mark.parametrize("path", ["/v1/scan", INFER])
def test_the_byte_limit_holds_however_the_body_is_sent(server, path):
    large = bytes(MAX_BYTES + 1)
    assert server.send(path, large[1:])[0] == 422
    assert server.send(path, b"", {"Content-Length": 10**12})[0] == 413
    assert server.send(path, iter([large[:30_000], large[30_000:]]))[0] == 413
    assert server.send(path, gzip.compress(large * 100), {"Content-Encoding": "gzip"})[0] == 413
    for damaged in (b"junk", gzip.compress(b"{}")[:-4], gzip.compress(b"{}") * 2):
        status, answer = server.send(path, damaged, {"Content-Encoding": "gzip"})
        assert (status, "gzip" in answer["error"]) == (422, True)
    assert server.send(path, b"{}", {"Content-Encoding": "br"})[0] == 415
    assert server.metric("bater_held_bytes") == 0


def test_too_many_images_are_refused(server):
    assert [server.scan(*FILES[:count])[0] for count in (4, 5)] == [200, 413]
    assert [server.infer(tensor(IMAGES[:count]))[0] for count in (4, 5)] == [200, 413]
    assert server.send(INFER, "[" + "0," * 20_000)[0] == 413  # by its commas, before it is parsed


def test_no_part_of_a_form_passes_unscanned(server):
    body, headers = form(FILES[:2])
    assert server.send("/v1/scan", iter([body[:100], body[100:]]), headers)[0] == 200
    for request in [
        (body[:-60], headers),
        (b"junk", headers),
        form(FILES[:1], "image"),
        form([]),
        (body, {}),
    ]:
        status, answer = server.send("/v1/scan", *request)
        assert (status, list(answer)) == (422, ["error"])


def test_a_url_or_a_path_is_not_fetched(server, tmp_path):
    (tmp_path / "a.png").write_bytes(FILES[0])
    with socket.create_server(("127.0.0.1", 0)) as other:
        for place in (f"http://127.0.0.1:{other.getsockname()[1]}/a.png", str(tmp_path / "a.png")):
            body, headers = form([place.encode()])
            assert server.send("/v1/scan", body, headers)[0] == 422
            assert server.send("/v1/scan", body.replace(b'; filename="0"', b""), headers)[0] == 422
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


ONE = IMAGES[:1]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ([], "The request"),
        ({"inputs": []}, "inputs"),
        (tensor(ONE, name="x"), "'images'"),
        (tensor(ONE, "INT64"), "'UINT8'"),
        (tensor(ONE[0]), "shape"),
        (tensor(ONE[:0]), "shape"),
        (tensor(ONE, data=[0]), "needs 256 values"),
        (tensor(ONE, data=None), "either `data`"),
        (tensor(ONE, data=[[0], 0]), "numbers"),
        (tensor(ONE, data=[{}] * 256), "numbers"),
        (tensor(ONE, data=[10**400] + [0] * 255), "numbers"),
        (tensor(ONE, data=[[]] * 5000), "more lists"),
        (tensor(ONE, data=[256] * 256), "0 to 255"),
        (tensor(ONE, data=[0.5] * 256), "0 to 255"),
        (tensor(ONE, "FP32"), "Divide by 255"),
        (tensor(ONE, "FP32", data=[np.nan] * 256), "NaN"),
        (tensor(ONE) | {"outputs": [{"name": "logits"}]}, "no output 'logits'"),
        (tensor(ONE) | {"outputs": [{"name": "\ud800"}]}, "output"),
        (
            tensor(ONE) | {"outputs": [{"name": "score", "parameters": {"classification": 2}}]},
            "classification",
        ),
    ],
)
def test_a_bad_inference_request_is_told_why(server, message, cause):
    status, answer = server.infer(message)
    assert status == 422
    assert cause in answer["error"]


def test_a_binary_tensor_must_have_its_declared_size(server):
    text = json.dumps(tensor(ONE, data=None, parameters={"binary_data_size": 256})).encode()
    cases = [(256, len(text)), (255, len(text)), (257, len(text)), (256, -1), (256, 10**6), (256, "9" * 5000)]
    statuses = [server.send(INFER, text + bytes(size), {HEADER_LENGTH: split})[0] for size, split in cases]
    assert statuses == [200] + [422] * 5
    assert server.send(INFER, b"[" * 1050)[0] == server.send(INFER, b"\xff")[0] == 422


def test_no_request_adds_a_label_of_its_own_to_the_metrics(server):
    before = server.metric("bater_requests_total", status="404")
    for path in ("/zebra", "/v2/models/zebra", "/v2/models/bater/versions/zebra", "/docs"):
        assert server.send(path)[0] == 404
    assert server.metric("bater_requests_total", status="404") == before + 4
    assert b"zebra" not in server.send("/metrics")[1]


def test_the_token_guards_all_but_health(detector):
    with in_thread(detector, token=b"secret") as server:
        for path in ("/v1/scan", INFER, "/metrics", "/v2", "/v2/models/bater", "/other"):
            for given in ("", "Bearer", "Bearer secre", "Bearer secrets", "Basic secret", "Bearer \xe9"):
                assert server.send(path, None, {"Authorization": given})[0] == 401
        body, headers = form(FILES[:1])
        assert server.send("/v1/scan", body, headers | {"Authorization": "bearer secret"})[0] == 200
        assert server.send("/v2/health/live")[0] == server.send("/v2/health/ready")[0] == 200


@pytest.mark.parametrize("name", ["Host", "Origin"])
def test_without_a_token_a_foreign_host_or_origin_is_refused(server, name):
    scheme, (body, headers) = "http://" * (name == "Origin"), form(FILES[:1])
    foreign = ["example.org", "example.org:8080", "localhost.example.org", "127.0.0.1.example.org", "0.0.0.0"]
    for value in ["null", "", *(scheme + host for host in foreign)]:
        status, answer = server.send("/v1/scan", body, headers | {name: value})
        assert (status, name in answer["error"]) == (403, True)
        assert server.send("/metrics", None, {name: value})[0] == 403
    for host in ("localhost", "LocalHost:8080", "127.0.0.1:3000", "127.0.1.1", "[::1]:8080"):
        assert server.send("/v1/scan", body, headers | {name: scheme + host})[0] == 200


def test_with_a_token_a_proxy_may_pass_any_host_and_origin(detector):
    headers = {"Host": "example.org", "Origin": "https://example.org"}
    with in_thread(detector, token=b"secret") as server:
        assert server.send("/v2", None, headers | {"Authorization": "Bearer secret"})[0] == 200
        assert server.send(READY, None, headers)[0] == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::", "192.0.2.1"])
def test_an_address_beyond_loopback_needs_a_token(host, monkeypatch, capsys):
    def no_socket(*_):
        raise OSError("a socket was asked for")

    monkeypatch.setattr(socket, "socket", no_socket)
    monkeypatch.delenv("BATER_TOKEN", raising=False)
    assert main(["serve", "--host", host]) == 2
    assert "need a token. Set BATER_TOKEN" in capsys.readouterr().err
    monkeypatch.setenv("BATER_TOKEN", "secret")
    assert main(["serve", "--host", host]) == 2
    assert "a socket was asked for" in capsys.readouterr().err


@pytest.mark.parametrize("token", [None, b"client"])
@pytest.mark.parametrize(("flag_only", "metrics_token"), [(True, None), (True, b"own"), (False, b"own")])
def test_clients_cannot_read_the_metrics(detector, token, flag_only, metrics_token):
    with in_thread(detector, token=token, flag_only=flag_only, metrics_token=metrics_token) as server:
        for path in ("/metrics", "/metrics?a", "/%6detrics", "/metrics%0A"):
            for headers in ({}, {"Authorization": "Bearer client"}):
                assert server.send(path, None, headers)[0] in (401, 403, 404)
        status, answer = server.send("/metrics", None, {"Authorization": "Bearer own"})
        assert (status == 200 and b"bater_drift_level" in answer) == bool(metrics_token)
        assert server.send("/v2", None, {"Authorization": "Bearer own"})[0] == (401 if token else 200)


def test_the_two_tokens_must_differ(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("BATER_TOKEN", "secret")
    (file := tmp_path / "token").write_text("secret\n")
    assert main(["serve", "--port", "0", "--metrics-token-file", str(file)]) == 2
    assert "must differ" in capsys.readouterr().err


def test_flag_only_holds_on_every_route(detector):
    images = np.concatenate([IMAGES[:2], noise(2)])
    flags = detector.scan(images).flagged.tolist()
    with in_thread(detector, flag_only=True) as server:
        rows = server.scan(*map(png, images))[1]["results"]
        assert rows == [{"source": str(n), "flagged": flag, "error": None} for n, flag in enumerate(flags)]
        assert set(server.scan(b"junk")[1]["results"][0]) == {"source", "flagged", "error"}
        outputs = server.infer(tensor(images))[1]["outputs"]
        assert outputs == [{"name": "flagged", "datatype": "BOOL", "shape": [4], "data": flags}]
        for name in ("score", "p_value", "confidence", "label", "class_name"):
            assert server.infer(tensor(images) | {"outputs": [{"name": name}]})[0] == 422
            for path in ("/v2/models/bater", "/v2/models/bater/config"):
                assert name not in str(server.send(path))


def test_waiting_requests_share_a_batch_and_a_full_queue_answers_429(detector):
    expected = detector.scan(IMAGES[:4]).score
    with in_thread(detector, max_queue=5) as server, held(detector, server) as (pool, release, sizes):
        waiting = [pool.submit(server.scan, file) for file in FILES[:3]]
        wait_for_queue(server, 4)
        assert server.scan(*FILES[:2])[0] == 429
        waiting.append(pool.submit(server.scan, FILES[3]))
        wait_for_queue(server, 5)
        assert server.scan(FILES[0])[0] == server.infer(tensor(ONE))[0] == 429
        assert server.send("/v2/health/live")[0] == 200
        release()
        scores = [each.result()[1]["results"][0]["score"] for each in waiting]
    assert scores == pytest.approx(expected, abs=1e-4)
    assert sum(sizes) == 5
    assert max(sizes) >= 3


def test_a_request_that_breaks_the_detector_fails_alone(detector):
    def is_black(images):
        return not images.any((1, 2, 3)).all()

    with in_thread(detector) as server, held(detector, server, is_black) as (pool, release, _):
        waiting = [pool.submit(server.scan, file) for file in (FILES[0], png(IMAGES[0] * 0), FILES[1])]
        wait_for_queue(server, 4)
        release()
        assert [each.result()[0] for each in waiting] == [200, 500, 200]
        assert "private" not in waiting[1].result()[1]["error"]
        assert server.scan(png(IMAGES[0] * 0))[0] == 500
        assert server.send(READY)[0] == 200


@pytest.mark.parametrize("by_request", [False, True])
def test_it_is_unready_while_every_inference_fails(detector, by_request):
    def fail(images):
        raise RuntimeError("CUDA error")

    with in_thread(detector) as server:
        detector.scan = fail
        assert server.scan(FILES[0])[0] == 500
        assert server.send(READY) == (503, {"ready": False})
        assert server.send("/v2/models/bater/ready") == (503, {"name": "bater", "ready": False})
        assert server.send("/v2/repository/index", b"")[1][0]["state"] == "UNAVAILABLE"
        assert server.send("/v2/health/live")[0] == 200
        del detector.scan
        if by_request:
            assert (server.scan(FILES[0])[0], server.send(READY)[0]) == (200, 200)
        wait_until(lambda: server.send(READY) == (200, {"ready": True}))


def test_a_dropped_request_is_not_scanned_and_frees_its_place(detector, caplog):
    body, headers = form(FILES[:1])
    with in_thread(detector) as server, held(detector, server) as (_, release, sizes):
        with closing(server.connect()) as whole, closing(server.connect()) as half:
            whole.request("POST", "/v1/scan", body, headers)
            half.request("POST", "/v1/scan", body[:50], headers | {"Content-Length": len(body)})
            wait_for_queue(server, 2)
        wait_until(lambda: server.metric("bater_requests_total", status="499") == 1)
        release()
        wait_until(lambda: server.metric("bater_requests_total", status="499") == 2)
        assert server.metric("bater_queued_images") == server.metric("bater_held_bytes") == 0
    assert sizes == [1]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_stop_answers_what_is_queued(detector):
    with in_thread(detector) as server, held(detector, server) as (pool, release, _):
        waiting = [pool.submit(server.scan, file) for file in FILES[:3]]
        wait_for_queue(server, 4)
        server.server.should_exit = True
        wait_until(lambda: not server.server.servers[0].is_serving())
        release()
        assert [each.result()[1]["results"][0]["label"] for each in waiting] == [0, 1, 2]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_sigterm_turns_it_unready_while_it_serves_on_and_ctrl_c_ends_the_delay(detector, stop):
    with in_thread(detector, shutdown_delay=3600) as server, closing(server.connect()) as proxy:
        assert server.send(READY)[0] == 200
        server.server.handle_exit(stop, None)
        if stop == signal.SIGTERM:
            assert server.send(READY)[0] == 503
            wait_until(lambda: server.server.server_state.lame_duck)
            assert server.scan(FILES[1])[1]["results"][0]["label"] == 1
            proxy.request("POST", "/v1/scan", *form(FILES[:1]))
            response = proxy.getresponse()
            assert (response.status, response.getheader("Connection")) == (200, "close")
            server.server.handle_exit(signal.SIGINT, None)
        wait_until(lambda: not server.server.servers[0].is_serving())


def test_an_idle_connection_outlasts_a_proxys_minute_but_its_next_headers_are_timed(detector):
    def let_pass(seconds):
        server.send(READY)  # by its answer, the server has read all that was sent before
        loop.time = lambda earlier=loop.time: earlier() + seconds
        server.send(READY)

    with in_thread(detector) as server, closing(server.connect()) as proxy:
        loop = server.server.servers[0].get_loop()
        for _ in range(3):
            proxy.request("GET", READY)
            assert json.load(proxy.getresponse()) == {"ready": True}
            let_pass(65)
        proxy.request("POST", "/unknown", b"x", {"Content-Length": 2})
        assert json.load(proxy.getresponse()) == {"error": "Not Found"}
        proxy.send(b"x")  # the end of a body that was refused before it had arrived
        let_pass(65)
        proxy.request("GET", READY)
        assert json.load(proxy.getresponse()) == {"ready": True}
        proxy.send(b"GET / HTTP/1.1\r\nHost: ")
        let_pass(31)
        assert proxy.sock.recv(1) == b""


def test_unfinished_bodies_share_a_limit(detector):
    with in_thread(detector, max_held_bytes=1000) as server, closing(server.connect()) as slow:
        slow.request("POST", "/v1/scan", bytes(900), {"Content-Length": 901})
        wait_until(lambda: server.metric("bater_held_bytes") == 900)
        assert server.scan(FILES[0])[0] == 429
        slow.send(b"x")
        assert slow.getresponse().status == 422
        assert server.scan(*FILES)[0] == 200


def test_slow_clients_are_dropped(detector):
    with in_thread(detector, timeout=0.5) as server:
        silent, in_headers, in_body = (server.connect() for _ in range(3))
        with closing(silent), closing(in_headers), closing(in_body):
            in_headers.send(b"POST /v1/scan HTTP/1.1\r\nHost: ")
            in_body.request("POST", "/v1/scan", b"x", {"Content-Length": 2})
            assert in_body.getresponse().status == 408
            assert silent.sock.recv(1) == in_headers.sock.recv(1) == b""


@pytest.mark.parametrize("reject", [False, True])
def test_near_duplicates_are_counted_and_only_rejected_on_request(detector, reject, caplog):
    with in_thread(detector, reject_duplicates=reject) as server:
        rows = server.scan(FILES[0], b"junk", FILES[0], FILES[1], FILES[0])[1]["results"]
        assert [row["label"] for row in rows] == [0, None, 0, 1, None if reject else 0]
        assert (rows[-1]["flagged"], rows[-1]["warning"]) == (reject or rows[0]["flagged"], None)
        assert server.infer(tensor(ONE))[0] == (422 if reject else 200)
        assert server.metric("bater_near_duplicates_total") == 2
    assert caplog.text.count("Near duplicates") == 1


def test_drift_shows_in_the_metrics_and_the_log(detector, caplog):
    with in_thread(detector) as server:
        server.infer(tensor(IMAGES))
        assert server.metric("bater_drifting") == 0
        server.infer(tensor(noise(60)))
        assert server.metric("bater_drifting") == server.metric("bater_drift_warnings_total") == 1
    assert "Drift" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--max-queue", "0"], "--max-queue must be above 0"),
        (["--timeout", "nan"], "--timeout must be above 0"),
        (["--max-bytes", "0"], "--max-bytes must be above 0"),
        (["--shutdown-delay", "-1"], "--shutdown-delay"),
        (["--port", "70000"], "--port"),
        (["--name", "a/b"], "--name"),
        (["--token-file", "empty"], "must hold a token"),
        (["--token-file", "missing"], "missing"),
        (["--detector", "nowhere"], "nowhere"),
        (["--duplicate-distance", "0.7"], "distance"),
    ],
)
def test_bad_arguments_are_named(arguments, cause, detector_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").write_text("\n")
    assert main(["serve", "--port", "0", "--detector", str(detector_folder), *arguments]) == 2
    message = capsys.readouterr().err
    assert message.startswith("error: ")
    assert cause in message


def test_a_projects_stale_detector_is_refused(detector_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running, "run", lambda *_: None)
    shutil.copytree(detector_folder, "models/detector")
    (tmp_path / "params.yaml").write_text("seed: 0")
    (tmp_path / "dvc.lock").write_text("stages: {fit: {outs: [{path: models/detector, md5: other.dir}]}}")
    assert main(["serve", "--port", "0"]) == 2
    assert "models/detector is out of date" in capsys.readouterr().err


def test_a_port_in_use_is_named(server, capsys):
    assert main(["serve", "--port", str(server.port)]) == 2
    assert "Change --host or --port" in capsys.readouterr().err


def test_a_plain_install_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert main(["serve", "--port", "0"]) == 2
    assert "pip install 'bater[serve]'" in capsys.readouterr().err


@pytest.mark.slow
def test_a_client_that_never_reads_its_answers_is_dropped(detector):
    with in_thread(detector, timeout=0.5) as server, closing(server.connect()) as deaf:
        wait_until(lambda: server.server.server_state.connections)
        (connection,) = server.server.server_state.connections
        connection.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        deaf.send(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500)
        wait_until(lambda: not server.server.server_state.connections)
        assert 0 < server.metric("bater_requests_total", route="metrics") < 500
