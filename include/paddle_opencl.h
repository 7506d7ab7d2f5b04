/* OpenCL's own handles behind Paddle's tensors and streams, for custom operators. Link the library that Python's
 * paddle_opencl.library_path() names, and OpenCL. Handles are lent: do not release them. */

#ifndef PADDLE_OPENCL_H
#define PADDLE_OPENCL_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each function returns NULL, or else a message that lasts until this thread's next call. */

/* The context, device and in-order queue of the current stream of opencl:`index`. Work in that queue runs in order with
 * Paddle's. Results that are not wanted may be NULL. */
const char* paddle_opencl_stream(int index, cl_context* context, cl_device_id* device, cl_command_queue* queue);

/* The buffer and byte offset of a tensor's data(). Tensors share buffers. NULL data, as of an empty tensor, gives NULL
 * and 0. */
const char* paddle_opencl_memory(const void* data, cl_mem* buffer, size_t* offset);

#ifdef __cplusplus
}
#endif

#endif
