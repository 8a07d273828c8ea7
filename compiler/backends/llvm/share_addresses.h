#ifndef TENON_COMPILER_BACKENDS_LLVM_SHARE_ADDRESSES_H_
#define TENON_COMPILER_BACKENDS_LLVM_SHARE_ADDRESSES_H_

namespace llvm {
class Function;
}  // namespace llvm

namespace tenon::backends {

// Spells each address within a loop as a pointer that the loop does not change, an offset that it
// does, and a constant. Accesses share the first two, so a register tile needs few registers for
// its addresses. On a processor it stands in for LLVM's strength reduction, whose search takes
// longer than all the rest of a kernel's code generation. Each loop must have a preheader.
void ShareAddresses(llvm::Function& function);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_LLVM_SHARE_ADDRESSES_H_
