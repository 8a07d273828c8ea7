// Jobs and their results in words, as the command and the status page both give them.

#ifndef TENON_BASE_TEXT_JOB_WORDS_H_
#define TENON_BASE_TEXT_JOB_WORDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "tenon/v1/job.pb.h"
#include "tenon/v1/target.pb.h"

namespace tenon {

// A kernel's symbol without the hash that ends it.
inline std::string KernelName(const std::string& symbol) {
  return symbol.substr(0, symbol.rfind('_'));
}

// The GPU's model if there is one, and otherwise the processor's.
inline const std::string& HardwareOf(const v1::Environment& place) {
  return place.gpu().empty() ? place.processor() : place.gpu();
}

// A Job.target with only the options that name a processor or a GPU, such as "llvm -mcpu=znver4".
std::string BriefTarget(std::string_view target);

// As one word of a POSIX shell.
std::string ShellQuoted(std::string_view text);

// "bench", "queued".
std::string NameOf(v1::JobKind kind);
std::string NameOf(v1::JobState state);

// "a=1 b=2", in the order of the keys.
std::string FormatPairs(const google::protobuf::Map<std::string, std::string>& pairs);

// The device's product name, architecture and size.
std::string Describe(const v1::Device& device);

std::string Describe(const v1::ElementError& element);
// For an output that did not pass.
std::string DescribeMismatch(const v1::OutputCheck& output);
// "the float64 reference", "the expected values", "the other model" or "the model without state".
std::string NameOfExpected(const v1::CheckResult& check);
// How far the check of a model with state came: "step 3 is the first that differs". Otherwise
// empty.
std::string DescribeSteps(const v1::CheckResult& check);
// "rounding", "tie", "difference", "suspect_expected" or "inconclusive"; or empty.
std::string VerdictOf(const v1::OutputCheck& output);
// The verdict in a sentence, for an output that has one.
std::string DescribeVerdict(const v1::OutputCheck& output);
// A bin of the output's histogram of errors: "exact", "to 1e-7", "above 1".
std::string NameOfBin(const v1::OutputCheck& output, int bin);

// The median, with its confidence interval.
std::string FormatMedian(const v1::BenchResult& bench);
// Of a model with state: the prompt's time, and the rate at which a step reads beside its limit.
std::string DescribePrompt(const v1::StepTimings& steps);
std::string DescribeStepReads(const v1::BenchResult& bench);
double BytesPerSecondOfStep(const v1::BenchResult& bench);
// "faster", "slower" or "no difference".
std::string NameOf(v1::Comparison::Verdict verdict);
std::string Describe(const v1::Comparison& comparison);
// The second model's median, and a remark unless its outputs agree with the first's.
std::string DescribeSecondModel(const v1::Comparison& comparison);

// "slower: 1.052 times as long, in 2 comparisons".
std::string Describe(const v1::BaselineResult& baseline);
// "conv2d_add_relu_1a2b: 1.20 ms, from 800 us, for conv1, relu1".
std::string Describe(const v1::KernelChange& change);

// Of a tuning: the model's time after it, the kernels that it made faster, and what it tried.
std::string DescribeTunedTime(const v1::JobResult& result);
std::string DescribeImproved(const v1::TuneResult& found);
std::string DescribeTrials(const v1::TuneResult& found);

// A kernel's speed, and how near that comes to the limit that binds it.
struct Rates {
  explicit Rates(const v1::KernelTime& launch);

  double flops = 0;
  double bytes = 0;
  double share = 0;  // 0 if it is not known.
  std::string bound;
};

// All the launches of one kernel on one device.
struct ProfileLine {
  const v1::KernelTime* launch;  // The first.
  int launches;
  std::string computes;  // The origins of the first few.
  double share;          // Of the time of all kernels.
  std::string time;
  // Each is "-" if it is not known.
  std::string gigaflops;
  std::string gigabytes;
  std::string roofline;
};

// The slowest comes first.
std::vector<ProfileLine> ProfileOf(const v1::BenchResult& bench);

}  // namespace tenon

#endif  // TENON_BASE_TEXT_JOB_WORDS_H_
