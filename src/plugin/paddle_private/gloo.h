#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace gloo {
class Context;
}

namespace paddle_opencl::plugin {

// Bytes on the host, on their way to or from a rank.
struct Message {
  int peer;
  std::span<std::byte> bytes;
};

// The connections of one group of ranks, on the Gloo that Paddle ships. Any thread may use it.
class Network {
 public:
  // Waits until all ranks have come with this name.
  Network(const std::string& name, int rank, int size);

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Moves all of them at once. Messages between two ranks with one tag arrive in order.
  void exchange(uint64_t tag, const std::vector<Message>& sent, const std::vector<Message>& received);
  // Closing a connection can discard what was last sent, so this gives the others a moment to read it.
  void leave();

 private:
  void move(uint64_t tag, const std::vector<Message>& sent, const std::vector<Message>& received,
            std::chrono::milliseconds limit);

  int rank_;
  int size_;
  std::chrono::seconds limit_;
  std::shared_ptr<gloo::Context> context_;
};

}  // namespace paddle_opencl::plugin
