// What a benchmark or a tuning prints. Scripts rely on the JSON fields: add to them, and rename
// none.

#ifndef TENON_CLIENT_CLI_BENCH_REPORT_H_
#define TENON_CLIENT_CLI_BENCH_REPORT_H_

#include <string>

#include "client/cli/reports.h"

namespace tenon::cli {

// The answer is no if the outputs were wrong, or the model is slower than the other.
Report BenchReport(const std::string& job, const v1::Execution& execution);

// For a result that has a search.
Report TuneReport(const std::string& job, const v1::JobResult& result);

// The profiled call of each model, in the JSON form of trace events that Perfetto opens.
std::string TraceOf(const v1::BenchResult& bench);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_BENCH_REPORT_H_
