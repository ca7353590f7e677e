"""A test of PyTorch code, for pytest to run with the fixture `gpu_capture`."""

import torch


def step(x):
    return (x + 1).relu().neg()


def test_three_kernels_no_copy_to_the_host_and_no_leak(gpu_capture):
    x = torch.ones(1024, device="cuda")
    for _ in range(2):
        step(x)
        with gpu_capture.block():
            step(x)
        assert [op["state"] for op in gpu_capture.operations("kernel")] == ["finished"] * 3
        assert gpu_capture.operations("device_to_host") == gpu_capture.leaks() == []
        gpu_capture.reset()
    with gpu_capture.block():
        x[0].item()
    assert [op["bytes"] for op in gpu_capture.operations("device_to_host")] == [4]
