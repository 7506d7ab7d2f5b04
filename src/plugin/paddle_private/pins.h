#pragma once

namespace phi {
class Allocation;
}

namespace paddle_opencl::plugin {

// While it lives, the block that holds an address does not go back to Paddle's pool, even if its tensor is freed. It is
// for memory of which only the address is known.
class Pin {
 public:
  explicit Pin(const void* address);
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

 private:
  const char* address_;
};

// From now on Paddle's pool takes no block back that is pinned, or that another stream still uses.
void guard_freed_blocks();
bool can_pin();
bool is_pinned(const phi::Allocation& block);

}  // namespace paddle_opencl::plugin
