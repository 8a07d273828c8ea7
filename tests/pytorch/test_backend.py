"""`torch.compile(backend="tenon")`."""

import pytest
import torch
from torch import nn

import tenon
from tenon._connection import Connection


def network():
    net = nn.Sequential(nn.Linear(64, 128), nn.BatchNorm1d(128), nn.GELU(), nn.Linear(128, 8))
    net[1].running_mean.normal_()
    return net.eval()


def assert_matches(compiled, eager, *arguments):
    with torch.no_grad():
        torch.testing.assert_close(compiled(*arguments), eager(*arguments), atol=1e-5, rtol=1e-4)


@pytest.fixture
def compiles(client):
    """Counts the compiles since the test began."""

    def count():
        return sum(job.kind == "compile" for job in client.jobs(limit=1000))

    before = count()
    return lambda: count() - before


def test_a_new_batch_size_compiles_once_more(compiles):
    net = network()
    compiled = torch.compile(net, backend="tenon")
    for batch, expected in (1, 1), (1, 1), (4, 2), (9, 2), (100, 2), (1, 2):
        assert_matches(compiled, net, torch.randn(batch, 64))
        assert compiles() == expected


def test_weights_go_up_once_and_again_when_they_change(compiles, monkeypatch):
    offered = []
    upload = Connection.upload
    monkeypatch.setattr(
        Connection, "upload", lambda self, blobs: (offered.extend(blobs), upload(self, blobs))[1]
    )
    net, x = network(), torch.randn(2, 64)
    compiled = torch.compile(net, backend="tenon")
    assert_matches(compiled, net, x)
    first = list(offered)
    assert_matches(compiled, net, x)
    assert (offered, compiles()) == (first, 1)

    changes = [
        lambda: net[0].weight[3, 5].add_(1),
        lambda: net[3].weight.data.mul_(2),
        net[1].running_mean.zero_,
        lambda: setattr(net[3].bias, "data", torch.ones(8)),
        lambda: setattr(net[0], "bias", nn.Parameter(torch.zeros(128))),
    ]
    for change in changes:
        known = set(offered)
        with torch.no_grad():
            change()
        assert_matches(compiled, net, x)
        assert len(set(offered) - known) <= 1
    assert compiles() == 1 + len(changes)


def test_modules_of_one_class_keep_their_own_weights(compiles):
    nets = [network() for _ in range(10)]  # More than get a session.
    compiled = [torch.compile(net, backend="tenon") for net in nets]
    for _ in range(2):
        for pair in zip(compiled, nets, strict=True):
            assert_matches(*pair, torch.randn(2, 64))
    assert compiles() == len(nets)


def test_graph_breaks_numbers_and_other_dtypes():
    def function(x, count):
        y = x.relu()
        if y.sum() > 0:
            y = y * count
        return y.to(torch.bfloat16), y.argmax(0), x.shape[0] * 2, None

    compiled = torch.compile(function, backend="tenon", options={"threads": 1})
    with torch.inference_mode():
        for rows, count in (3, 2), (5, 3), (6, 4):
            assert_matches(compiled, function, torch.randn(4, rows).T, count)


def test_it_is_for_inference():
    net, x = network(), torch.randn(2, 64)
    result = torch.compile(net, backend="tenon")(x)
    torch.testing.assert_close(result, net(x), atol=1e-5, rtol=1e-4)
    with pytest.raises(tenon.UnsupportedError, match="computes no gradients"):
        result.sum().backward()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: network().train(), "in place"),
        (lambda: lambda x: x.mul_(2) + 1, "in place"),
        (nn.Dropout, "random numbers"),
        (lambda: lambda x: torch.linalg.eigvalsh(x @ x.T), "cannot export"),
    ],
)
def test_what_it_cannot_take_is_an_error(make, message):
    module = make()
    with torch.no_grad(), pytest.raises(tenon.UnsupportedError, match=message):
        torch.compile(lambda x: -module(x), backend="tenon")(torch.randn(2, 64))
