#include "device/program/builders.h"

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <set>
#include <thread>

#include "device/device.h"
#include "device/error.h"
#include "device/program/progress.h"

namespace paddle_opencl {
namespace {

constexpr std::chrono::seconds kIdleLife{5};

int64_t allowed_processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

class Builders {
 public:
  static Builders& all() {
    static auto* builders = new Builders;
    return *builders;
  }

  void start(Kernel& kernel) {
    const std::scoped_lock lock(mutex_);
    if (!unfinished_.insert(&kernel).second) return;
    waiting_.push_back(&kernel);
    // One processor, and one program, are left to the thread that will wait.
    const int64_t useful =
        std::min({allowed_processors(), kernel.device().capabilities().builders, int64_t{std::ssize(unfinished_)}}) - 1;
    for (; threads_ < useful; ++threads_) std::thread(&Builders::serve, this).detach();
    changed_.notify_all();
  }

  void finish() {
    const CompilerWait wait;
    std::unique_lock lock(mutex_);
    while (!unfinished_.empty()) {
      waiting_.empty() ? changed_.wait(lock) : take(lock, [](Kernel& kernel) { kernel.build(); });
    }
  }

 private:
  void serve() {
    const CompilerWait::Unseen unseen;
    std::unique_lock lock(mutex_);
    while (changed_.wait_for(lock, kIdleLife, [&] { return !waiting_.empty(); })) {
      take(lock, [](Kernel& kernel) {
        if (kernel.device().info().quirks.compiles_one_at_a_time) {
          kernel.compile_ahead();
        } else {
          kernel.build();
        }
      });
    }
    --threads_;
  }

  void take(std::unique_lock<std::mutex>& lock, const std::function<void(Kernel&)>& build) {
    Kernel* kernel = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    try {
      build(*kernel);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the launch meets it again
    }
    lock.lock();
    unfinished_.erase(kernel);
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Kernel*> waiting_;
  std::set<Kernel*> unfinished_;
  int64_t threads_ = 0;
};

}  // namespace

void start_building(Kernel& kernel) { Builders::all().start(kernel); }

void finish_building() { Builders::all().finish(); }

}  // namespace paddle_opencl
