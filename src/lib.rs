//! natptr.
