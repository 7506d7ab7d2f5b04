#pragma once

#include <thread>

namespace paddle_opencl {

// Lives while a thread waits for the compiler. Once such waits add up to two seconds, a terminal shows what is going
// on, and is wiped again at the end of each.
class CompilerWait {
 public:
  // Marks a thread that nobody waits for.
  struct Unseen {
    Unseen();
  };

  CompilerWait();
  CompilerWait(const CompilerWait&) = delete;
  CompilerWait& operator=(const CompilerWait&) = delete;
  ~CompilerWait();

 private:
  std::jthread painter_;
};

}  // namespace paddle_opencl
