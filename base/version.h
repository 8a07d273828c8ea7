#ifndef TENON_BASE_VERSION_H_
#define TENON_BASE_VERSION_H_

namespace tenon {

// That of client/python/tenon/__init__.py, as a test checks.
inline constexpr char kVersion[] = "0.1.0";

}  // namespace tenon

#endif  // TENON_BASE_VERSION_H_
