//! NVML's statuses as errors.

use super::sys::{NVML_ERROR_MEMORY, nvmlErrorString, nvmlReturn_t};
use crate::loader::status::zero_is_success;

zero_is_success!(nvmlReturn_t, no_memory: NVML_ERROR_MEMORY, text: nvmlErrorString);
