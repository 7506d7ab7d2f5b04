#pragma once

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>

namespace paddle_opencl::plugin {

// Paddle's private functions are declared weak, and so are null in a release that has changed them.
bool can_have(std::string_view feature, auto... functions) {
  if ((... && (functions != nullptr))) return true;
  fmt::print(stderr, "paddle-opencl: warning: {} is off, as this Paddle lacks a function that it needs.\n", feature);
  return false;
}

// Makes Paddle call `replacement` in place of a function that it exports; our own calls still reach the original. It
// calls those through its table of jump slots, which it leaves writable. `caller` lies in the library whose calls are
// meant, if that is not the function's own.
template <class Function>
void redirect(Function* original, Function* replacement, const void* caller = nullptr) {
  Dl_info symbol{}, unused{};
  link_map* library = nullptr;
  dladdr1(reinterpret_cast<void*>(original), &symbol, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP);
  if (caller != nullptr) dladdr1(caller, &unused, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP);
  std::map<int64_t, ElfW(Addr)> dynamic;
  for (const ElfW(Dyn)* entry = library->l_ld; entry->d_tag != DT_NULL; ++entry)
    dynamic[entry->d_tag] = entry->d_un.d_ptr;
  // NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(dynamic.at(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(dynamic.at(DT_STRTAB));
  for (const ElfW(Rela) & slot : std::span(reinterpret_cast<const ElfW(Rela)*>(dynamic.at(DT_JMPREL)),
                                           dynamic.at(DT_PLTRELSZ) / sizeof(ElfW(Rela)))) {
    if (std::strcmp(names + symbols[ELF64_R_SYM(slot.r_info)].st_name, symbol.dli_sname) == 0)
      *reinterpret_cast<Function**>(library->l_addr + slot.r_offset) = replacement;
  }
  // NOLINTEND(performance-no-int-to-ptr)
}

// The same for a member in a class's virtual table, which is read-only. Returns the slot, or null if it cannot be had.
template <class Function>
void** redirect_virtual(void** table, Function* original, Function* replacement) {
  Dl_info unused{};
  ElfW(Sym)* symbol = nullptr;
  dladdr1(static_cast<void*>(table), &unused, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT);
  const size_t slots = symbol->st_size / sizeof(void*);
  void** const end = table + slots;
  void** const slot = std::find(table, end, reinterpret_cast<void*>(original));
  const size_t page = getpagesize();
  char* const start = reinterpret_cast<char*>(slot) - reinterpret_cast<uintptr_t>(slot) % page;
  if (slot == end || mprotect(start, page, PROT_READ | PROT_WRITE) != 0) return nullptr;
  *slot = reinterpret_cast<void*>(replacement);
  return slot;
}

}  // namespace paddle_opencl::plugin
