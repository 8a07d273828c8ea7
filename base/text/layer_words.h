// The error along a model in words, as the command and the status page both give it.

#ifndef TENON_BASE_TEXT_LAYER_WORDS_H_
#define TENON_BASE_TEXT_LAYER_WORDS_H_

#include <string>
#include <vector>

#include "tenon/v1/job.pb.h"

namespace tenon {

// The root mean square of the errors, over that of the expected values. It is never NaN.
double RelativeError(const v1::ErrorSums& sums);

struct ErrorFigures {
  explicit ErrorFigures(const v1::ErrorSums& sums);

  double snr_db;  // Infinite with no error, and NaN if every element overflowed.
  double cosine;
  double overflowed;  // These two are shares of the elements.
  double clipped;
};

// "overflow" or "clipping", if that accounts for the error which a layer adds. Otherwise empty.
std::string CauseOf(const v1::ErrorSums& added);
// Likewise, for the worst node.
std::string CauseOf(const v1::LayerReport& report);

// The first row has the headings, and each other is a layer.
std::vector<std::vector<std::string>> LayerTable(const v1::LayerReport& report);

// The worst node, and what it does.
std::string DescribeWorst(const v1::LayerReport& report);

// Adds its rows to the entry of its output.
void AddTo(const v1::TopAgreement& more, google::protobuf::RepeatedPtrField<v1::TopAgreement>& all);

// "logits: 98 of 100 rows".
std::string Describe(const v1::TopAgreement& top);

// The flags that keep these nodes, for a shell.
std::string FlagsOf(const v1::KeepResult& keep);
// How many nodes were kept, and at what cost; or why none were.
std::string Describe(const v1::KeepResult& keep);

}  // namespace tenon

#endif  // TENON_BASE_TEXT_LAYER_WORDS_H_
