#include "plugin/paddle_private/redirect.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>
#include <vector>

namespace paddle_opencl::plugin {
namespace {

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers

struct Library {
  ElfW(Addr) base = 0;
  std::map<int64_t, ElfW(Addr)> dynamic;
};

// dladdr would also search its symbols, of which Paddle has hundreds of thousands.
Library library_at(const void* address) {
  std::pair<ElfW(Addr), Library> search{reinterpret_cast<ElfW(Addr)>(address), {}};
  const auto visit = [](dl_phdr_info* loaded, size_t /*size*/, void* state) {
    auto& [sought, found] = *static_cast<decltype(search)*>(state);
    const std::span segments(loaded->dlpi_phdr, loaded->dlpi_phnum);
    const ElfW(Addr) offset = sought - loaded->dlpi_addr;
    const auto holds = [&](const ElfW(Phdr) & each) {
      return each.p_type == PT_LOAD && offset - each.p_vaddr < each.p_memsz;
    };
    if (std::ranges::none_of(segments, holds)) return 0;
    found.base = loaded->dlpi_addr;
    const ElfW(Addr) table = found.base + std::ranges::find(segments, PT_DYNAMIC, &ElfW(Phdr)::p_type)->p_vaddr;
    for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(table); entry->d_tag != DT_NULL; ++entry)
      found.dynamic[entry->d_tag] = entry->d_un.d_ptr;
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.second;
}

// A library calls exported functions, even its own, through its table of jump slots.
void** jump_slot(const Redirect& wanted) {
  Library library = library_at(wanted.caller != nullptr ? wanted.caller : wanted.original);
  Dl_info foreign{};
  if (wanted.caller != nullptr && dladdr(wanted.original, &foreign) == 0) return nullptr;
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(library.dynamic[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(library.dynamic[DT_STRTAB]);
  for (const ElfW(Rela) & slot : std::span(reinterpret_cast<const ElfW(Rela)*>(library.dynamic[DT_JMPREL]),
                                           library.dynamic[DT_PLTRELSZ] / sizeof(ElfW(Rela)))) {
    const ElfW(Sym) & symbol = symbols[ELF64_R_SYM(slot.r_info)];
    const bool matches = foreign.dli_sname != nullptr
                             ? std::strcmp(names + symbol.st_name, foreign.dli_sname) == 0
                             : reinterpret_cast<void*>(library.base + symbol.st_value) == wanted.original;
    if (matches) return reinterpret_cast<void**>(library.base + slot.r_offset);
  }
  return nullptr;
}

// NOLINTEND(performance-no-int-to-ptr)

void** virtual_slot(const Redirect& wanted) {
  Dl_info unused{};
  ElfW(Sym)* symbol = nullptr;
  dladdr1(static_cast<void*>(wanted.virtual_table), &unused, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT);
  const std::span slots(wanted.virtual_table, symbol->st_size / sizeof(void*));
  const auto found = std::ranges::find(slots, wanted.original);
  return found != slots.end() ? &*found : nullptr;
}

// Null if there is none, or if it cannot be written.
void** writable_slot(const Redirect& wanted) {
  if (wanted.original == nullptr) return nullptr;
  void** slot = wanted.virtual_table != nullptr ? virtual_slot(wanted) : jump_slot(wanted);
  const size_t page = getpagesize();
  char* const start = reinterpret_cast<char*>(slot) - reinterpret_cast<uintptr_t>(slot) % page;
  return slot != nullptr && mprotect(start, page, PROT_READ | PROT_WRITE) == 0 ? slot : nullptr;
}

std::string& patches() {
  static auto* table = new std::string;
  return *table;
}

}  // namespace

bool patch(std::string_view feature, std::initializer_list<Redirect> redirects, bool needs) {
  std::vector<void**> slots;
  if (needs) std::ranges::transform(redirects, std::back_inserter(slots), writable_slot);
  const bool holds = needs && std::ranges::count(slots, nullptr) == 0;
  patches() += fmt::format("{}\t{:d}\n", feature, holds);
  if (!holds) {
    fmt::print(stderr, "paddle-opencl: warning: {} is off, as this Paddle lacks a function that it needs.\n", feature);
    return false;
  }
  for (size_t i = 0; i < slots.size(); ++i) *slots[i] = redirects.begin()[i].replacement;
  return true;
}

const std::string& patch_table() { return patches(); }

}  // namespace paddle_opencl::plugin
