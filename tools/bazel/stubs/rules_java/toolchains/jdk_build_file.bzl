"""Baton has no Java, so this is empty."""

JDK_BUILD_TEMPLATE = ""
