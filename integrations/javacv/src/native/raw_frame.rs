//! An `AVFrame`: a picture or a stretch of sound, in memory that FFmpeg manages.

use natptr::Result;

use super::{AV_NOPTS_VALUE, allocated, ff};

/// Its fields always describe its memory, if it has any.
pub(crate) struct RawFrame(pub(super) ff::AVFrame);

impl RawFrame {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: this takes no argument.
        allocated(unsafe { ff::av_frame_alloc() }?).map(Self)
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        // SAFETY: the frame is ours.
        unsafe { ff::av_frame_unref(&self.0) }
    }

    /// When it is shown, in its time base.
    pub(crate) fn ticks(&self) -> Result<Option<i64>> {
        // SAFETY: the frame is ours.
        let known = unsafe { [self.0.best_effort_timestamp()?, self.0.pts()?] };
        Ok(known.into_iter().find(|&ticks| ticks != AV_NOPTS_VALUE))
    }

    pub(crate) fn set_ticks(&mut self, ticks: i64) -> Result<()> {
        // SAFETY: the frame is ours.
        unsafe { self.0.set_pts(ticks).map(drop) }
    }

    pub(crate) fn is_key(&self) -> Result<bool> {
        // SAFETY: the frame is ours.
        Ok(unsafe { self.0.flags() }? & ff::AVFrame::AV_FRAME_FLAG_KEY != 0)
    }

    /// Whether the decoder had to make a part of it up.
    pub(crate) fn is_damaged(&self) -> Result<bool> {
        // SAFETY: the frame is ours.
        unsafe {
            Ok(self.0.flags()? & ff::AVFrame::AV_FRAME_FLAG_CORRUPT != 0
                || self.0.decode_error_flags()? != 0)
        }
    }

    /// `I`, `P`, `B` and so on.
    pub(crate) fn picture_type(&self) -> Result<char> {
        // SAFETY: the frame is ours.
        Ok(char::from(unsafe { ff::av_get_picture_type_char(self.0.pict_type()?) }? as u8))
    }
}

impl Drop for RawFrame {
    fn drop(&mut self) {
        // SAFETY: the frame is ours.
        _ = unsafe { ff::av_frame_free(&mut self.0) };
    }
}
