#include "device/program/compiler_process.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <list>
#include <thread>
#include <utility>

#include "device/settings.h"

// The two sides send each other strings, each after its length, over the process's standard input. A request is
// answered twice: when its device is open, so that what fails after that is the compiler, and with the binary.

namespace paddle_opencl {
namespace {

// A process takes a while to start, and much memory to keep.
constexpr std::chrono::seconds kCompilerIdleLife{12};

bool transfer(auto* bytes, size_t count, auto call) {
  while (count > 0) {
    const ssize_t done = call(bytes, count);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    bytes += done;
    count -= done;
  }
  return true;
}

bool put(int socket, const std::string& text) {
  const auto some = [&](const char* bytes, size_t count) { return send(socket, bytes, count, MSG_NOSIGNAL); };
  const size_t size = text.size();
  return transfer(reinterpret_cast<const char*>(&size), sizeof(size), some) && transfer(text.data(), size, some);
}

bool get(int socket, std::string& text) {
  const auto some = [&](char* bytes, size_t count) { return read(socket, bytes, count); };
  size_t size = 0;
  if (!transfer(reinterpret_cast<char*>(&size), sizeof(size), some)) return false;
  text.resize(size);
  return transfer(text.data(), size, some);
}

bool each_field(auto move, int socket, auto& request) {
  return move(socket, request.platform) && move(socket, request.device) && move(socket, request.options) &&
         move(socket, request.kernel) && move(socket, request.source);
}

std::string program_path() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&program_path), &self);
  return std::filesystem::path(self.dli_fname).replace_filename("paddle_opencl_compiler");
}

class CompilerProcess {
 public:
  CompilerProcess() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    for (const int output : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&files, log_, output);
    std::string path = program_path();
    const std::array<char*, 2> arguments{path.data(), nullptr};
    if (posix_spawn(&process_, path.c_str(), &files, nullptr, arguments.data(), environ) != 0) process_ = 0;
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    socket_ = ends[0];
  }
  CompilerProcess(const CompilerProcess&) = delete;
  CompilerProcess& operator=(const CompilerProcess&) = delete;
  ~CompilerProcess() {
    end();
    close(socket_);
    close(log_);
  }

  bool is_running() const { return process_ != 0; }

  // Of a crash it gives only the cause.
  Compiled compile(const CompileRequest& request) {
    Compiled compiled;
    const bool is_open = each_field(put, socket_, request) && get(socket_, compiled.binary);
    if (is_open && get(socket_, compiled.binary)) return compiled;
    const int status = end();
    return {.crash = is_open && !was_stopped(status) ? cause(status) : ""};
  }

 private:
  // By the user or for want of memory, as opposed to a fault of its own.
  static bool was_stopped(int status) {
    constexpr std::array kSignals{SIGHUP, SIGINT, SIGKILL, SIGTERM};
    return WIFSIGNALED(status) && std::ranges::count(kSignals, WTERMSIG(status)) > 0;
  }

  std::string cause(int status) const {
    std::string words(std::clamp<off_t>(lseek(log_, 0, SEEK_CUR), 0, 600), '\0');
    words.resize(std::max<ssize_t>(pread(log_, words.data(), words.size(), 0), 0));
    return fmt::format("{}\n{}", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "Exited", words);
  }

  int end() {
    int status = 0;
    shutdown(socket_, SHUT_RDWR);  // a forked child may hold it too
    if (is_running()) waitpid(std::exchange(process_, 0), &status, 0);
    return status;
  }

  int log_ = memfd_create("compiler", MFD_CLOEXEC);  // what it prints
  int socket_ = -1;
  pid_t process_ = 0;
};

class IdleProcesses {
 public:
  static IdleProcesses& all() {
    static auto* idle = new IdleProcesses;
    return *idle;
  }

  std::unique_ptr<CompilerProcess> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<CompilerProcess>();
    auto process = std::move(idle_.back().process);
    idle_.pop_back();
    return process;
  }

  void keep(std::unique_ptr<CompilerProcess> process) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back({.process = std::move(process), .until = std::chrono::steady_clock::now() + kCompilerIdleLife});
    if (!std::exchange(is_watched_, true)) std::thread(&IdleProcesses::end_in_turn, this).detach();
  }

 private:
  struct Idle {
    std::unique_ptr<CompilerProcess> process;
    std::chrono::steady_clock::time_point until;
  };

  void end_in_turn() {
    std::unique_lock lock(mutex_);
    while (!idle_.empty()) {
      const auto until = idle_.front().until;
      lock.unlock();
      std::this_thread::sleep_until(until);
      lock.lock();
      idle_.remove_if([&](const Idle& each) { return each.until <= until; });
    }
    is_watched_ = false;
  }

  std::mutex mutex_;
  std::list<Idle> idle_;
  bool is_watched_ = false;
};

}  // namespace

Compiled compile_apart(const DeviceInfo& device, const Source& source, const std::string& options) {
  auto process = IdleProcesses::all().take();
  Compiled compiled = process->compile({.platform = device.platform,
                                        .device = device.name,
                                        .options = options,
                                        .kernel = source.kernel_name,
                                        .source = source.text});
  if (process->is_running()) IdleProcesses::all().keep(std::move(process));
  if (compiled.crash.empty()) return compiled;
  return {.crash = fmt::format("the compiler of {} ({}) crashed on the program '{}' for {}: {}", device.platform,
                               device.version, source.kernel_name, device.name, trimmed(compiled.crash))};
}

void serve_compiles(const std::function<bool(const CompileRequest&)>& open,
                    const std::function<std::string(const CompileRequest&)>& compile) {
  for (CompileRequest request; each_field(get, STDIN_FILENO, request);) {
    if (!open(request)) return;
    lseek(STDERR_FILENO, 0, SEEK_SET);  // so that the log has only this build's words
    if (!put(STDIN_FILENO, "") || !put(STDIN_FILENO, compile(request))) return;
  }
}

}  // namespace paddle_opencl
