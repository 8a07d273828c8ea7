#include "compiler/backends/cuda/ptxas.h"

#include <llvm/Support/FileSystem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "base/formats/gpu_library.h"
#include "base/process/child_process.h"
#include "base/status.h"
#include "base/system/file.h"

namespace tenon::backends {
namespace {

absl::Status RunToEnd(const std::string& program, std::vector<std::string> arguments) {
  TENON_ASSIGN_OR_RETURN(
      const std::unique_ptr<ChildProcess> process,
      ChildProcess::Start(
          {.name = "ptxas", .program = program, .arguments = std::move(arguments)}));
  const ProcessExit exit = process->Wait().value_or(ProcessExit());
  if (exit.signal != 0 || exit.status != 0) return absl::InternalError("ptxas " + exit.ToString());
  return absl::OkStatus();
}

// One may be a script that starts a program which a confined process cannot reach.
Ptxas Find() {
  for (const std::string& path : PtxasCandidates()) {
    struct stat file{};
    if (stat(path.c_str(), &file) == 0 && RunToEnd(path, {"--version"}).ok())
      return {path, absl::StrCat(path, " ", file.st_size, " ", file.st_mtime)};
  }
  return {};
}

absl::StatusOr<std::string> Run(const std::string& program, std::string_view ptx,
                                const std::string& architecture) {
  llvm::SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("tenon-ptxas", folder)) {
    return absl::ErrnoToStatus(error.value(), "cannot create a temporary folder");
  }
  const absl::Cleanup remover = [&] { std::ignore = llvm::sys::fs::remove_directories(folder); };
  const std::string input = absl::StrCat(folder.c_str(), "/kernel.ptx");
  const std::string output = absl::StrCat(folder.c_str(), "/kernel.cubin");
  TENON_RETURN_IF_ERROR(WriteFile(input, ptx));
  TENON_RETURN_IF_ERROR(RunToEnd(program, {"-arch", architecture, "-o", output, input}));
  TENON_ASSIGN_OR_RETURN(const MappedFile cubin, MappedFile::Open(output));
  return std::string(cubin.bytes());
}

}  // namespace

absl::StatusOr<std::string> Ptxas::Assemble(std::string_view ptx,
                                            const std::string& architecture) const {
  if (path.empty()) return "";
  absl::StatusOr<std::string> cubin = Run(path, ptx, architecture);
  // The code is at fault only if this ptxas takes an empty module of the same kind.
  if (!cubin.ok() && !Run(path, PtxHeader(ptx), architecture).ok()) return "";
  return cubin;
}

std::vector<std::string> PtxasCandidates() {
  std::vector<std::string> paths;
  if (const char* path = std::getenv("PATH")) paths = absl::StrSplit(path, ':', absl::SkipEmpty());
  if (const char* home = std::getenv("CUDA_HOME")) paths.push_back(absl::StrCat(home, "/bin"));
  paths.emplace_back("/usr/local/cuda/bin");
  for (std::string& path : paths) path += "/ptxas";
  std::erase_if(paths, [](const std::string& path) { return access(path.c_str(), X_OK) != 0; });
  return paths;
}

const Ptxas& InstalledPtxas() {
  static const absl::NoDestructor<Ptxas> kPtxas(Find());
  return *kPtxas;
}

}  // namespace tenon::backends
