// Stands in for the HIP runtime on a machine with GPUs, of the ROCm release in RELEASE.
#include <hip/hip_runtime_api.h>
#include <hip/amd_detail/hip_prof_str.h>
#include <hsa/hsa.h>
#include <pthread.h>
#include <roctracer/ext/prof_protocol.h>
#include <stdio.h>
#include <stdlib.h>

#include "stand_in.h"
#include <hip/amd_detail/hip_runtime_prof.h>

struct ihipGraph {
    Work nodes[16];
    int count;
};
struct ihipStream_t {
    int device;
    uint64_t queue;
    struct ihipGraph *capture;
};
struct ihipEvent_t {
    struct ihipGraph *capture;
};

static int agents[AGENTS], devices;
static struct ihipStream_t streams[64];
static _Atomic int last_stream = AGENTS;
static __thread int device;
static __thread hipError_t last_error, last_status;
static __thread uint64_t correlation;
static int (*_Atomic tracer)(activity_domain_t, uint32_t, void *);

// What HIP and roctracer share during a call.
typedef struct Traced {
    hip_api_data_t data;
    uint64_t entered, phase_data;
    void (*enter)(uint32_t, struct Traced *), (*exit)(uint32_t, struct Traced *);
} Traced;

// The test says which agents HIP_VISIBLE_DEVICES stands for, so that nothing here interprets it.
static void start(void) {
    stand_in_register("hip", NULL);
    hsa_init();
    const char *chosen = getenv("STAND_IN_GPUS") ?: "ABC";
    for (; chosen[devices]; devices++) {
        agents[devices] = FIRST_GPU + chosen[devices] - 'A';
        streams[devices].device = devices;
    }
}

static bool begin(uint32_t id, Traced *traced) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    bool is_traced = tracer && tracer(ACTIVITY_DOMAIN_HIP_API, id, traced) == 0;
    if (is_traced) correlation = traced->data.correlation_id;
    return is_traced;
}

static hipError_t store(hipError_t status) {
    if (RELEASE < 7 || status != hipSuccess) last_error = status;
    return last_status = status;
}

#define UNSTORED(name, body)                                   \
    Traced traced;                                             \
    bool is_traced = begin(HIP_API_ID_##name, &traced);        \
    if (is_traced && traced.enter) {                           \
        INIT_CB_ARGS_DATA(name, traced.data);                  \
        traced.enter(HIP_API_ID_##name, &traced);              \
    }                                                          \
    hipError_t status = body;                                  \
    if (is_traced) traced.exit(HIP_API_ID_##name, &traced);    \
    correlation = 0;                                           \
    return status
#define CALL(name, body) UNSTORED(name, store(body))

static void report(Work *work) {
    static const uint32_t commands[] = {
        kHipVdiCommandKernel, kHipVdiMemcpyDeviceToDevice, kHipVdiMemcpyDeviceToHost,
        kHipVdiMemcpyDeviceToDevice, kHipVdiFillMemory, 0x11FE};
    activity_record_t record = {
        .domain = ACTIVITY_DOMAIN_HIP_OPS, .kind = commands[work->kind], .correlation_id = work->correlation,
        .op = work->kind == KERNEL ? kHipVdiOpIdDispatch : work->kind == BARRIER ? kHipVdiOpIdBarrier : kHipVdiOpIdCopy,
        .begin_ns = work->start, .end_ns = work->end, .device_id = NODES[work->agent], .queue_id = work->queue};
    if (work->name) record.kernel_name = work->name;
    else record.bytes = work->bytes;
    if (tracer) tracer(ACTIVITY_DOMAIN_HIP_OPS, record.op, &record);
}

static hipStream_t actual(hipStream_t stream) { return (uintptr_t)stream > 2 ? stream : &streams[device]; }

static hipError_t submit(hipStream_t stream, Work work) {
    stream = actual(stream);
    work.agent = agents[stream->device], work.queue = stream->queue, work.correlation = correlation;
    uint32_t op = work.kind == KERNEL ? kHipVdiOpIdDispatch : work.kind == BARRIER ? kHipVdiOpIdBarrier : kHipVdiOpIdCopy;
    work.report = tracer && tracer(ACTIVITY_DOMAIN_HIP_OPS, op, NULL) == 0 ? report : NULL;
    if (!stream->capture) stand_in_run(work);
    else if (work.kind != BARRIER) stream->capture->nodes[stream->capture->count++] = work;
    return hipSuccess;
}

// A kernel is its name. Before the first, HIP runs one of its own.
static hipError_t launch(const void *name, dim3 grid, dim3 block, hipStream_t stream) {
    static _Atomic bool has_heap;
    if (!grid.x) return hipErrorInvalidConfiguration;
    if (!strcmp(name, "allocating") && !has_heap++) launch("__amd_rocclr_initHeap", (dim3){1, 1, 1}, (dim3){1, 1, 1}, stream);
    return submit(stream, (Work){KERNEL, name, {grid.x * block.x, grid.y * block.y, grid.z * block.z}, {block.x, block.y, block.z}});
}

// The host does the smallest copies itself.
static hipError_t copy(size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    Work work = {kind == hipMemcpyHostToDevice ? UPLOAD : kind == hipMemcpyDeviceToHost ? DOWNLOAD : COPY, .bytes = bytes};
    return bytes < 8 ? hipSuccess : submit(stream, work);
}

static hipError_t synchronize(void) {
    submit(NULL, (Work){BARRIER});
    if (!getenv("STAND_IN_LATE")) stand_in_wait_for_reports();
    return hipSuccess;
}

static hipError_t take(hipError_t *error) {
    hipError_t was = *error;
    return *error = hipSuccess, was;
}

// Every other node runs on a queue of HIP's own.
static hipError_t replay(struct ihipGraph *graph, hipStream_t stream) {
    struct ihipStream_t branch = {actual(stream)->device, 99};
    for (int node = 0; node < graph->count; node++) submit(node % 2 ? &branch : stream, graph->nodes[node]);
    return hipSuccess;
}

static hipError_t end_capture(hipStream_t stream, hipGraph_t *graph) {
    *graph = stream->capture;
    for (int each = 0; each < last_stream; each++)
        if (streams[each].capture == *graph) streams[each].capture = NULL;
    return hipSuccess;
}

static hipError_t new_stream(hipStream_t *stream) {
    int place = last_stream++;
    streams[place] = (struct ihipStream_t){device, place};
    return *stream = &streams[place], hipSuccess;
}

void hipRegisterTracerCallback(int (*function)(activity_domain_t, uint32_t, void *)) { tracer = function; }
const char *hipApiName(uint32_t id) { return RELEASE > 7 && id > HIP_API_ID_LAST && id < 900 ? "hipNewer" : hip_api_name(id); }
const char *hipKernelNameRef(const hipFunction_t f) { return (const char *)f; }
const char *hipKernelNameRefByPtr(const void *stub, hipStream_t stream) { return stub; }
int hipGetStreamDeviceId(hipStream_t stream) { return actual(stream)->device; }
const char *hipGetCmdName(uint32_t command) {
    return command == kHipVdiFillMemory ? "FillBuffer" : command == kHipVdiMemcpyDeviceToHost ? "CopyDeviceToHost" : "CopyDeviceToDevice";
}

// It does not start the runtime.
const char *hipGetErrorName(hipError_t error) { return error ? "an error" : "hipSuccess"; }
hipError_t hipInit(unsigned flags) { CALL(hipInit, hipSuccess); }
hipError_t hipGetLastError(void) { UNSTORED(hipGetLastError, take(&last_error)); }
hipError_t hipPeekAtLastError(void) { CALL(hipPeekAtLastError, last_error); }
hipError_t hipGetDevice(int *deviceId) { CALL(hipGetDevice, (*deviceId = device, hipSuccess)); }
hipError_t hipSetDevice(int chosen) {
    int *current = &device;
    int device = chosen;
    CALL(hipSetDevice, device < devices ? (*current = device, hipSuccess) : hipErrorInvalidDevice);
}
hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t *prop, int device) { CALL(hipGetDevicePropertiesR0600, hipErrorNotSupported); }
hipError_t hipDeviceGetName(char *name, int len, hipDevice_t device) {
    CALL(hipDeviceGetName, device >= devices ? hipErrorInvalidDevice
        : (hipError_t)hsa_agent_get_info((hsa_agent_t){100 + agents[device]}, 0xA009, name));
}
hipError_t hipMalloc(void **ptr, size_t sizeBytes) { CALL(hipMalloc, (*ptr = malloc(sizeBytes), hipSuccess)); }
hipError_t hipFree(void *ptr) { CALL(hipFree, hipSuccess); }
hipError_t hipStreamCreate(hipStream_t *stream) { CALL(hipStreamCreate, new_stream(stream)); }
hipError_t hipEventCreate(hipEvent_t *event) { CALL(hipEventCreate, (*event = calloc(1, sizeof **event), hipSuccess)); }
hipError_t hipDeviceSynchronize(void) { CALL(hipDeviceSynchronize, synchronize()); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    CALL(hipEventRecord, (event->capture = actual(stream)->capture, submit(stream, (Work){BARRIER})));
}
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    CALL(hipStreamWaitEvent, (actual(stream)->capture = event->capture, submit(stream, (Work){BARRIER})));
}
hipError_t hipMemcpy(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind) {
    CALL(hipMemcpy, (copy(sizeBytes, kind, NULL), stand_in_wait_for_reports(), hipSuccess));
}
hipError_t hipMemcpyAsync(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind, hipStream_t stream) {
    CALL(hipMemcpyAsync, copy(sizeBytes, kind, stream));
}
hipError_t hipMemsetAsync(void *dst, int value, size_t sizeBytes, hipStream_t stream) {
    CALL(hipMemsetAsync, submit(stream, (Work){FILL, .bytes = sizeBytes}));
}
hipError_t hipLaunchKernel(const void *hostFunction, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMemBytes, hipStream_t stream) {
    CALL(hipLaunchKernel, launch(hostFunction, gridDim, blockDim, stream));
}
hipError_t hipLaunchKernel_spt(const void *hostFunction, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMemBytes, hipStream_t stream) {
    CALL(hipLaunchKernel, launch(hostFunction, gridDim, blockDim, stream));
}
hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
    unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, hipStream_t hStream, void **kernelParams, void **extra) {
    CALL(hipModuleLaunchKernel, launch(f, (dim3){gridDimX, gridDimY, gridDimZ}, (dim3){blockDimX, blockDimY, blockDimZ}, hStream));
}
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
    CALL(hipStreamBeginCapture, (stream->capture = calloc(1, sizeof *stream->capture), hipSuccess));
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *pGraph) { CALL(hipStreamEndCapture, end_capture(stream, pGraph)); }
hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream) { CALL(hipGraphLaunch, replay((void *)graphExec, stream)); }

#if RELEASE >= 7
hipError_t hipExtGetLastError(void) { UNSTORED(hipExtGetLastError, take(&last_status)); }
hipError_t hipLaunchKernelExC(const hipLaunchConfig_t *config, const void *fPtr, void **args) {
    CALL(hipLaunchKernelExC, launch(fPtr, config->gridDim, config->blockDim, config->stream));
}
#endif
