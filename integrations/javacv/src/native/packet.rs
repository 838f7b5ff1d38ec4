//! Compressed data.

use std::fmt;

use natptr::Result;

use super::{Ratio, allocated, check, ff};

/// A piece of one stream, as it lies in a file: Java's `AVPacket`. Its times are in the stream's time base.
#[doc(alias = "AVPacket")]
pub struct Packet(pub(super) ff::AVPacket);

macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident $set:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> $type {
            // SAFETY: the packet is ours.
            unsafe { self.0.$name() }.unwrap_or_default()
        }

        #[doc = concat!("Sets [`", stringify!($name), "`](Self::", stringify!($name), ").")]
        pub fn $set(&mut self, value: $type) -> &mut Self {
            // SAFETY: the packet is ours, and whoever uses this field checks it.
            _ = unsafe { self.0.$set(value) };
            self
        }
    )*};
}

impl Packet {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: this takes no argument.
        allocated(unsafe { ff::av_packet_alloc() }?).map(Self)
    }

    fields! {
        /// The number of its stream.
        stream_index set_stream_index: i32,
        /// When it is shown, or `AV_NOPTS_VALUE`.
        pts set_pts: i64,
        /// When it is decoded, or `AV_NOPTS_VALUE`.
        dts set_dts: i64,
        /// How long it is shown, or 0.
        duration set_duration: i64,
        /// `AV_PKT_FLAG_KEY` and its relatives.
        flags set_flags: i32,
    }

    /// The length of its data.
    pub fn size(&self) -> i32 {
        // SAFETY: the packet is ours.
        unsafe { self.0.size() }.unwrap_or_default()
    }

    /// The compressed bytes.
    pub fn data(&self) -> Result<&[u8]> {
        // SAFETY: the packet has `size` bytes, which nothing changes while it refers to them.
        unsafe {
            let len = self.size().max(0) as usize;
            Ok(if len == 0 {
                &[]
            } else {
                std::slice::from_raw_parts(self.0.data()?.as_ptr()?, len)
            })
        }
    }

    /// The packet as the preset's class.
    ///
    /// # Safety
    /// The result is not used after this packet's drop, and leaves it a valid packet.
    pub unsafe fn as_av_packet(&self) -> &ff::AVPacket {
        &self.0
    }

    /// Another packet with the same data.
    pub(crate) fn share(&self) -> Result<Self> {
        let other = Self::new()?;
        // SAFETY: both are ours, and the new one is blank.
        check("sharing a packet", unsafe { ff::av_packet_ref(&other.0, &self.0) }?).map(|_| other)
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        // SAFETY: the packet is ours.
        unsafe { ff::av_packet_unref(&self.0) }
    }

    /// Converts the times from one time base to another.
    pub(crate) fn rescale(&mut self, from: Ratio, to: Ratio) -> Result<()> {
        let (factor, divisor) =
            (i64::from(from.0) * i64::from(to.1), i64::from(from.1) * i64::from(to.0));
        let rounding = ff::AV_ROUND_NEAR_INF | ff::AV_ROUND_PASS_MINMAX;
        // SAFETY: this computes on numbers.
        let rescale = |ticks| unsafe { ff::av_rescale_rnd(ticks, factor, divisor, rounding) };
        let [pts, dts, duration] = [self.pts(), self.dts(), self.duration()].map(rescale);
        self.set_pts(pts?).set_dts(dts?).set_duration(duration?);
        Ok(())
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        // SAFETY: the packet is ours.
        _ = unsafe { ff::av_packet_free(&mut self.0) };
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Packet");
        fields.field("stream_index", &self.stream_index()).field("pts", &self.pts());
        fields.field("size", &self.size()).finish_non_exhaustive()
    }
}
