// Contexts and their memory, all of which is the host's.

static ze_result_t ContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *desc, ze_context_handle_t *context) {
    REQUIRE(desc && context);
    MAKE(context, CONTEXT, NULL);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t ContextDestroy(ze_context_handle_t context) {
    LOCKED;
    REQUIRE(IS(context, CONTEXT) && !context->children && !context->blocks);
    return end(context);
}

static ze_result_t ContextMakeMemoryResident(ze_context_handle_t context, ze_device_handle_t device, void *start,
                                             size_t size) {
    return ZE_RESULT_SUCCESS;
}

static struct block *block_at(ze_context_handle_t context, const void *address) {
    struct block *block = context->blocks;
    while (block && (size_t)((char *)address - block->start) >= block->size) block = block->next;
    return block;
}

static ze_result_t allocate(ze_context_handle_t context, size_t size, size_t alignment, ze_memory_type_t type,
                            void **start) {
    LOCKED;
    REQUIRE(IS(context, CONTEXT) && start && !(alignment & (alignment - 1)));
    if (!size || size > 1 << 30) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
    if (posix_memalign(start, alignment > 4096 ? alignment : 4096, size)) return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    struct block *block = malloc(sizeof *block);
    *block = (struct block){*start, size, type, context->blocks};
    context->blocks = block;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t MemAllocDevice(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc, size_t size,
                                  size_t alignment, ze_device_handle_t device, void **start) {
    REQUIRE(desc && device == &the_device);
    return allocate(context, size, alignment, ZE_MEMORY_TYPE_DEVICE, start);
}

static ze_result_t MemAllocHost(ze_context_handle_t context, const ze_host_mem_alloc_desc_t *desc, size_t size,
                                size_t alignment, void **start) {
    REQUIRE(desc);
    return allocate(context, size, alignment, ZE_MEMORY_TYPE_HOST, start);
}

static ze_result_t MemAllocShared(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *on_device,
                                  const ze_host_mem_alloc_desc_t *on_host, size_t size, size_t alignment,
                                  ze_device_handle_t device, void **start) {
    REQUIRE(on_device && on_host);
    return allocate(context, size, alignment, ZE_MEMORY_TYPE_SHARED, start);
}

static ze_result_t MemFree(ze_context_handle_t context, void *start) {
    LOCKED;
    REQUIRE(IS(context, CONTEXT));
    struct block **link = &context->blocks;
    while (*link && (*link)->start != start) link = &(*link)->next;
    struct block *block = *link;
    REQUIRE(block);
    *link = block->next;
    free(start), free(block);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t MemFreeExt(ze_context_handle_t context, const ze_memory_free_ext_desc_t *desc, void *start) {
    return MemFree(context, start);
}

static ze_result_t MemGetAllocProperties(ze_context_handle_t context, const void *address,
                                         ze_memory_allocation_properties_t *answer, ze_device_handle_t *device) {
    LOCKED;
    REQUIRE(IS(context, CONTEXT));
    struct block *block = block_at(context, address);
    answer->type = block ? block->type : ZE_MEMORY_TYPE_UNKNOWN;
    answer->id = block ? (uint64_t)block->start : 0;
    answer->pageSize = 4096;
    if (device) *device = block && block->type != ZE_MEMORY_TYPE_HOST ? &the_device : NULL;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t MemGetAddressRange(ze_context_handle_t context, const void *address, void **start, size_t *size) {
    LOCKED;
    struct block *block = block_at(context, address);
    if (!block) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    if (start) *start = block->start;
    if (size) *size = block->size;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t VirtualMemQueryPageSize(ze_context_handle_t context, ze_device_handle_t device, size_t size,
                                           size_t *page) {
    *page = 4096;
    return ZE_RESULT_SUCCESS;
}
