"""Turns NVIDIA's headers into the calls of `c_struct!` and `c_library!` in `src/*/sys`."""
