// Preloaded, this makes one queue lag behind the others, as a busy GPU's may. Which one, and by how much, is drawn from
// OPENCL_DELAYS_SEED. Work that only happened to run in the right order then gives wrong answers.

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>

#include "shim.h"

namespace {

using std::chrono::microseconds;
using Clock = std::chrono::steady_clock;

constexpr int kLongestDelay = 3000;  // microseconds
// Of this many commands on other queues, one makes its queue the one that lags.
constexpr int kCommandsPerChange = 8;

#define REAL(name) real<decltype(name)>(#name)

// What follows in the queue waits that long.
void hold_back(cl_command_queue queue, microseconds delay) {
  cl_context context = nullptr;
  REAL(clGetCommandQueueInfo)(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), static_cast<void*>(&context), nullptr);
  cl_event gate = REAL(clCreateUserEvent)(context, nullptr);
  REAL(clEnqueueBarrierWithWaitList)(queue, 1, &gate, nullptr);
  std::thread([=] {
    std::this_thread::sleep_for(delay);
    REAL(clSetUserEventStatus)(gate, CL_COMPLETE);
    REAL(clReleaseEvent)(gate);
  }).detach();
}

void before_command(cl_command_queue queue) {
  static std::mutex mutex;
  static const char* const kSeed = std::getenv("OPENCL_DELAYS_SEED");
  static std::mt19937 random(kSeed != nullptr ? std::strtoul(kSeed, nullptr, 10) : 0);
  static cl_command_queue lagging = queue;
  static Clock::time_point held_until;
  const std::scoped_lock lock(mutex);
  if (queue != lagging && random() % kCommandsPerChange == 0) {
    lagging = queue;
    held_until = {};
  }
  if (queue != lagging || Clock::now() < held_until) return;
  const microseconds delay(random() % kLongestDelay);
  held_until = Clock::now() + delay;
  hold_back(queue, delay);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define DELAYED(name, parameters, arguments) \
  EXPORT cl_int name parameters {            \
    static auto* const kReal = REAL(name);   \
    before_command(queue);                   \
    return kReal arguments;                  \
  }

DELAYED(clEnqueueNDRangeKernel,
        (cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset, const size_t* items,
         const size_t* group, EVENT_PARAMETERS),
        (queue, kernel, rank, offset, items, group, EVENTS))
FOR_EACH_TRANSFER(DELAYED)
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
