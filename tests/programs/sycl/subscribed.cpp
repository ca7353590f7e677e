// Launches two kernels in groups of 64, the second of which tells the size of its group.

#include <cstdio>

#include "kernels.hpp"

int main() {
    sycl::queue queue(sycl::property::queue::in_order{});
    int *data = sycl::malloc_shared<int>(256, queue);
    try {
        for (const char *name : {"add_one", "tell_group_size"}) {
            sycl::kernel kernel = kernel_named(queue, name);
            queue.submit([&](sycl::handler &group) {
                group.set_args(data);
                group.parallel_for(sycl::nd_range<1>(256, 64), kernel);
            });
        }
        queue.wait();
        std::printf("seen=%d\n", data[0]);
    } catch (const sycl::exception &error) {
        std::printf("refused=%s\n", error.what());
    }
    sycl::free(data, queue);
}
