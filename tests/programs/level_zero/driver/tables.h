// What the loader asks for. An older loader's tables end before the functions that came later.

static ze_result_t GetDriverVersionString(ze_driver_handle_t driver, char *text, size_t *size) {
    return give_text("1.14.40000", size, text);
}

static ze_result_t DriverGetExtensionFunctionAddress(ze_driver_handle_t driver, const char *name, void **address) {
    if (!strcmp(name, "zexCounterBasedEventCreate2")) *address = EventCounterBasedCreate;
    else if (!strcmp(name, "zeIntelGetDriverVersionString")) *address = GetDriverVersionString;
    else if (!strcmp(name, "zeCommandListAppendMemoryFill")) *address = CommandListAppendMemoryFill;
    else if (!strcmp(name, "zexTestDeviceGetStatus")) *address = DeviceGetStatus;
    else return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    return ZE_RESULT_SUCCESS;
}

#define TABLE(api, name, type, ...) \
    ze_result_t api##Get##name##ProcAddrTable(ze_api_version_t version, api##_##type##_dditable_t *table) { \
        __VA_ARGS__; \
        return ZE_RESULT_SUCCESS; \
    }
#define SINCE(minor, entry, function) (version >= ZE_MAKE_VERSION(1, minor) && (table->pfn##entry = function))
#define HAS(object, entry) table->pfn##entry = object##entry

TABLE(ze, Global, global, SINCE(0, Init, Init), SINCE(10, InitDrivers, InitDrivers))
TABLE(ze, Driver, driver, HAS(Driver, Get), HAS(Driver, GetApiVersion), HAS(Driver, GetProperties),
      HAS(Driver, GetExtensionProperties), HAS(Driver, GetExtensionFunctionAddress))
TABLE(ze, Device, device, HAS(Device, Get), HAS(Device, GetSubDevices), HAS(Device, GetProperties),
      HAS(Device, GetComputeProperties), HAS(Device, GetModuleProperties),
      HAS(Device, GetCommandQueueGroupProperties), HAS(Device, GetMemoryProperties),
      HAS(Device, GetMemoryAccessProperties), HAS(Device, GetStatus),
      SINCE(1, GetGlobalTimestamps, DeviceGetGlobalTimestamps),
      SINCE(3, PciGetPropertiesExt, DevicePciGetPropertiesExt), SINCE(7, GetRootDevice, DeviceGetRootDevice))
TABLE(ze, Context, context, HAS(Context, Create), HAS(Context, Destroy), HAS(Context, MakeMemoryResident))
TABLE(ze, CommandQueue, command_queue, HAS(CommandQueue, Create), HAS(CommandQueue, Destroy),
      HAS(CommandQueue, ExecuteCommandLists), HAS(CommandQueue, Synchronize))
TABLE(ze, CommandList, command_list, HAS(CommandList, Create), HAS(CommandList, CreateImmediate),
      HAS(CommandList, Destroy), HAS(CommandList, Close), HAS(CommandList, Reset),
      HAS(CommandList, AppendWriteGlobalTimestamp), HAS(CommandList, AppendBarrier),
      HAS(CommandList, AppendMemoryCopy), HAS(CommandList, AppendMemoryFill),
      HAS(CommandList, AppendMemoryCopyRegion), HAS(CommandList, AppendSignalEvent),
      HAS(CommandList, AppendWaitOnEvents), HAS(CommandList, AppendEventReset),
      HAS(CommandList, AppendQueryKernelTimestamps), HAS(CommandList, AppendLaunchKernel),
      SINCE(6, HostSynchronize, CommandListHostSynchronize),
      SINCE(14, AppendLaunchKernelWithArguments, CommandListAppendLaunchKernelWithArguments),
      SINCE(17, BeginGraphCaptureExt, CommandListBeginGraphCaptureExt),
      SINCE(17, EndGraphCaptureExt, CommandListEndGraphCaptureExt), SINCE(17, AppendGraphExt, CommandListAppendGraphExt))
TABLE(ze, Graph, graph, HAS(Graph, InstantiateExt), HAS(Graph, DestroyExt))
TABLE(ze, ExecutableGraph, executable_graph, HAS(ExecutableGraph, DestroyExt))
TABLE(ze, CommandListExp, command_list_exp,
      SINCE(9, ImmediateAppendCommandListsExp, CommandListImmediateAppendCommandListsExp),
      HAS(CommandList, CreateCloneExp), HAS(CommandList, GetNextCommandIdExp),
      SINCE(10, UpdateMutableCommandSignalEventExp, CommandListUpdateMutableCommandSignalEventExp))
TABLE(ze, EventPool, event_pool, HAS(EventPool, Create), HAS(EventPool, Destroy),
      SINCE(9, GetFlags, EventPoolGetFlags))
TABLE(ze, Event, event, HAS(Event, Create), HAS(Event, Destroy), HAS(Event, HostSignal), HAS(Event, HostSynchronize),
      HAS(Event, QueryStatus), HAS(Event, HostReset), HAS(Event, QueryKernelTimestamp),
      SINCE(15, CounterBasedCreate, EventCounterBasedCreate))
TABLE(ze, Fence, fence, HAS(Fence, Create), HAS(Fence, Destroy), HAS(Fence, HostSynchronize), HAS(Fence, QueryStatus),
      HAS(Fence, Reset))
TABLE(ze, Mem, mem, HAS(Mem, AllocShared), HAS(Mem, AllocDevice), HAS(Mem, AllocHost), HAS(Mem, Free),
      HAS(Mem, GetAllocProperties), HAS(Mem, GetAddressRange), SINCE(3, FreeExt, MemFreeExt))
TABLE(ze, VirtualMem, virtual_mem, HAS(VirtualMem, QueryPageSize))
TABLE(ze, Module, module, HAS(Module, Create), HAS(Module, Destroy), HAS(Module, GetProperties))
TABLE(ze, ModuleBuildLog, module_build_log, HAS(ModuleBuildLog, Destroy), HAS(ModuleBuildLog, GetString))
TABLE(ze, Kernel, kernel, HAS(Kernel, Create), HAS(Kernel, Destroy), HAS(Kernel, SetGroupSize),
      HAS(Kernel, SuggestGroupSize), HAS(Kernel, SetArgumentValue), HAS(Kernel, SetIndirectAccess),
      HAS(Kernel, GetProperties), HAS(Kernel, GetName))
TABLE(zet, Device, device, HAS(Device, GetDebugProperties))
TABLE(zes, Global, global, SINCE(5, Init, Init))
TABLE(zes, Driver, driver, SINCE(5, Get, DriverGet))
TABLE(zes, Device, device, HAS(Device, EnumTemperatureSensors), SINCE(5, Get, DeviceGet))
TABLE(zes, Temperature, temperature, HAS(Temperature, GetState))

// The loader insists on these too.
TABLE(ze, DeviceExp, device_exp) TABLE(ze, Image, image) TABLE(ze, ImageExp, image_exp) TABLE(ze, EventExp, event_exp)
TABLE(ze, KernelExp, kernel_exp) TABLE(ze, Sampler, sampler) TABLE(ze, PhysicalMem, physical_mem)
TABLE(ze, FabricVertexExp, fabric_vertex_exp) TABLE(ze, FabricEdgeExp, fabric_edge_exp) TABLE(zet, Context, context)
TABLE(zet, CommandList, command_list) TABLE(zet, Module, module) TABLE(zet, Kernel, kernel) TABLE(zet, Metric, metric)
TABLE(zet, MetricGroup, metric_group) TABLE(zet, MetricGroupExp, metric_group_exp)
TABLE(zet, MetricStreamer, metric_streamer) TABLE(zet, MetricQueryPool, metric_query_pool)
TABLE(zet, MetricQuery, metric_query) TABLE(zet, TracerExp, tracer_exp) TABLE(zet, Debug, debug)
TABLE(zes, Scheduler, scheduler) TABLE(zes, PerformanceFactor, performance_factor) TABLE(zes, Power, power)
TABLE(zes, Frequency, frequency) TABLE(zes, Engine, engine) TABLE(zes, Standby, standby)
TABLE(zes, Firmware, firmware) TABLE(zes, Memory, memory) TABLE(zes, FabricPort, fabric_port) TABLE(zes, Psu, psu)
TABLE(zes, Fan, fan) TABLE(zes, Led, led) TABLE(zes, Ras, ras) TABLE(zes, Diagnostics, diagnostics)
