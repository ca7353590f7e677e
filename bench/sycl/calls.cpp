// Writes the calling thread's CPU nanoseconds for one UR call and for one submit, as JSON.
//
//     calls REPORT CALLS
#include <time.h>

#include <cstdio>
#include <cstdlib>
#include <sycl/sycl.hpp>

static double cpu_ns() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

template <class Work> static double each(long count, Work work) {
    for (long round = 0; round < count / 10; round++) work(round);
    double start = cpu_ns();
    for (long round = 0; round < count; round++) work(round);
    return (cpu_ns() - start) / count;
}

int main(int, char **argv) {
    long calls = std::atol(argv[2]);
    sycl::queue queue{sycl::property::queue::in_order()};
    sycl::device device = queue.get_device();
    char *data = sycl::malloc_device<char>(64, queue);

    // The adapter answers the first itself, and asks OpenCL for the second.
    using most_groups = sycl::ext::oneapi::experimental::info::device::max_work_groups<3>;
    double alone = each(calls, [&](long) { device.get_info<most_groups>(); });
    double nested = each(calls, [&](long) { device.get_info<sycl::info::device::max_compute_units>(); });
    double submit = each(calls / 50, [&](long round) {
        queue.memset(data, 0, 64);
        if (round % 100 == 99) queue.wait();
    });
    queue.wait();
    sycl::free(data, queue);

    FILE *report = std::fopen(argv[1], "w");
    std::fprintf(report, "[%f, %f, %f]\n", alone, nested, submit);
    return std::fclose(report);
}
