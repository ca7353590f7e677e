// Calls through Khronos's C++ bindings. A comment in brackets names its line for the tests.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>

// A kernel may have any name, and a compiler of C++ kernels would give it one like this.
#define KERNEL "_ZN7physics5scaleIfLi4EEEvPT_i"

namespace simulation {
struct Stepper {
    cl::CommandQueue queue;
    cl::KernelFunctor<cl::Buffer> scale;

    void step(cl::Buffer &buffer) {
        scale(cl::EnqueueArgs(queue, cl::NDRange(64), cl::NDRange(64)), buffer); // [launch]
        queue.finish(); // [wait]
    }
};
}

int main() {
    cl::Context context(CL_DEVICE_TYPE_ALL); // [context]
    cl::CommandQueue queue(context);
    cl::Program program(context, "kernel void " KERNEL "(global int *x) { *x = 1; }", true);
    std::vector<int> items(64);
    cl::Buffer buffer(context, items.begin(), items.end(), false, true); // [create]
    simulation::Stepper{queue, {program, KERNEL}}.step(buffer);
    cl::copy(queue, buffer, items.begin(), items.end()); // [copy]
    try {
        cl::Kernel missing(program, "missing"); // [fail]
    } catch (const cl::Error &) {
        return items[0] != 1;
    }
    return 2;
}
