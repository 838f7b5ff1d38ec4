// Debian builds gcc's unwinder for glibc, where it finds a module's unwinding tables through
// `_dl_find_object`. This gives musl that one function.
#define _GNU_SOURCE
#include <link.h>
#include <stdint.h>

// The start of glibc's `struct dl_find_object` on x86-64.
struct object {
  uint64_t flags;
  void *start, *end, *link_map, *eh_frame;
};

struct search {
  uintptr_t address;
  struct object *result;
};

static int visit(struct dl_phdr_info *module, size_t size, void *data) {
  struct search *search = data;
  int contains = 0;
  search->result->eh_frame = 0;
  for (int at = 0; at < module->dlpi_phnum; at++) {
    const ElfW(Phdr) *segment = &module->dlpi_phdr[at];
    uintptr_t start = module->dlpi_addr + segment->p_vaddr;
    contains |= segment->p_type == PT_LOAD && search->address - start < segment->p_memsz;
    if (segment->p_type == PT_GNU_EH_FRAME) search->result->eh_frame = (void *)start;
  }
  return contains;
}

int _dl_find_object(void *address, struct object *result) {
  struct search search = {(uintptr_t)address, result};
  return dl_iterate_phdr(visit, &search) ? 0 : -1;
}
