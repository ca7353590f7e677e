// Calls the real HIP runtime, which has no GPU here, and prints what each call returned.
// With LATE it opens HIP and ROCTX only once it runs.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <roctracer/roctx.h>
#include <stdio.h>

#ifdef LATE
#define FIND(library, name) ((__typeof__(&name))dlsym(dlopen(library, RTLD_NOW), #name))
#else
#define FIND(library, name) name
#endif
#define HIP(name) FIND("libamdhip64.so.6", name)
#define ROCTX(name) FIND("libroctx64.so.4", name)
#define SHOW(name, ...) printf("call=%s %s\n", #name, HIP(hipGetErrorName)(HIP(name)(__VA_ARGS__)))

// How rocBLAS launches.
hipError_t _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j(
    hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, size_t, hipStream_t, void **, void **,
    hipEvent_t, hipEvent_t, unsigned);

int main(void) {
    int version = 0, count = 0;
    void *memory = NULL;
    hipEvent_t event;
    hipModule_t module;
    SHOW(hipRuntimeGetVersion, &version);
    printf("version=%d\n", version);
    SHOW(hipRuntimeGetVersion, NULL);
    SHOW(hipGetDeviceCount, &count);
    ROCTX(roctxRangePushA)("setup");
    SHOW(hipMalloc, &memory, 4096);  // site: malloc
    SHOW(hipEventCreateWithFlags, &event, hipEventBlockingSync | hipEventDisableTiming);
    SHOW(hipModuleLoad, &module, "kernels.hsaco");
    ROCTX(roctxRangePop)();
    SHOW(hipMemcpyAsync, (void *)0x1000, (void *)0x2000, 64, hipMemcpyHostToDevice, (hipStream_t)0x3000);
    SHOW(hipLaunchKernel, main, (dim3){4, 2, 1}, (dim3){64, 1, 1}, NULL, 16, NULL);
    SHOW(hipMemset3D, (hipPitchedPtr){NULL, 256, 8, 4}, 7, (hipExtent){8, 4, 2});
    SHOW(hipMemcpy3D, (void *)8);
    SHOW(hipStreamSynchronize_spt, NULL);
    HIP(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j)(
        NULL, 256, 1, 1, 64, 1, 1, 0, NULL, NULL, NULL, NULL, NULL, 1);
}
