//! The bytes that are reserved in one consumer's budget.

use natptr::Reservation;

/// A reservation below this size is grown in place, which bounds the number of reservations.
const SMALL: u64 = 64 << 10;

/// A stack of reservations.
///
/// A reservation has to leave the book while it grows, and no reclaimer can shrink it meanwhile. So
/// new bytes go into a new reservation or into a small one, and the large ones stay on the stack.
#[derive(Debug, Default)]
pub(crate) struct Charges {
    stack: Vec<Reservation>,
    bytes: i128,
}

impl Charges {
    pub(crate) fn bytes(&self) -> i128 {
        self.bytes
    }

    pub(crate) fn push(&mut self, reservation: Reservation) {
        self.bytes += i128::from(reservation.bytes());
        self.stack.push(reservation);
    }

    pub(crate) fn pop_if_small(&mut self) -> Option<Reservation> {
        let reservation = self.stack.pop_if(|top| top.bytes() < SMALL)?;
        self.bytes -= i128::from(reservation.bytes());
        Some(reservation)
    }

    /// Refunds up to `wanted` bytes, and returns how many that was.
    pub(crate) fn release(&mut self, wanted: i128) -> i128 {
        let released = wanted.clamp(0, self.bytes);
        let mut left = released;
        while left > 0
            && let Some(mut top) = self.stack.pop()
        {
            let size = i128::from(top.bytes());
            if left < size && top.shrink(saturate(left)).is_ok() {
                self.stack.push(top);
            }
            left -= size;
        }
        self.bytes -= released;
        released
    }
}

/// The nearest size that a budget can be asked for.
pub(crate) fn saturate(bytes: i128) -> u64 {
    u64::try_from(bytes.max(0)).unwrap_or(u64::MAX)
}
