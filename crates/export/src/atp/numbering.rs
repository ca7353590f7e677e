//! The numbers that the format gives to functions and commands.

/// Each one's id is its place. Any other has the id after the last.
const FUNCTIONS: &str = "\
    clGetPlatformIDs clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clCreateContext \
    clCreateContextFromType clRetainContext clReleaseContext clGetContextInfo \
    clCreateCommandQueue clRetainCommandQueue clReleaseCommandQueue clGetCommandQueueInfo \
    clCreateBuffer clCreateSubBuffer clCreateImage2D clCreateImage3D clRetainMemObject \
    clReleaseMemObject clGetSupportedImageFormats clGetMemObjectInfo clGetImageInfo \
    clSetMemObjectDestructorCallback clCreateSampler clRetainSampler clReleaseSampler \
    clGetSamplerInfo clCreateProgramWithSource clCreateProgramWithBinary clRetainProgram \
    clReleaseProgram clBuildProgram clUnloadCompiler clGetProgramInfo clGetProgramBuildInfo \
    clCreateKernel clCreateKernelsInProgram clRetainKernel clReleaseKernel clSetKernelArg \
    clGetKernelInfo clGetKernelWorkGroupInfo clWaitForEvents clGetEventInfo clCreateUserEvent \
    clRetainEvent clReleaseEvent clSetUserEventStatus clSetEventCallback clGetEventProfilingInfo \
    clFlush clFinish clEnqueueReadBuffer clEnqueueReadBufferRect clEnqueueWriteBuffer \
    clEnqueueWriteBufferRect clEnqueueCopyBuffer clEnqueueCopyBufferRect clEnqueueReadImage \
    clEnqueueWriteImage clEnqueueCopyImage clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage \
    clEnqueueMapBuffer clEnqueueMapImage clEnqueueUnmapMemObject clEnqueueNDRangeKernel \
    clEnqueueTask clEnqueueNativeKernel clEnqueueAcquireD3D10ObjectsKHR \
    clEnqueueReleaseD3D10ObjectsKHR clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects \
    clEnqueueMarker clEnqueueWaitForEvents clEnqueueBarrier clCreateFromGLBuffer \
    clCreateFromGLTexture2D clCreateFromGLTexture3D clCreateFromGLRenderbuffer clGetGLObjectInfo \
    clGetGLTextureInfo clCreateEventFromGLsyncKHR clGetGLContextInfoKHR clCreateSubDevicesEXT \
    clRetainDeviceEXT clReleaseDeviceEXT clGetDeviceIDsFromD3D10KHR clCreateFromD3D10BufferKHR \
    clCreateFromD3D10Texture2DKHR clCreateFromD3D10Texture3DKHR clSetCommandQueueProperty \
    clCreateSubDevices clRetainDevice clReleaseDevice clCreateImage \
    clCreateProgramWithBuiltInKernels clCompileProgram clLinkProgram clUnloadPlatformCompiler \
    clGetKernelArgInfo clEnqueueFillBuffer clEnqueueFillImage clEnqueueMigrateMemObjects \
    clEnqueueMarkerWithWaitList clEnqueueBarrierWithWaitList \
    clGetExtensionFunctionAddressForPlatform clCreateFromGLTexture clGetExtensionFunctionAddress \
    clCreateCommandQueueWithProperties clCreatePipe clGetPipeInfo clSVMAlloc clSVMFree \
    clEnqueueSVMFree clEnqueueSVMMemcpy clEnqueueSVMMemFill clEnqueueSVMMap clEnqueueSVMUnmap \
    clCreateSamplerWithProperties clSetKernelArgSVMPointer clSetKernelExecInfo clSVMAllocAMD \
    clSVMFreeAMD clEnqueueSVMFreeAMD clEnqueueSVMMemcpyAMD clEnqueueSVMMemFillAMD \
    clEnqueueSVMMapAMD clEnqueueSVMUnmapAMD clSetKernelArgSVMPointerAMD clSetKernelExecInfoAMD \
    clCreateSsgFileObjectAMD clGetSsgFileObjectInfoAMD clRetainSsgFileObjectAMD \
    clReleaseSsgFileObjectAMD clEnqueueReadSsgFileAMD clEnqueueWriteSsgFileAMD clCloneKernel \
    clCreateProgramWithIL clEnqueueSVMMigrateMem clGetDeviceAndHostTimer clGetHostTimer \
    clGetKernelSubGroupInfo clSetDefaultDeviceCommandQueue clSetProgramReleaseCallback \
    clSetProgramSpecializationConstant";

pub fn function_id(name: &str) -> usize {
    FUNCTIONS.split(' ').take_while(|listed| *listed != name).count()
}

/// What a command's line ends with.
#[derive(Clone, Copy)]
pub enum Tail {
    Kernel,
    Function,
    Bytes,
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Command {
    /// Its `cl_command_type`.
    pub number: u32,
    /// After `CL_COMMAND_`.
    pub name: &'static str,
    pub tail: Tail,
}

/// The command that a function enqueues, if the format knows it.
pub fn command_of(function: &str) -> Option<Command> {
    let (number, name, tail) = match function.strip_prefix("clEnqueue")? {
        "NDRangeKernel" => (0x11f0, "NDRANGE_KERNEL", Tail::Kernel),
        "Task" => (0x11f1, "TASK", Tail::Kernel),
        "NativeKernel" => (0x11f2, "NATIVE_KERNEL", Tail::Function),
        "ReadBuffer" => (0x11f3, "READ_BUFFER", Tail::Bytes),
        "WriteBuffer" => (0x11f4, "WRITE_BUFFER", Tail::Bytes),
        "CopyBuffer" => (0x11f5, "COPY_BUFFER", Tail::Bytes),
        "ReadImage" => (0x11f6, "READ_IMAGE", Tail::Bytes),
        "WriteImage" => (0x11f7, "WRITE_IMAGE", Tail::Bytes),
        "CopyImage" => (0x11f8, "COPY_IMAGE", Tail::Bytes),
        "CopyImageToBuffer" => (0x11f9, "COPY_IMAGE_TO_BUFFER", Tail::Bytes),
        "CopyBufferToImage" => (0x11fa, "COPY_BUFFER_TO_IMAGE", Tail::Bytes),
        "MapBuffer" => (0x11fb, "MAP_BUFFER", Tail::Bytes),
        "MapImage" => (0x11fc, "MAP_IMAGE", Tail::Bytes),
        "UnmapMemObject" => (0x11fd, "UNMAP_MEM_OBJECT", Tail::Nothing),
        "Marker" => (0x11fe, "MARKER", Tail::Nothing),
        "MarkerWithWaitList" => (0x11fe, "MARKER", Tail::Nothing),
        "AcquireGLObjects" => (0x11ff, "ACQUIRE_GL_OBJECTS", Tail::Nothing),
        "ReleaseGLObjects" => (0x1200, "RELEASE_GL_OBJECTS", Tail::Nothing),
        "ReadBufferRect" => (0x1201, "READ_BUFFER_RECT", Tail::Bytes),
        "WriteBufferRect" => (0x1202, "WRITE_BUFFER_RECT", Tail::Bytes),
        "CopyBufferRect" => (0x1203, "COPY_BUFFER_RECT", Tail::Bytes),
        "BarrierWithWaitList" => (0x1205, "BARRIER", Tail::Nothing),
        "MigrateMemObjects" => (0x1206, "MIGRATE_MEM_OBJECTS", Tail::Nothing),
        "FillBuffer" => (0x1207, "FILL_BUFFER", Tail::Bytes),
        "FillImage" => (0x1208, "FILL_IMAGE", Tail::Bytes),
        "SVMFree" => (0x1209, "SVM_FREE", Tail::Nothing),
        "SVMMemcpy" => (0x120a, "SVM_MEMCPY", Tail::Bytes),
        "SVMMemFill" => (0x120b, "SVM_MEMFILL", Tail::Nothing),
        "SVMMap" => (0x120c, "SVM_MAP", Tail::Bytes),
        "SVMUnmap" => (0x120d, "SVM_UNMAP", Tail::Nothing),
        "SVMMigrateMem" => (0x120e, "SVM_MIGRATE_MEM", Tail::Nothing),
        _ => return None,
    };
    Some(Command { number, name, tail })
}
