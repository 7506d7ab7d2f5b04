// What the sanitizers leave alone: drivers and their compilers keep memory until exit, and have locks of their own.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) const char* __lsan_default_suppressions() {
  return "leak:libpocl\nleak:libLLVM\nleak:libclang\n";
}

extern "C" __attribute__((visibility("default"))) const char* __tsan_default_suppressions() {
  return "called_from_lib:libpocl.so\n";
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
