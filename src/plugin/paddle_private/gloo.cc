#include "plugin/paddle_private/gloo.h"

#include <thread>

#include "device/error.h"
#include "device/settings.h"
#include "paddle/phi/core/distributed/comm_context.h"
#define PADDLE_WITH_GLOO              // for CreateGlooCommContext
#pragma GCC visibility push(default)  // or its inline singleton would be a copy of our own
#include "paddle/phi/core/distributed/comm_context_manager.h"
#pragma GCC visibility pop
#include "paddle/phi/core/distributed/store/store.h"
#include "paddle/phi/core/distributed/store/store_utils.h"
#include "plugin/paddle_private/redirect.h"

// Paddle exports Gloo but ships none of its headers. These are the few members that are used, as they are exported.
// NOLINTBEGIN(readability-identifier-naming)
namespace gloo {
namespace transport {
class UnboundBuffer {
 public:
  virtual ~UnboundBuffer() = 0;
};
namespace tcp {
class UnboundBuffer {
 public:
  [[gnu::weak]] void send(int peer, uint64_t slot, size_t offset, size_t bytes);
  [[gnu::weak]] void recv(int peer, uint64_t slot, size_t offset, size_t bytes);
  [[gnu::weak]] bool waitSend(int* peer, std::chrono::milliseconds limit);
  [[gnu::weak]] bool waitRecv(int* peer, std::chrono::milliseconds limit);
};
}  // namespace tcp
}  // namespace transport
class Context {
 public:
  [[gnu::weak]] std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* address, size_t bytes);
};
}  // namespace gloo

namespace phi::distributed {
class GlooCommContext : public CommContext {
 public:
  std::shared_ptr<gloo::Context> context;
};
}  // namespace phi::distributed
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kLeaving = 0;  // the tag

std::chrono::seconds waiting_limit() {
  const std::string_view text = setting(kTimeoutVariable).value_or("");
  const int64_t seconds = text.empty() ? 1800 : to_integer(normalized(text)).value_or(0);
  require(seconds > 0 && seconds < (1 << 30), "{} has '{}', but takes a whole number of seconds", kTimeoutVariable,
          text);
  return std::chrono::seconds(seconds);
}

}  // namespace

Network::Network(const std::string& name, int rank, int size) : rank_(rank), size_(size), limit_(waiting_limit()) {
  // Gloo itself would give a late rank 30 seconds.
  using Buffer = gloo::transport::tcp::UnboundBuffer;
  if (!exist(&Buffer::send, &Buffer::recv, &Buffer::waitSend, &Buffer::waitRecv, &gloo::Context::createUnboundBuffer))
    fail(ErrorKind::kUnsupported, "collectives are off, as this Paddle lacks a function of Gloo's that they need");
  const auto store = phi::distributed::CreateOrGetGlobalTCPStore();
  const auto deadline = std::chrono::steady_clock::now() + limit_;
  for (int64_t here = store->add(name, 1); here < size; here = store->add(name, 0)) {
    if (std::chrono::steady_clock::now() > deadline) {
      fail(ErrorKind::kUnavailable, "only {} of {} ranks came within {} s; {} sets that limit", here, size,
           limit_.count(), kTimeoutVariable);
    }
    std::this_thread::sleep_for(5ms);
  }
  phi::distributed::CommContextManager::CreateGlooCommContext(store, name, rank, size);
  context_ =
      static_cast<phi::distributed::GlooCommContext*>(phi::distributed::CommContextManager::GetInstance().Get(name))
          ->context;
}

void Network::exchange(uint64_t tag, const std::vector<Message>& sent, const std::vector<Message>& received) {
  try {
    move(tag + 1, sent, received, limit_);
  } catch (const std::exception& error) {
    fail(ErrorKind::kUnavailable,
         "rank {} of {} lost its group, as another rank has ended or was over {} s late ({} sets that limit): {}",
         rank_, size_, limit_.count(), kTimeoutVariable, error.what());
  }
}

void Network::move(uint64_t tag, const std::vector<Message>& sent, const std::vector<Message>& received,
                   std::chrono::milliseconds limit) {
  std::vector<std::pair<std::unique_ptr<gloo::transport::UnboundBuffer>, bool>> moving;
  const auto tcp = [](const auto& buffer) {
    return reinterpret_cast<gloo::transport::tcp::UnboundBuffer*>(buffer.get());
  };
  for (const bool sends : {false, true}) {
    for (const auto& [peer, bytes] : sends ? sent : received) {
      if (bytes.empty()) continue;
      auto* buffer = tcp(moving.emplace_back(context_->createUnboundBuffer(bytes.data(), bytes.size()), sends).first);
      if (sends) {
        buffer->send(peer, tag, 0, bytes.size());
      } else {
        buffer->recv(peer, tag, 0, bytes.size());
      }
    }
  }
  for (const auto& [buffer, sends] : moving)
    sends ? tcp(buffer)->waitSend(nullptr, limit) : tcp(buffer)->waitRecv(nullptr, limit);
}

void Network::leave() try {
  std::vector<std::byte> bytes(size_);
  std::vector<Message> sent;
  std::vector<Message> received;
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    sent.push_back({peer, std::span(bytes).subspan(rank_, 1)});
    received.push_back({peer, std::span(bytes).subspan(peer, 1)});
  }
  move(kLeaving, sent, received, 1s);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others may well have gone, or still be working
}

}  // namespace paddle_opencl::plugin
