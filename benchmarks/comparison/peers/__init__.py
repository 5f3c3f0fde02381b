"""The PyTorch programs that Baton is compared with. Each runs in a process of its own."""
