// A program that profiles stretches of itself with roctracer, in the ways of PyTorch and Proton.
#include <hip/hip_runtime_api.h>
#include <hip/amd_detail/hip_prof_str.h>
#include <roctracer/roctracer_ext.h>
#include <stdio.h>

static _Atomic int callbacks, kernels, others, calls, external, switches;

static void on_call(uint32_t domain, uint32_t id, const void *data, void *word) { callbacks += word == &callbacks; }
static void on_switch(void) { switches++; }

static void on_buffer(const char *begin, const char *end, void *word) {
    for (const roctracer_record_t *record = (void *)begin; record < (roctracer_record_t *)end; record++) {
        if (record->domain == ACTIVITY_DOMAIN_HIP_OPS) record->op == 0 ? kernels++ : others++;
        calls += record->domain == ACTIVITY_DOMAIN_HIP_API;
        external += record->domain == ACTIVITY_DOMAIN_EXT_API && record->external_id == 42;
    }
}

static void work(const char *stretch, roctracer_pool_t *pool) {
    int device;
    for (int round = 0; round < 10; round++) hipLaunchKernel("tick", (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, NULL);
    hipMemsetAsync(&device, 0, sizeof device, NULL);
    hipGetDevice(&device);
    hipDeviceSynchronize();
    roctracer_flush_activity_expl(pool);
    roctracer_flush_activity();
    printf("%s: %d callbacks, %d kernels, %d others, %d calls, %d external, %d switches\n",
           stretch, callbacks, kernels, others, calls, external, switches);
    callbacks = kernels = others = calls = external = switches = 0;
}

int main(int count, char **arguments) {
    roctracer_properties_t properties = {.buffer_size = 0x4000, .buffer_callback_fun = on_buffer};
    roctracer_pool_t *pool = NULL;
    if (count > 1) work("before", NULL);

    roctracer_set_properties(ACTIVITY_DOMAIN_EXT_API, &(roctracer_ext_properties_t){on_switch, on_switch});
    printf("no pool: %d\n", roctracer_enable_domain_activity(ACTIVITY_DOMAIN_HIP_OPS));
    printf("no such call: %d\n", roctracer_enable_op_callback(ACTIVITY_DOMAIN_HIP_API, 5000, on_call, NULL));
    roctracer_enable_domain_callback(ACTIVITY_DOMAIN_HIP_API, on_call, &callbacks);
    roctracer_disable_op_callback(ACTIVITY_DOMAIN_HIP_API, HIP_API_ID_hipGetDevice);
    roctracer_open_pool(&properties);
    roctracer_open_pool_expl(&properties, &pool);
    roctracer_enable_domain_activity_expl(ACTIVITY_DOMAIN_HIP_OPS, pool);
    roctracer_enable_op_activity(ACTIVITY_DOMAIN_HIP_API, HIP_API_ID_hipLaunchKernel);
    roctracer_activity_push_external_correlation_id(42);
    roctracer_start();
    work("all", pool);

    roctracer_stop();
    work("stopped", pool);
    roctracer_start();
    work("again", pool);

    roctracer_disable_domain_callback(ACTIVITY_DOMAIN_HIP_API);
    roctracer_enable_op_callback(ACTIVITY_DOMAIN_HIP_API, HIP_API_ID_hipGetDevice, on_call, &callbacks);
    roctracer_disable_op_activity(ACTIVITY_DOMAIN_HIP_OPS, 1);
    work("some", pool);

    roctracer_disable_domain_callback(ACTIVITY_DOMAIN_HIP_API);
    roctracer_disable_domain_activity(ACTIVITY_DOMAIN_HIP_API);
    roctracer_disable_domain_activity(ACTIVITY_DOMAIN_HIP_OPS);
    roctracer_close_pool_expl(pool);
    work("closed", NULL);
}
