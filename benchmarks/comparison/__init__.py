"""The parts of throughput.py and growth.py."""
