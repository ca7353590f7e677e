// The least that timing kernels with CUPTI costs: records go to recycled buffers, and are not read.
#include <cupti.h>
#include <pthread.h>
#include <stdlib.h>
#include <x86intrin.h>

enum { SIZE = 128 << 10 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void **spare;

static void requested(uint8_t **buffer, size_t *size, size_t *most_records) {
    pthread_mutex_lock(&lock);
    *buffer = spare ? (uint8_t *)spare : malloc(SIZE);
    spare = spare ? *spare : NULL;
    pthread_mutex_unlock(&lock);
    *size = SIZE, *most_records = 0;
}

static void completed(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    pthread_mutex_lock(&lock);
    *(void **)buffer = spare;
    spare = (void **)buffer;
    pthread_mutex_unlock(&lock);
}

static uint64_t now(void) { return __rdtsc(); }

int InitializeInjection(void) {
    if (cuptiActivityRegisterTimestampCallback(now) || cuptiActivityRegisterCallbacks(requested, completed) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET))
        abort();
    return 1;
}
