//! The runtime of natptr.
