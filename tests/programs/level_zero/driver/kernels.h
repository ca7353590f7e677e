// Modules and kernels.

static ze_result_t ModuleCreate(ze_context_handle_t context, ze_device_handle_t device, const ze_module_desc_t *desc,
                                ze_module_handle_t *module, ze_module_build_log_handle_t *log) {
    LOCKED;
    REQUIRE(IS(context, CONTEXT) && desc && desc->pInputModule && desc->inputSize && module);
    bool fails = desc->inputSize >= 5 && !memcmp(desc->pInputModule, "error", 5);
    if (log) MAKE(log, LOG, context), (*log)->text = fails ? "the module starts with an error" : "";
    if (fails) return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
    MAKE(module, MODULE, context);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t ModuleDestroy(ze_module_handle_t module) {
    LOCKED;
    REQUIRE(IS(module, MODULE));
    return end(module);
}

static ze_result_t ModuleGetProperties(ze_module_handle_t module, ze_module_properties_t *answer) {
    return answer->flags = 0;
}

static ze_result_t ModuleBuildLogDestroy(ze_module_build_log_handle_t log) {
    LOCKED;
    REQUIRE(IS(log, LOG));
    return end(log);
}

static ze_result_t ModuleBuildLogGetString(ze_module_build_log_handle_t log, size_t *size, char *text) {
    REQUIRE(IS(log, LOG));
    return give_text(log->text, size, text);
}

static ze_result_t KernelCreate(ze_module_handle_t module, const ze_kernel_desc_t *desc, ze_kernel_handle_t *kernel) {
    LOCKED;
    REQUIRE(IS(module, MODULE) && desc && desc->pKernelName && kernel);
    MAKE(kernel, KERNEL, module->context);
    **kernel = (struct _ze_kernel_handle_t){KERNEL, module->context, strdup(desc->pKernelName), {1, 1, 1}};
    return ZE_RESULT_SUCCESS;
}

static ze_result_t KernelDestroy(ze_kernel_handle_t kernel) {
    LOCKED;
    REQUIRE(IS(kernel, KERNEL));
    return end(kernel);
}

static ze_result_t KernelSetGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
    REQUIRE(IS(kernel, KERNEL));
    if (!x || !y || !z || (uint64_t)x * y * z > 1024) return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
    memcpy(kernel->group_size, (uint32_t[]){x, y, z}, sizeof kernel->group_size);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t KernelSuggestGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z,
                                          uint32_t *size_x, uint32_t *size_y, uint32_t *size_z) {
    *size_x = x % 32 ? 1 : 32, *size_y = *size_z = 1;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t KernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void *value) {
    REQUIRE(IS(kernel, KERNEL));
    if (index >= ARGUMENTS) return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX;
    kernel->arguments[index] = !value ? 0 : size >= 8 ? *(uint64_t *)value : size >= 4 ? *(uint32_t *)value : 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t KernelSetIndirectAccess(ze_kernel_handle_t kernel, ze_kernel_indirect_access_flags_t flags) {
    REQUIRE(IS(kernel, KERNEL));
    return ZE_RESULT_SUCCESS;
}

static ze_result_t KernelGetProperties(ze_kernel_handle_t kernel, ze_kernel_properties_t *answer) {
    REQUIRE(IS(kernel, KERNEL));
    CLEAR(answer);
    answer->numKernelArgs = 2;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t KernelGetName(ze_kernel_handle_t kernel, size_t *size, char *name) {
    REQUIRE(IS(kernel, KERNEL));
    return give_text(kernel->name, size, name);
}
