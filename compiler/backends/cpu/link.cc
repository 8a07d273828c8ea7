#include "compiler/backends/cpu/link.h"

#include <lld/Common/Driver.h>
#include <llvm/Support/FileSystem.h>

#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/system/file.h"

LLD_HAS_DRIVER(elf)

// LLD initialises every target that LLVM was built with, for link-time optimisation. Defining the
// entry points of those that Tenon has no use for keeps them out of the program.
#define TENON_OMIT_TARGET(name)                         \
  extern "C" void LLVMInitialize##name##TargetInfo() {} \
  extern "C" void LLVMInitialize##name##Target() {}     \
  extern "C" void LLVMInitialize##name##TargetMC() {}   \
  extern "C" void LLVMInitialize##name##AsmPrinter() {} \
  extern "C" void LLVMInitialize##name##AsmParser() {}

TENON_OMIT_TARGET(AMDGPU)
TENON_OMIT_TARGET(ARM)
TENON_OMIT_TARGET(AVR)
TENON_OMIT_TARGET(BPF)
TENON_OMIT_TARGET(Hexagon)
TENON_OMIT_TARGET(Lanai)
TENON_OMIT_TARGET(LoongArch)
TENON_OMIT_TARGET(Mips)
TENON_OMIT_TARGET(MSP430)
TENON_OMIT_TARGET(PowerPC)
TENON_OMIT_TARGET(RISCV)
TENON_OMIT_TARGET(Sparc)
TENON_OMIT_TARGET(SPIRV)
TENON_OMIT_TARGET(SystemZ)
TENON_OMIT_TARGET(VE)
TENON_OMIT_TARGET(WebAssembly)
TENON_OMIT_TARGET(XCore)

namespace tenon::backends {

absl::StatusOr<std::string> LinkSharedLibrary(std::span<const std::string_view> objects) {
  llvm::SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("tenon-link", folder)) {
    return absl::ErrnoToStatus(error.value(), "cannot create a temporary folder");
  }
  const absl::Cleanup remover = [&] { std::ignore = llvm::sys::fs::remove_directories(folder); };

  const std::string library = absl::StrCat(folder.c_str(), "/kernels.so");
  std::vector<std::string> words = {"ld.lld", "-shared", "--threads=1", "-o", library};
  for (size_t i = 0; i < objects.size(); ++i) {
    words.push_back(absl::StrCat(folder.c_str(), "/", i, ".o"));
    TENON_RETURN_IF_ERROR(WriteFile(words.back(), objects[i]));
  }
  std::vector<const char*> arguments;
  arguments.reserve(words.size());
  for (const std::string& word : words) arguments.push_back(word.c_str());

  static std::mutex one_link_at_a_time;  // LLD keeps its state in globals.
  const std::lock_guard lock(one_link_at_a_time);
  std::string log;
  llvm::raw_string_ostream stream(log);
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    return absl::InternalError(absl::StrCat("linking the kernels failed: ", log));
  }
  TENON_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(library));
  return std::string(file.bytes());
}

}  // namespace tenon::backends
