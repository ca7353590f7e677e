// SYCL, with no device compiler: a fill stands for each kernel.
#include <sycl/sycl.hpp>
#include <vector>

#include "device.h"

// Intel's CPU runtime crawls with many more threads than cores.
const long MOST_KERNELS = 1, MOST_QUEUES = 100, MOST_THREADS = 16;

static sycl::queue *first;
static char *data;

static sycl::queue &of(void *queue) { return *static_cast<sycl::queue *>(queue); }

void device_open(long) { data = sycl::malloc_device<char>(64, *(first = new sycl::queue)); }

void *device_queue(void) {
    return new sycl::queue{first->get_context(), first->get_device(), sycl::property::queue::in_order()};
}

void device_launch(void *queue, long) { of(queue).memset(data, 0, 64); }

void device_fan_in(void *queue, int count) {
    std::vector<sycl::event> events;
    while (count--) events.push_back(of(queue).memset(data, 0, 64));
    first->memset(data, 0, 64, events).wait();
}

void device_wait(void *queue) { of(queue).wait(); }
void *device_allocate(long bytes) { return sycl::malloc_device(bytes, *first); }
void device_free(void *memory) { sycl::free(memory, *first); }
void device_refuse(void *) { sycl::free(sycl::malloc_device(size_t{1} << 60, *first), *first); }
