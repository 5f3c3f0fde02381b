"""Baton has no Java, so this does nothing."""

def local_java_repository(**_attributes):
    pass
