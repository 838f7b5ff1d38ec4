//! Credit: bytes that the ledger has admitted already, which one thread spends and gets back
//! without touching anything that other threads use.

pub(crate) mod loans;
pub(super) mod slots;
