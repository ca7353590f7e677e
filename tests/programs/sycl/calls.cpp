// Scenarios for UR's calls. A comment in brackets marks a line that a test looks for.
#include <malloc.h>

#include <cstdio>
#include <string>
#include <vector>

#include "kernels.hpp"

constexpr size_t COUNT = 256, BYTES = COUNT * sizeof(int);

static void launch(sycl::queue &queue, const sycl::kernel &kernel, int *data, size_t group) {
    queue.submit([&](sycl::handler &handler) { // [launch]
        handler.set_args(data);
        handler.parallel_for(sycl::nd_range<1>(COUNT, group), kernel);
    });
}

static void work(sycl::queue &queue) {
    auto add_one = kernel_named(queue, "add_one"), negate = kernel_named(queue, "negate");
    std::vector<int> host(COUNT, 10);
    int *data = sycl::aligned_alloc_shared<int>(128, COUNT, queue); // [allocation]
    queue.memcpy(data, host.data(), BYTES); // [copy]
    for (int round = 0; round < 5; round++) launch(queue, add_one, data, 16);
    launch(queue, negate, data, 32);
    queue.memcpy(host.data(), data, BYTES);
    queue.wait(); // [wait]
    sycl::free(data, queue);
    std::printf("result=%d\n", host[7]);
    std::fprintf(stderr, "data=%p\n", (void *)data);

    // Its UR call takes structs by value.
    sycl::buffer<int, 2> grid{sycl::range<2>(8, 16)};
    queue.submit([&](sycl::handler &handler) {
        sycl::accessor part(grid, handler, sycl::range<2>(2, 4), sycl::id<2>(3, 5), sycl::write_only);
        handler.copy(host.data(), part);
    });
}

static void mistakes(sycl::queue &queue) {
    auto add_one = kernel_named(queue, "add_one");
    int *data = sycl::malloc_device<int>(COUNT, queue); // [leak]
    try {
        launch(queue, add_one, data, 100);
    } catch (const sycl::exception &) {
        std::puts("refused");
    }
    for (int round = 0; round < 200; round++) {
        launch(queue, add_one, data, 16);
        queue.wait(); // [needless]
    }
}

static void growth(sycl::queue &queue) {
    constexpr long ROUNDS = 4000;
    auto add_one = kernel_named(queue, "add_one");
    int *data = sycl::malloc_shared<int>(COUNT, queue);
    auto heap_after_rounds = [&] {
        for (long round = 1; round <= ROUNDS; round++) {
            launch(queue, add_one, data, COUNT);
            queue.memset(data, 0, BYTES);
            if (round % 10 == 0) queue.wait();
        }
        return long(mallinfo2().uordblks + mallinfo2().hblkhd);
    };
    long before = heap_after_rounds();
    std::printf("bytes_a_round=%ld\n", (heap_after_rounds() - before) / ROUNDS);
    sycl::free(data, queue);
}

#ifdef __INTEL_LLVM_COMPILER
template <int FACTOR> class scale;

static void compiled(sycl::queue &queue) {
    int *data = sycl::malloc_shared<int>(COUNT, queue);
    for (int round = 0; round < 3; round++)
        queue.parallel_for<scale<2>>(COUNT, [=](auto i) { data[i] *= 2; }); // [compiled]
    queue.single_task([=] { data[0] = 1; });
    queue.wait();
    sycl::free(data, queue);
}
#endif

int main(int, char **argv) {
    sycl::queue queue{sycl::property::queue::in_order()}; // [queue]
    std::string scenario = argv[1];
    if (scenario == "work") work(queue);
    if (scenario == "mistakes") mistakes(queue);
    if (scenario == "growth") growth(queue);
#ifdef __INTEL_LLVM_COMPILER
    if (scenario == "compiled") compiled(queue);
#endif
}
