#include "compiler/backends/cuda/foreign/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "compiler/backends/cuda/foreign/includes.h"
#include "compiler/backends/cuda/ptxas.h"

namespace tenon::backends {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLogBytes = 8 << 10;

struct Toolkit {
  fs::path library;   // Empty if there is none.
  fs::path builtins;  // The library that it loads in turn.
  std::vector<std::string> headers;
};

// The first by name, or nothing.
fs::path FileStarting(const fs::path& folder, std::string_view prefix) {
  std::error_code ignored;
  fs::path first;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(prefix) &&
        (first.empty() || entry.path() < first))
      first = entry.path();
  }
  return fs::canonical(first, ignored);
}

Toolkit FindToolkit() {
  std::vector<fs::path> roots;
  if (const char* home = std::getenv("CUDA_HOME")) roots.emplace_back(home);
  for (const fs::path ptxas : PtxasCandidates()) roots.push_back(ptxas.parent_path().parent_path());
  roots.emplace_back("/usr/local/cuda");
  std::error_code ignored;
  for (const fs::path& root : roots) {
    for (const char* part : {"lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"}) {
      Toolkit toolkit{FileStarting(root / part, "libnvrtc.so"),
                      FileStarting(root / part, "libnvrtc-builtins.so")};
      if (toolkit.library.empty()) continue;
      for (const fs::path& base : {toolkit.library.parent_path().parent_path(), root}) {
        if (!toolkit.headers.empty() || !fs::exists(base / "include/cuda_fp16.h", ignored))
          continue;
        toolkit.headers = {base / "include", base / "include/cccl"};
      }
      return toolkit;
    }
  }
  return {};
}

const Toolkit& InstalledToolkit() {
  static const absl::NoDestructor<Toolkit> kToolkit(FindToolkit());
  return *kToolkit;
}

// The functions of nvrtc.h, each of which returns 0 if it succeeds.
struct Api {
  using Program = void*;
  using Size = int (*)(Program, size_t*);
  using Text = int (*)(Program, char*);

  int (*version)(int* major, int* minor);
  int (*create)(Program*, const char* source, const char* name, int header_count,
                const char* const* headers, const char* const* header_names);
  int (*destroy)(Program*);
  int (*add_name)(Program, const char* name);
  int (*lowered_name)(Program, const char* name, const char** lowered);
  int (*compile)(Program, int option_count, const char* const* options);
  Size log_size;
  Text log;
  Size ptx_size;
  Text ptx;
  Size cubin_size;
  Text cubin;
};

absl::StatusOr<Api> Load() {
  const Toolkit& toolkit = InstalledToolkit();
  if (toolkit.library.empty()) {
    return Unsupported(
        "this server has no NVRTC to compile CUDA C++ with; start it with CUDA_HOME "
        "set to a toolkit, or send PTX");
  }
  if (!toolkit.builtins.empty()) dlopen(toolkit.builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const library = dlopen(toolkit.library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return Unsupported("this server cannot load NVRTC: ", dlerror());
  absl::Status status;
  const auto find = [&]<typename Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) status = Unsupported("this server's NVRTC is too old to have ", name);
  };
  Api api{};
  find("nvrtcVersion", api.version);
  find("nvrtcCreateProgram", api.create);
  find("nvrtcDestroyProgram", api.destroy);
  find("nvrtcAddNameExpression", api.add_name);
  find("nvrtcGetLoweredName", api.lowered_name);
  find("nvrtcCompileProgram", api.compile);
  find("nvrtcGetProgramLogSize", api.log_size);
  find("nvrtcGetProgramLog", api.log);
  find("nvrtcGetPTXSize", api.ptx_size);
  find("nvrtcGetPTX", api.ptx);
  find("nvrtcGetCUBINSize", api.cubin_size);
  find("nvrtcGetCUBIN", api.cubin);
  TENON_RETURN_IF_ERROR(status);
  return api;
}

std::vector<std::string> OptionsFor(const Api& api, const std::string& architecture) {
  std::vector<std::string> options = {
      "-arch=" + architecture, "-std=c++17",         "-lineinfo",
      "-default-device",       "-no-source-include", "--pre-include=cuda_runtime.h"};
  for (const std::string& folder : InstalledToolkit().headers) options.push_back("-I" + folder);
  // From 12.9 on, it would otherwise start the GPU's driver, to use its cache.
  if (int major = 0, minor = 0; api.version(&major, &minor) == 0 && major * 100 + minor >= 1209)
    options.emplace_back("-no-cache");
  return options;
}

// The name and the file go into the compiler's input too, and so must not hold a directive.
bool IsOneLine(std::string_view text) {
  return std::ranges::none_of(
      text, [](char c) { return absl::ascii_iscntrl(c) || c == '"' || c == '\\'; });
}

}  // namespace

absl::StatusOr<CudaCode> CompileCuda(const std::string& source, const std::string& file,
                                     const std::string& entry, const std::string& architecture) {
  TENON_RETURN_IF_ERROR(CheckIncludes(source));
  if (!IsOneLine(file) || !IsOneLine(entry))
    return InputError("its name and its file's may have no quote, backslash or control character");
  static const absl::NoDestructor<absl::StatusOr<Api>> kApi(Load());
  TENON_RETURN_IF_ERROR(kApi->status());
  const Api& api = **kApi;

  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : StandardHeaders()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  // Given a relative name, NVRTC would put the server's working folder into the code.
  const std::string name = fs::path(file).filename();
  const std::string path = "/" + name;
  Api::Program program = nullptr;
  if (api.create(&program, source.c_str(), path.c_str(), static_cast<int>(names.size()),
                 texts.data(), names.data()) != 0)
    return absl::InternalError("NVRTC cannot start");
  const absl::Cleanup destroy = [&] { api.destroy(&program); };
  const auto read = [&](Api::Size size, Api::Text text) {
    size_t count = 0;
    std::string bytes(size(program, &count) == 0 ? count : 0, '\0');
    if (!bytes.empty()) text(program, bytes.data());
    return bytes;
  };

  const auto with_name = [&](std::string_view text) {
    return absl::StrReplaceAll(text,
                               {{path + "(", name + "("}, {'"' + path + '"', '"' + name + '"'}});
  };

  const std::vector<std::string> options = OptionsFor(api, architecture);
  std::vector<const char*> words(options.size());
  std::ranges::transform(options, words.begin(), &std::string::c_str);
  const char* lowered = nullptr;
  if (api.add_name(program, entry.c_str()) != 0 ||
      api.compile(program, static_cast<int>(words.size()), words.data()) != 0 ||
      api.lowered_name(program, entry.c_str(), &lowered) != 0) {
    const std::string log = with_name(read(api.log_size, api.log)).substr(0, kMaxLogBytes);
    return InputError("it does not compile:\n", absl::StripTrailingAsciiWhitespace(log.c_str()));
  }
  CudaCode code{with_name(read(api.ptx_size, api.ptx)), read(api.cubin_size, api.cubin), lowered};
  if (code.ptx.ends_with('\0')) code.ptx.pop_back();
  return code;
}

std::vector<std::string> NvrtcFolders() {
  const Toolkit& toolkit = InstalledToolkit();
  std::vector<std::string> folders = toolkit.headers;
  if (!toolkit.library.empty()) folders.push_back(toolkit.library.parent_path());
  return folders;
}

std::string NvrtcIdentity() { return InstalledToolkit().library; }  // Its name has its version.

}  // namespace tenon::backends
