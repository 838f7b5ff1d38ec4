//! From an input's packets to decoded frames, in the order in which they become ready.

use natptr::{Error, ErrorKind, Result};

use crate::Options;
use crate::native::codec::{Codec, Decoder};
use crate::native::input::{FormatContext, Track};
use crate::native::packet::Packet;
use crate::native::raw_frame::RawFrame;
use crate::native::sound::Sound;
use crate::native::{MICROS, failure, ff};

/// How far a precise seek goes back each time that it lands too late.
const STEP_BACK: i64 = MICROS / 2;
/// The share of a frame by which its time may be off.
const MOST_ROUNDING: f64 = 0.2;
/// A decoder reports one error for each frame that its threads hold. Some go on failing for ever.
const MOST_FAILURES: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Medium {
    Video,
    Audio,
    /// A subtitle or other data, which is not decoded.
    Data,
}

#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) video: bool,
    pub(super) audio: bool,
    pub(super) data: bool,
    pub(super) only_keys: bool,
}

impl Wanted {
    pub(super) const VIDEO: Self =
        Self { video: true, audio: false, data: false, only_keys: false };
    pub(super) const AUDIO: Self = Self { video: false, audio: true, ..Self::VIDEO };
    pub(super) const BOTH: Self = Self { audio: true, ..Self::VIDEO };

    fn has(self, medium: Medium) -> bool {
        [self.video, self.audio, self.data][medium as usize]
    }
}

/// One stream that is decoded.
pub(super) struct Lane {
    pub(super) track: Track,
    pub(super) codec_name: String,
    /// The last frame.
    pub(super) frame: RawFrame,
    /// The samples of the last frame, for a stream that does not state them.
    pub(super) last_samples: i32,
    decoder: Decoder,
    may_have_more: bool,
    has_given_any: bool,
    /// The errors in a row.
    failures: u32,
}

impl Lane {
    pub(super) fn open(
        input: &FormatContext<'_>,
        track: &Track,
        codec_name: &str,
        options: &Options,
    ) -> Result<Self> {
        let codec = Codec::find(codec_name, track.codec, track.kind, false)?;
        Ok(Self {
            decoder: Decoder::open(&codec, input, track.index, options)?,
            track: track.clone(),
            codec_name: codec.name,
            frame: RawFrame::new()?,
            last_samples: 0,
            may_have_more: false,
            has_given_any: false,
            failures: 0,
        })
    }
}

pub(super) struct Decoding<'a> {
    /// Indexed by [`Medium`].
    pub(super) lanes: [Option<Lane>; 2],
    pub(super) input: FormatContext<'a>,
    pub(super) packet: Packet,
    /// The time of the last frame.
    pub(super) timestamp: i64,
    /// The frame that a seek has found, and that was not given out yet.
    held: Option<Medium>,
    has_ended: bool,
    /// What was wrong with the input, and whether that was before the first frame of its stream.
    damage: Option<(Error, Option<Medium>)>,
}

impl<'a> Decoding<'a> {
    pub(super) fn new(input: FormatContext<'a>, lanes: [Option<Lane>; 2]) -> Result<Self> {
        let packet = Packet::new()?;
        Ok(Self { lanes, input, packet, timestamp: 0, held: None, has_ended: false, damage: None })
    }

    /// Keeps the first of FFmpeg's errors for the end, and passes any other on.
    ///
    /// A stream that is joined in the middle gives errors until its first key frame. Those count only if no frame follows.
    fn tolerate<T: Default>(&mut self, outcome: Result<T>, medium: Option<Medium>) -> Result<T> {
        outcome.or_else(|error| {
            if error.kind() != ErrorKind::Status {
                return Err(error);
            }
            let is_early = |&medium: &Medium| {
                self.lanes[medium as usize].as_ref().is_some_and(|it| !it.has_given_any)
            };
            let early_in = medium.filter(is_early);
            if self
                .damage
                .as_ref()
                .is_none_or(|(_, earlier)| earlier.is_some() && early_in.is_none())
            {
                self.damage = Some((error, early_in));
            }
            Ok(T::default())
        })
    }

    /// Fills [`packet`](Self::packet), and says whether there was one.
    pub(super) fn read(&mut self) -> Result<bool> {
        let outcome =
            if self.has_ended { return Ok(false) } else { self.input.read(&mut self.packet) };
        if self.tolerate(outcome, None)? {
            return Ok(true);
        }
        self.has_ended = true;
        self.lanes.iter_mut().flatten().for_each(|lane| lane.may_have_more = true);
        if std::mem::take(&mut self.input.is_cut_short) {
            let cause = failure("reading", ff::AVERROR_EOF).context("it is cut short");
            self.tolerate::<()>(Err(cause), None)?;
        }
        Ok(false)
    }

    /// The end of the input, which is an error once if anything was wrong with it.
    pub(super) fn end<T>(&mut self) -> Result<Option<T>> {
        self.damage.take().map_or(Ok(None), |(error, _)| Err(error.context("the input is damaged")))
    }

    /// Says whether the lane has a new frame.
    fn receive(&mut self, medium: Medium, only_keys: bool) -> Result<bool> {
        while let Some(lane) =
            self.lanes[medium as usize].as_mut().filter(|lane| lane.may_have_more)
        {
            let mut outcome = lane.decoder.receive(&mut lane.frame);
            if self.has_ended && matches!(outcome, Ok(false)) {
                outcome =
                    lane.decoder.send(None).and_then(|()| lane.decoder.receive(&mut lane.frame));
            }
            lane.failures = if outcome.is_ok() { 0 } else { lane.failures + 1 };
            lane.may_have_more = !matches!(outcome, Ok(false)) && lane.failures < MOST_FAILURES;
            if !matches!(outcome, Ok(true)) {
                self.tolerate(outcome, Some(medium))?;
                continue;
            }
            if medium == Medium::Audio {
                lane.last_samples = Sound::of(&lane.frame)?.count;
            } else if only_keys && lane.frame.picture_type()? != 'I' {
                continue;
            }
            self.timestamp = lane
                .frame
                .ticks()?
                .map_or(self.timestamp, |ticks| lane.track.time_base.micros(ticks));
            let (is_first, is_damaged) =
                (!std::mem::replace(&mut lane.has_given_any, true), lane.frame.is_damaged()?);
            self.damage.take_if(|(_, early_in)| *early_in == Some(medium));
            if is_damaged && !is_first {
                self.tolerate::<()>(Err(failure("decoding", ff::AVERROR_INVALIDDATA)), None)?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Decodes the next frame that is wanted. The packets of other streams are dropped.
    pub(super) fn next(&mut self, wanted: Wanted) -> Result<Option<Medium>> {
        if let Some(held) = self.held.take().filter(|&held| wanted.has(held)) {
            return Ok(Some(held));
        }
        loop {
            for medium in [Medium::Video, Medium::Audio] {
                if wanted.has(medium) && self.receive(medium, wanted.only_keys)? {
                    return Ok(Some(medium));
                }
            }
            if self.has_ended {
                return Ok(None);
            } else if !self.read()? {
                continue;
            }
            let (index, flags) = (self.packet.stream_index(), self.packet.flags());
            let medium = match self.input.tracks.get(index as usize).map(|track| track.kind) {
                Some(ff::AVMEDIA_TYPE_VIDEO)
                    if !wanted.only_keys || flags & ff::AV_PKT_FLAG_KEY != 0 =>
                {
                    Medium::Video
                }
                Some(ff::AVMEDIA_TYPE_AUDIO) => Medium::Audio,
                Some(kind) if kind != ff::AVMEDIA_TYPE_VIDEO && wanted.data => {
                    return Ok(Some(Medium::Data));
                }
                _ => continue,
            };
            let lane = self.lanes[medium as usize]
                .as_mut()
                .filter(|it| wanted.has(medium) && it.track.index == index);
            // A decoder would take an empty packet for the end.
            if let Some(lane) = lane.filter(|_| self.packet.size() > 0) {
                lane.may_have_more = true;
                let sent = lane.decoder.send(Some(&self.packet)).and_then(|()| {
                    match flags & ff::AV_PKT_FLAG_CORRUPT {
                        0 => Ok(()),
                        _ => Err(failure("reading a packet", ff::AVERROR_INVALIDDATA)),
                    }
                });
                self.tolerate(sent, Some(medium))?;
            }
        }
    }

    fn jump(&mut self, earliest: i64, micros: i64) -> Result<()> {
        self.input.seek(earliest, micros)?;
        (self.held, self.has_ended) = (None, false);
        self.lanes.iter_mut().flatten().try_for_each(|lane| {
            (lane.may_have_more, lane.has_given_any) = (false, false);
            lane.decoder.reset()
        })
    }

    /// Holds the first frame of either stream that starts at `micros` or later.
    pub(super) fn seek_roughly(&mut self, micros: i64) -> Result<()> {
        let target = micros.max(0).saturating_add(self.input.start);
        self.jump(i64::MIN, target)?;
        let mut found = self.next(Wanted::BOTH)?;
        // A time that was computed from a frame's number can be off by one.
        while found.is_some() && self.timestamp < target - 1 {
            found = self.next(Wanted::BOTH)?;
        }
        self.held = found;
        Ok(())
    }

    /// Holds the wanted frame that is shown at `micros`.
    pub(super) fn seek_exactly(&mut self, micros: i64, wanted: Wanted) -> Result<()> {
        let wanted = Wanted {
            video: wanted.video && self.lanes[0].is_some(),
            audio: wanted.audio && self.lanes[1].is_some(),
            ..wanted
        };
        if !wanted.video && !wanted.audio {
            return self.seek_roughly(micros);
        }
        let only_lane =
            self.lanes[usize::from(wanted.audio)].as_ref().filter(|_| wanted.video != wanted.audio);
        let (start, mut back) =
            (only_lane.and_then(|lane| lane.track.start).unwrap_or(self.input.start), STEP_BACK);
        let target = micros.max(0).saturating_add(start);
        let mut aim = target;
        let mut found = loop {
            self.jump(i64::MIN, aim)?;
            let found = self.next(wanted)?;
            if (found.is_some() && self.timestamp <= target) || aim < start {
                break found;
            }
            (aim, back) = (
                if aim > start { (aim - back).max(start) } else { start - STEP_BACK },
                back.saturating_mul(2),
            );
        };
        while let Some(medium) = found
            && self.end_of_frame(medium, start) <= target as f64
        {
            found = self.next(wanted)?;
        }
        self.held = found;
        Ok(())
    }

    /// A file rounds its times. So a frame that starts near a whole number of frames is taken to start there.
    fn end_of_frame(&self, medium: Medium, origin: i64) -> f64 {
        let duration = self.lanes[medium as usize].as_ref().and_then(|lane| match medium {
            Medium::Video => lane.track.frame_rate.map(|rate| MICROS as f64 / rate),
            _ => Some(
                MICROS as f64 * f64::from(lane.last_samples)
                    / f64::from(lane.track.audio.rate.max(1)),
            ),
        });
        let (start, duration) = (self.timestamp as f64, duration.unwrap_or(0.0));
        let frames = (start - origin as f64) / duration;
        let error = Some(frames - frames.round()).filter(|error| error.abs() <= MOST_ROUNDING);
        start - error.unwrap_or(0.0) * duration + duration
    }
}
