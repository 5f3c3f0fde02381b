"""Exposes an installed environment as a repository."""

def _environment_repository(context):
    prefix = context.os.environ.get(context.attr.variable)
    if not prefix or not context.path(prefix).exists:
        fail("%s does not name an installed environment. Run Bazel through ./dev." % context.attr.variable)
    root = context.path(prefix)
    for folder in ["bin", "include", "lib", "targets"]:
        if root.get_child(folder).exists:
            context.symlink(root.get_child(folder), folder)
    libraries = [
        file.basename[len("lib"):-len(".so")]
        for file in root.get_child("lib").readdir(watch = "no")
        if file.basename.startswith("lib") and file.basename.endswith(".so")
    ]
    context.file("prefix.bzl", "PREFIX = %r\nLIBRARIES = %r\n" % (prefix, sorted(libraries)))
    context.symlink(context.attr.build_file, "BUILD")

environment_repository = repository_rule(
    implementation = _environment_repository,
    attrs = {
        "build_file": attr.label(mandatory = True),
        "variable": attr.string(mandatory = True, doc = "The variable that holds the folder."),
    },
    environ = ["BATON_LIBS", "BATON_LINT", "BATON_TORCH_CPU", "BATON_TORCH_CUDA"],
)
