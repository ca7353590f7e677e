"""A test of dpctl, for pytest to run with the fixture `gpu_capture`."""

import dpctl
import dpctl.memory


def test_events_come_in_order_by_kind_and_only_from_the_block(gpu_capture):
    queue = dpctl.SyclQueue()
    memory = dpctl.memory.MemoryUSMDevice(64, queue=queue)
    memory.copy_from_host(bytes(64))
    with gpu_capture.block():
        other = dpctl.SyclQueue(queue.sycl_context, queue.sycl_device)
        memory.copy_to_host()
        del other
    kinds = ["queue_create", "task_begin", "task_end", "queue_destroy"]
    assert [event["event"] for event in gpu_capture.events(*kinds)] == kinds
    assert len(gpu_capture.events("task_begin")) == 1
    assert [op["bytes"] for op in gpu_capture.operations("device_to_host")] == [64]
    assert [call["name"] for call in gpu_capture.calls("urEnqueueUSMMemcpy")] != []
    assert gpu_capture.leaks() == []
