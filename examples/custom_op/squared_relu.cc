// An operator outside the plugin, which launches its own OpenCL kernel in Paddle's stream.

#include <paddle/extension.h>
#include <paddle_opencl.h>

#include <map>
#include <mutex>

namespace {

// Tensors share buffers, so each pointer comes with an offset in bytes.
constexpr const char* kSource = R"(
kernel void squared_relu(global const char* x, ulong x_offset, global char* y, ulong y_offset) {
  const float value = fmax(((global const float*)(x + x_offset))[get_global_id(0)], 0.0f);
  ((global float*)(y + y_offset))[get_global_id(0)] = value * value;
})";

void check(const char* message) { PD_CHECK(message == nullptr, message); }
void check(cl_int status) { PD_CHECK(status == CL_SUCCESS, "OpenCL returned ", status); }

cl_kernel build(cl_context context, cl_device_id device) {
  const char* source = kSource;
  cl_int status = CL_SUCCESS;
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
  check(status);
  check(clBuildProgram(program, 1, &device, "-cl-std=CL1.2", nullptr, nullptr));
  cl_kernel kernel = clCreateKernel(program, "squared_relu", &status);
  clReleaseProgram(program);
  check(status);
  return kernel;
}

void set_tensor(cl_kernel kernel, cl_uint position, const paddle::Tensor& tensor) {
  cl_mem buffer = nullptr;
  size_t offset = 0;
  check(paddle_opencl_memory(tensor.data(), &buffer, &offset));
  const cl_ulong bytes = offset;
  check(clSetKernelArg(kernel, position, sizeof(cl_mem), static_cast<const void*>(&buffer)));
  check(clSetKernelArg(kernel, position + 1, sizeof(bytes), &bytes));
}

std::vector<paddle::Tensor> squared_relu(const paddle::Tensor& x) {
  PD_CHECK(x.is_custom_device() && x.dtype() == paddle::DataType::FLOAT32, "x must be float32, on the device");
  const paddle::Tensor y = paddle::empty(x.shape(), x.dtype(), x.place());
  const size_t items = x.numel();
  if (items == 0) return {y};
  cl_context context = nullptr;
  cl_device_id device = nullptr;
  cl_command_queue queue = nullptr;
  check(paddle_opencl_stream(x.place().GetDeviceId(), &context, &device, &queue));

  static std::mutex mutex;  // one thread at a time may set a kernel's arguments
  static std::map<cl_context, cl_kernel> kernels;
  const std::scoped_lock lock(mutex);
  cl_kernel& kernel = kernels[context];
  if (kernel == nullptr) kernel = build(context, device);
  set_tensor(kernel, 0, x);
  set_tensor(kernel, 2, y);
  check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, 0, nullptr, nullptr));
  return {y};
}

}  // namespace

PD_BUILD_OP(squared_relu).Inputs({"X"}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(squared_relu));  // NOLINT
