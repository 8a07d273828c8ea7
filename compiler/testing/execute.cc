#include "compiler/testing/execute.h"

#include "absl/log/check.h"
#include "base/devices/kinds.h"
#include "compiler/backends/table.h"
#include "runner/devices/cpu/cpu_device.h"
#include "tenon/v1/target.pb.h"

namespace tenon::test {

std::string Execute(const loop::Function& function, const std::vector<Tensor>& inputs,
                    std::string output) {
  const auto cpu = runner::CpuDevice::Create();
  CHECK_OK(cpu->SetThreads(2));
  const std::string target =
      "llvm -mcpu=generic -mtriple=" + cpu->description().architecture() + "-linux-gnu";
  const auto backend = backends::FindBackend(kCpuKind)(Target::Parse(target).value(), {}).value();
  const backends::KernelCode object = backend->Emit(function, backends::CodeForm::kObject).value();
  const std::string_view objects[] = {object.code};
  const auto library = cpu->Load(backend->Link(objects).value()).value();

  std::vector<runner::DeviceMemory> memory;
  std::vector<void*> buffers;
  const auto pass = [&](std::string_view bytes) {
    buffers.push_back(memory.emplace_back(cpu->Allocate(std::ssize(bytes)).value()).get());
    CHECK_OK(cpu->CopyToDevice(bytes, memory.back().get()));
  };
  for (const Tensor& input : inputs) pass(input.bytes());
  pass(output);
  CHECK_OK(library->Find(function.name, object.scratch_bytes).value()->Launch(buffers, 0));
  CHECK_OK(cpu->CopyToHost(memory.back().get(), output));
  return output;
}

}  // namespace tenon::test
