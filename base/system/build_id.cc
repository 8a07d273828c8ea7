#include "base/system/build_id.h"

#include <link.h>

#include <span>

#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "absl/strings/escaping.h"

namespace tenon {
namespace {

size_t Padded(size_t size) { return (size + 3) / 4 * 4; }

// The program itself is the first object listed, so this always stops the iteration.
int ReadBuildIdNote(dl_phdr_info* program, size_t /*size*/, void* result) {
  for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const char* next = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
    for (const char* end = next + segment.p_memsz; next < end;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(next);
      const char* content = next + sizeof(*note) + Padded(note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID) {
        *static_cast<std::string*>(result) = absl::BytesToHexString({content, note->n_descsz});
      }
      next = content + Padded(note->n_descsz);
    }
  }
  return 1;
}

}  // namespace

const std::string& BuildId() {
  static const absl::NoDestructor<std::string> kId([] {
    std::string id;
    dl_iterate_phdr(ReadBuildIdNote, &id);
    CHECK(!id.empty()) << "the program was linked without --build-id";
    return id;
  }());
  return *kId;
}

}  // namespace tenon
