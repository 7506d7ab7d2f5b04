// The library that `import paddle` opens. If opening a plugin fails, so does that import; so this one needs nothing
// but the C and C++ runtimes, and opens the real plugin only when that can work.

#include <dlfcn.h>

#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>

namespace {

// The first line of Paddle's own report is "version: 3.3.1". Its plugin interface changes between releases without
// saying so.
std::string paddle_version() {
  void* paddle = dlopen("libpaddle.so", RTLD_LAZY | RTLD_NOLOAD);
  auto* report = reinterpret_cast<std::string (*)()>(dlsym(paddle, "_ZN6paddle11get_versionB5cxx11Ev"));
  if (report == nullptr) return "another version";
  const std::string text = report();
  const size_t begin = text.find(' ') + 1;
  return text.substr(begin, text.find('\n') - begin);
}

std::filesystem::path plugin_path() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&plugin_path), &self);
  return std::filesystem::path(self.dli_fname).parent_path() / PADDLE_OPENCL_PLUGIN;
}

std::string enable_setting() {
  const char* value = std::getenv("PADDLE_OPENCL_ENABLE");
  std::string text = value != nullptr ? value : "";
  text = text.substr(0, text.find('#'));
  for (char& each : text) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  std::erase_if(text, [](char each) { return std::string_view(" \t\r\n\"'").find(each) != std::string_view::npos; });
  return text;
}

// Returns why it could not, or nothing.
std::string start(void* parameters) {
  const std::string enable = enable_setting();
  using Words = std::set<std::string>;
  if (Words{"0", "false", "no", "off"}.contains(enable)) return "";
  if (!Words{"", "1", "true", "yes", "on"}.contains(enable))
    return "PADDLE_OPENCL_ENABLE has '" + enable + "', but takes 0 or 1";
  if (const std::string version = paddle_version(); version != PADDLE_OPENCL_PADDLE_VERSION) {
    return "it was built for paddlepaddle " PADDLE_OPENCL_PADDLE_VERSION ", but found " + version;
  }
  void* plugin = dlopen(plugin_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  auto* entry = plugin != nullptr ? dlsym(plugin, "paddle_opencl_internal_start") : nullptr;
  if (entry == nullptr) return dlerror();
  const char* error = reinterpret_cast<const char* (*)(void*)>(entry)(parameters);
  return error != nullptr ? error : "";
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void InitPlugin(void* parameters) {
  if (const std::string reason = start(parameters); !reason.empty()) {
    std::fprintf(stderr, "paddle-opencl is off: %s. Run `python -m paddle_opencl` for help.\n", reason.c_str());
  }
}
