PROGRAMS = [
    "//client/cli:tenon",
    "//runner:tenon-runner",
    "//server:tenon-server",
]

# The programs side by side in bazel-bin/bin, which is how they find each other. They are copies,
# since a program sees through a link to itself.
genrule(
    name = "bin",
    srcs = PROGRAMS,
    outs = ["bin/" + program.split(":")[1] for program in PROGRAMS],
    cmd = "cp $(SRCS) $(RULEDIR)/bin",
    tags = ["no-cache"],
    visibility = ["//tests:__subpackages__"],
)
