"""Workloads, peers and ways to measure, which the benchmarks share."""
