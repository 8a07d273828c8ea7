"""`Client.compile` of PyTorch's own objects."""

import numpy as np
import pytest
import torch
from torch import nn

import tenon
from tests.support.manual import blocks_of


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU())

    def forward(self, image, gain):
        features = self.layers(image)
        return {"pooled": features.mean((2, 3)) * gain, "best": features.amax((2, 3)).argmax(1)}


def example(batch=2):
    return torch.randn(batch, 3, 8, 8), torch.randn(batch, 1)


def test_a_module_is_checked_against_pytorch(client):
    net = Net().eval()
    image, gain = example()
    model = client.compile(net, {"gain": gain, "image": image})
    pooled, _ = model.run(image=image, gain=gain).values()
    np.testing.assert_allclose(pooled, net(image, gain)["pooled"].detach(), atol=1e-5)
    report = model.check()
    assert (report.passed, report.compared_with, len(report.outputs)) == (True, "pytorch", 2)
    assert model.check({"image": example()[0].numpy()})
    assert client.submit("check", net, example()).result().compared_with == "pytorch"

    with torch.no_grad():
        net.layers[0].bias += 1
    assert not model.check()


def test_programs_keep_their_open_sizes(client):
    batch = torch.export.Dim("batch")
    exported = torch.export.export(Net().eval(), example(), dynamic_shapes=({0: batch}, {0: batch}))
    onnx_program = torch.onnx.export(exported, dynamo=True, verbose=False)
    weights = dict(onnx_program.model.graph.initializers)
    for program in exported, onnx_program:
        model = client.compile(program)
        assert model.inputs[0].shape == (None, 3, 8, 8)
        report = model.check(example(5), layers=True)
        assert (report.passed, report.compared_with) == (True, "pytorch")
        assert report.layers
    assert all(value.const_value.numpy().size for value in weights.values())


def test_what_cannot_be_taken_is_an_error(client):
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(tenon.InputError, match=r"layers\.1 is in training mode"):
        client.compile(Net(), example())
    with pytest.raises(tenon.InputError, match="needs example inputs"):
        client.compile(Net().eval())
    with pytest.raises(tenon.InputError, match="not a Tensor"):
        client.compile(torch.ones(2))
    with pytest.raises(tenon.UnsupportedError, match="PyTorch cannot export the model"):
        client.compile(Branching(), torch.ones(2))


def test_the_program_in_the_manual(capsys):
    (_, program), *_ = blocks_of("docs/pytorch.md", "python")
    exec(program, {})
    assert "PyTorch's own result" in capsys.readouterr().out
