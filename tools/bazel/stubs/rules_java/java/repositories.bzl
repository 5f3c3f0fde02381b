"""Baton has no Java, so these do nothing."""

def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass
