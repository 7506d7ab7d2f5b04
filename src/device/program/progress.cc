#include "device/program/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>

#include "device/diagnostics/counters.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr Clock::duration kPatience = 2s;

thread_local bool is_unseen = false;
std::atomic<bool> is_painting;

// Waits that follow each other closely. Only the thread that paints uses it.
struct BusyPeriod {
  Clock::duration waited{};
  Clock::time_point ended;
  int64_t builds_before = 0;
} period;

bool is_watched() { return isatty(STDERR_FILENO) != 0 && setting("TERM").value_or("") != "dumb"; }

// After the cursor, which stays where it is, so that a line that the program has begun is kept.
void show(std::string_view text) {
  std::fputs(fmt::format("\0337\033[?7l{}\033[K\033[?7h\0338", text).c_str(), stderr);
}

void paint(const std::stop_token& stop) {
  const Clock::time_point began = Clock::now();
  if (began - period.ended > kPatience) period = {.builds_before = counters().program_builds};
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  bool shown = false;
  while (!stop.stop_requested()) {
    if (const auto waited = period.waited + (Clock::now() - began); waited >= kPatience) {
      show(fmt::format("paddle-opencl: compiling kernels for their first run: {} done in {} s",
                       counters().program_builds - period.builds_before, waited / 1s));
      shown = true;
    }
    never.wait_for(lock, stop, 200ms, [] { return false; });
  }
  if (shown) show("");
  period.ended = Clock::now();
  period.waited += period.ended - began;
}

}  // namespace

CompilerWait::Unseen::Unseen() { is_unseen = true; }

CompilerWait::CompilerWait() {
  if (!is_unseen && is_watched() && !is_painting.exchange(true)) painter_ = std::jthread(paint);
}

CompilerWait::~CompilerWait() {
  if (!painter_.joinable()) return;
  painter_ = {};
  is_painting = false;
}

}  // namespace paddle_opencl
