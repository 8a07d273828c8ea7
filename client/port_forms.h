#ifndef TENON_CLIENT_PORT_FORMS_H_
#define TENON_CLIENT_PORT_FORMS_H_

// Inputs and outputs that are sequences or optionals. A job has only tensors: those of
// base/formats/sequence_ports.h for a sequence, an optional's content, and a matrix for a sequence
// of maps.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace onnx {
class TypeProto;
}  // namespace onnx

namespace tenon {

struct PortForm {
  static PortForm Of(const onnx::TypeProto& type);

  bool is_plain() const { return !is_sequence && !is_optional && !is_maps; }

  bool is_sequence = false;
  bool is_optional = false;
  bool is_maps = false;  // A sequence of maps. Then it is neither of the above.
  // Of a sequence's tensors, for one that is empty.
  DType dtype = kFloat32;
  int64_t rank = 0;
};

// By name. A plain tensor has no entry.
using PortForms = std::map<std::string, PortForm>;

// A job's tensors for the port `name`, from a file. A .pb is a SequenceProto or an OptionalProto.
// Any other has those tensors already, or else the tensors of the sequence in order. Maps
// may also be given as their matrix, in any file.
absl::StatusOr<std::vector<NamedTensor>> ReadPortFile(const std::string& path,
                                                      const std::string& name,
                                                      const PortForm& form);

// The bytes of the .pb file for the port `name`, from among a job's tensors.
absl::StatusOr<std::string> SerializePort(const std::vector<NamedTensor>& tensors,
                                          const std::string& name, const PortForms& forms);

}  // namespace tenon

#endif  // TENON_CLIENT_PORT_FORMS_H_
