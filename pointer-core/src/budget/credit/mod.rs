//! Credit, which lets a thread charge and refund without touching any figure that other threads
//! use.
//!
//! *Credit* is bytes that the ledger has admitted in advance for one thread. They count against the
//! limits already, so the thread can spend them on a charge, and add a refund to them, without
//! asking the ledger.
//!
//! - A *loan* is one thread's credit for one holder (one call site's share of one budget).
//! - A thread keeps its loans in its *wallet*, one in each entry.
//! - To *settle* a loan is to end it. What the thread spent is booked under the holder, and the
//!   unspent credit goes back to the accounts.
//! - To *recall* is to settle all threads' loans in one budget and below it. Any thread may do so.
//!
//! ```text
//!              lend                         spend
//! accounts ───────────▶ a thread's entry ───────────▶ live charges
//!          ◀───────────                  ◀───────────
//!          settle, recall                 give_back
//! ```

pub(crate) mod loans;
pub(super) mod wallets;
