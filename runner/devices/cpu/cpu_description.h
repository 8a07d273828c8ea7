// What this machine's processor is, as a runner states it.

#ifndef TENON_RUNNER_DEVICES_CPU_CPU_DESCRIPTION_H_
#define TENON_RUNNER_DEVICES_CPU_CPU_DESCRIPTION_H_

#include <string_view>

namespace tenon::v1 {
class Device;
}  // namespace tenon::v1

namespace tenon::runner {

// The host's processor. Its cores are those that this process may run on.
v1::Device DescribeCpu();

// The part of a description that follows from the text of /proc/cpuinfo: the names, the model,
// and the features that every core has.
v1::Device ParseCpuInfo(std::string_view architecture, std::string_view cpuinfo);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CPU_CPU_DESCRIPTION_H_
