#ifndef TENON_BASE_SYSTEM_BUILD_ID_H_
#define TENON_BASE_SYSTEM_BUILD_ID_H_

#include <string>

namespace tenon {

// The linker's hash of the running program, in hexadecimal. It differs between any two builds that
// could generate different code, and so enters every cache key.
const std::string& BuildId();

}  // namespace tenon

#endif  // TENON_BASE_SYSTEM_BUILD_ID_H_
