package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "status_page",
    srcs = [
        "chart.cc",
        "chart.h",
        "farm_page.cc",
        "html.cc",
        "job_page.cc",
        "job_parts.cc",
        "job_parts.h",
        "jobs_page.cc",
        "layers.cc",
        "layers.h",
        "model_page.cc",
        "placement.cc",
        "results.cc",
        "results.h",
        "style.cc",
    ],
    hdrs = [
        "html.h",
        "pages.h",
    ],
    deps = [
        "//base:version",
        "//base/drawing",
        "//base/formats:manifest",
        "//base/text:job_words",
        "//server/blobs",
        "//server/store",
    ],
)
