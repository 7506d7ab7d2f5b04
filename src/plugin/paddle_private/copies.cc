#include "plugin/paddle_private/copies.h"

#include "paddle/phi/backends/callback_manager.h"
#include "paddle/phi/backends/device_manager.h"
#include "paddle/phi/backends/stream.h"
#include "paddle/phi/core/memory/memcpy.h"
#include "plugin/core/registry.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/runtime/current.h"

namespace phi {
// CallbackManager's constructor, as the function that it is.
void construct_callback_manager(void* memory, stream::Stream*) asm("_ZN3phi15CallbackManagerC1EPNS_6stream6StreamE")
    __attribute__((weak));
// Device::MemoryCopyD2H, which Tensor.numpy() calls.
void read_from_device(Device*, void*, const void*, size_t,
                      const stream::Stream*) asm("_ZN3phi6Device13MemoryCopyD2HEPvPKvmPKNS_6stream6StreamE")
    __attribute__((weak));
}  // namespace phi

// Something in the library of Paddle's Python bindings.
[[gnu::weak]] extern const char kInBindings asm("PyInit_libpaddle");

namespace paddle_opencl::plugin {
namespace {

// The members of CallbackManager, which are private.
struct CallbackManager {
  phi::stream::Stream* stream;
  std::shared_ptr<void> thread;
  std::mutex mutex{};
  std::future<void> latest{};
};
static_assert(sizeof(CallbackManager) == sizeof(phi::CallbackManager));

void construct_callback_manager(void* memory, phi::stream::Stream* stream) {
  if (!is_ours(stream->GetPlace())) return phi::construct_callback_manager(memory, stream);
  static const auto* first = reinterpret_cast<CallbackManager*>(new phi::CallbackManager(nullptr));
  new (memory) CallbackManager{.stream = stream, .thread = first->thread};
}

using Download = void(phi::CPUPlace, void*, phi::CustomPlace, const void*, size_t, void*);
constexpr Download* kDownload = paddle::memory::Copy<phi::CPUPlace, phi::CustomPlace>;

void download(phi::CPUPlace host, void* to, phi::CustomPlace place, const void* from, size_t bytes, void* stream) {
  kDownload(host, to, place, from, bytes, stream == nullptr && is_ours(place) ? stream_after_ops(place) : stream);
}

void read_from_device(phi::Device* device, void* to, const void* from, size_t bytes,
                      const phi::stream::Stream* stream) {
  if (stream != nullptr || bytes == 0 || device->Type() != kDeviceType)
    return phi::read_from_device(device, to, from, bytes, stream);
  const phi::Place place = place_of(from);
  const phi::stream::Stream current(place, stream_after_ops(place));
  phi::read_from_device(device, to, from, bytes, &current);
}

}  // namespace

void share_callback_thread() {
  patch("one thread for callbacks", {redirect(phi::construct_callback_manager, construct_callback_manager)});
}

void read_back_in_one_wait() {
  patch("one wait for a read-back",
        {redirect(kDownload, download), redirect(phi::read_from_device, read_from_device, &kInBindings)});
}

}  // namespace paddle_opencl::plugin
