// Passes $SOURCE_SECRET through program source and $BUFFER_SECRET through buffers, by every route
// on which a tracer might pick them up.
#include "common.h"

int main(void) {
    struct setup s = set_up();
    char source[512], echo[512];
    snprintf(source, sizeof source, "// %s\n%s", getenv("SOURCE_SECRET"), SOURCE);
    cl_program program = program_from(s.context, source);
    MUST(clBuildProgram, program, 0, NULL, NULL, NULL, NULL);
    MUST(clGetProgramInfo, program, CL_PROGRAM_SOURCE, sizeof echo, echo, NULL);

    size_t size = QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    const unsigned char *binary = malloc(size);
    MUST(clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    MAKE(clCreateProgramWithBinary, s.context, 1, &s.device, &size, &binary, NULL);
    FILE *copy = fopen("binary", "w");
    fwrite(binary, 1, size, copy);
    fclose(copy);

    char contents[64] = {0};
    snprintf(contents, sizeof contents, "%s", getenv("BUFFER_SECRET"));
    cl_mem buffer = MAKE(clCreateBuffer, s.context, CL_MEM_COPY_HOST_PTR, 64, contents);
    for (size_t bytes = 8; bytes <= 64; bytes *= 8) {
        MUST(clEnqueueWriteBuffer, s.queue, buffer, CL_TRUE, 0, bytes, contents, 0, NULL, NULL);
        MUST(clEnqueueReadBuffer, s.queue, buffer, CL_TRUE, 0, bytes, echo, 0, NULL, NULL);
    }
    MAKE(clEnqueueMapBuffer, s.queue, buffer, CL_TRUE, CL_MAP_READ, 0, 64, 0, NULL, NULL);
}
