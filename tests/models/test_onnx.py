"""An ONNX file as the model, against the network that it was exported from."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from onnxruntime import InferenceSession
from onnxruntime.quantization import quantize_dynamic
from torch import nn
from torch.testing import assert_close

from bater.core.errors import InputError
from bater.models.bayesian import load_network, make_bayesian
from bater.models.loaders import load_served
from bater.models.loaders.from_onnx import files_beside
from bater.models.model import Model
from bater.models.probe import probe_network
from bater.settings import ModelSettings, ServedSettings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class ChannelsLast(nn.Module):
    def forward(self, images):
        return images.permute(0, 3, 1, 2)


def network(channels=3):
    torch.manual_seed(0)
    layers = nn.Conv2d(channels, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(4 * 49, 5)
    return nn.Sequential(*layers).eval()


def export(module, path, shape=(1, 3, 16, 16), dynamic=False):
    axes = {"x": {0: "n"}} if dynamic else None
    torch.onnx.export(module, (torch.rand(shape),), path, input_names=["x"], dynamic_axes=axes, dynamo=False)
    return path


def load(path, size=16, **served):
    steps = ServedSettings(resize=[size, size], interpolation="cv2-linear", **served)
    return load_served(ModelSettings(name="onnx", mode="unchanged"), steps, path, None).classifier


@pytest.mark.parametrize(
    ("before", "after", "shape", "dynamic"),
    [
        ([], [], (1, 3, 16, 16), True),
        ([], [nn.Softmax(1)], (1, 3, 16, 16), False),
        ([ChannelsLast()], [], (2, 16, 16, 3), False),
        ([], [], (1, 1, 16, 16), False),
    ],
)
def test_logits_layers_and_gradients_are_the_networks(before, after, shape, dynamic, tmp_path):
    own = network(channels := min(shape[1], 3))
    classifier = load(export(nn.Sequential(*before, own, *after), tmp_path / "a.onnx", shape, dynamic))
    probe_network(classifier, [])
    images = torch.rand(3, channels, 16, 16)
    run = Model([classifier]).run([classifier], images, ["taps.2"])
    assert_close((run.logits[0], run.outputs["taps.2"][:, 0]), (own(images), own[:3](images)))
    images.requires_grad_()
    assert_close(*(torch.autograd.grad(each(images)[:, 1].sum(), images) for each in (classifier, own)))


def test_answers_are_the_runtimes_own_and_noisy_passes_the_copys_also_once_saved(tmp_path):
    path, images = export(network(), tmp_path / "a.onnx", dynamic=True), torch.rand(3, 3, 16, 16)
    make_bayesian(load(path), 0.1).save(tmp_path / "saved")
    expected = torch.tensor(InferenceSession(path).run(None, {"x": images.numpy()})[0])
    path.unlink()
    model = Model.draw(load_network(tmp_path / "saved", torch.device("cpu")), 1, 0)
    model.original.body.copy.forward = None
    assert_close(model.original(images), expected)
    assert 1e-3 < (model.passes[0](images) - expected).abs().max() < 1


def test_a_quantised_model_answers_with_no_gradient_and_whatever_its_batch(tmp_path):
    quantize_dynamic(export(network(), tmp_path / "a.onnx", dynamic=True), path := tmp_path / "int8.onnx")
    classifier, images = load(path), torch.rand(3, 3, 16, 16)
    assert "Quantize" in classifier.spec.no_gradient
    probe_network(classifier, [])
    expected = [InferenceSession(path).run(None, {"x": each[None].numpy()})[0] for each in images]
    assert_close(classifier(images).numpy(), np.concatenate(expected))


def test_a_copy_that_computes_something_else_is_not_used(tmp_path, monkeypatch):
    path = export(network(), tmp_path / "a.onnx")
    monkeypatch.setattr(nn.ReLU, "forward", lambda self, values: values.abs())
    assert "something else" in load(path).spec.no_gradient


def test_a_function_in_the_file_cannot_name_one_of_pytorchs(tmp_path, monkeypatch):
    model = onnx.load(path := export(network(), tmp_path / "a.onnx"))
    model.graph.node[1].op_type, model.graph.node[1].domain = "Load", "own"
    body = [helper.make_node("Relu", ["a"], ["b"])]
    model.functions.append(helper.make_function("own", "Load", ["a"], ["b"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("own", 1))
    onnx.save(model, path)
    monkeypatch.setattr(torch, "load", lambda *_: pytest.fail("it ran"))
    assert not load(path).spec.no_gradient


def test_weights_beside_the_file_are_read_and_named(tmp_path):
    model = onnx.load(path := export(own := network(), tmp_path / "a.onnx"))
    onnx.save(model, path, save_as_external_data=True, location="a.data")
    (link := tmp_path / "project/weights.onnx").parent.mkdir()
    link.symlink_to(path)
    assert files_beside(link) == [tmp_path / "a.data"]
    assert_close(load(link)(images := torch.rand(2, 3, 16, 16)), own(images))


def test_what_cannot_be_served_is_refused_with_the_cause(tmp_path):
    path = export(nn.Sequential(network(), nn.Sigmoid()), tmp_path / "a.onnx")
    with pytest.raises(InputError, match="--multi-label"):
        load(path)
    assert len(load(path, multi_label=0.5).spec.classes) == 32
    with pytest.raises(InputError, match=r"(?s)20 x 20.*Expected: 16"):
        load(path, 20)
    with pytest.raises(InputError, match="Leave out --multi-label"):
        load(export(nn.Sequential(network(), nn.Softmax(1)), path), multi_label=0.5)
    with pytest.raises(InputError, match="one input, of images"):
        load(export(nn.Linear(3, 3), path, (1, 3)))
    path.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="cannot be run"):
        load(path)


class Around(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.network, self.function = network(), function

    def forward(self, images):
        return self.function(self.network, images)


@pytest.mark.parametrize(
    "function",
    [
        lambda own, x: own(x).sigmoid()[..., None].reshape(1, -1),
        lambda own, x: own(x).sigmoid().float(),
        lambda own, x: torch.fake_quantize_per_tensor_affine(own(x).sigmoid().float(), 1 / 255, 0, 0, 255),
    ],
)
@pytest.mark.parametrize("half", [False, True])
def test_a_sigmoid_is_found_behind_a_reshape_a_cast_and_quantising(function, half, tmp_path):
    own = Around(lambda own, x: function(lambda x: own(x.to(own[0].weight.dtype)), x))
    classifier = load(export(own.half() if half else own, tmp_path / "a.onnx"), multi_label=0.5)
    images = torch.rand(2, 3, 16, 16)
    assert not classifier.spec.no_gradient
    probe_network(classifier, [])
    assert_close(classifier.own_logits(images), network()(images), atol=5e-3, rtol=0)


@pytest.mark.parametrize(
    "names", [["aux_logits", "logits"], ["aux_logits", "output"], ["a_logits", "b_probs"]]
)
def test_of_several_outputs_only_one_with_a_usual_name_is_taken(names, tmp_path):
    both, images = Around(lambda own, x: (-own(x), own(x))), torch.rand(1, 3, 16, 16)
    torch.onnx.export(both, (images,), path := tmp_path / "a.onnx", output_names=names, dynamo=False)
    if "a_logits" in names:
        with pytest.raises(InputError, match="It has a_logits, b_probs"):
            load(path)
    else:
        assert_close(load(path)(images), network()(images))


def test_a_graph_for_bytes_needs_pixels_up_to_255(tmp_path):
    images, path = torch.randint(256, (1, 3, 16, 16), dtype=torch.uint8), tmp_path / "a.onnx"
    torch.onnx.export(Around(lambda own, x: own(x.float() / 255)), (images,), path, dynamo=False)
    with pytest.raises(InputError, match="--std 1/255"):
        load(path)
    model = ModelSettings(name="onnx", mode="unchanged", mean=[0.0], std=[1 / 255])
    found = load_served(model, ServedSettings(resize=[16, 16], interpolation="box"), path, None).classifier
    assert not found.spec.no_gradient
    assert_close(found(images / 255), network()(images / 255))
