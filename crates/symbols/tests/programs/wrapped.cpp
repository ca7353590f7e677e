#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <algorithm>
#include <vector>

namespace app {
__attribute__((noinline)) int step(cl::CommandQueue &queue, cl::Kernel &kernel) {
    kernel.setArg(0, 1.0f);                                  /* site */
    queue.enqueueNDRangeKernel(kernel, cl::NullRange, 64);   /* site */
    queue.getInfo<CL_QUEUE_PROPERTIES>();                    /* site */
    std::for_each(&queue, &queue + 1, [](cl::CommandQueue &each) {
        each.finish();                                       /* site */
    });
    std::vector<cl::Buffer> buffers;
    buffers.emplace_back(reinterpret_cast<cl_mem>(&queue));
    buffers.clear();                                         /* site */
    return 0;
}
}  // namespace app

int main() {
    return app::step(*new cl::CommandQueue, *new cl::Kernel);
}
