//! The macros of natptr.
