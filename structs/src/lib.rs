//! NVIDIA views and calls.
