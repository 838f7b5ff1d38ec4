//! From frames to the packets of an output.

use natptr::Result;

use super::Settings;
use super::choices::{audio_encoder, video_encoder};
use crate::native::codec::{Content, Encoder};
use crate::native::output::Output;
use crate::native::picture::{Picture, Scaler};
use crate::native::raw_frame::RawFrame;
use crate::native::sound::{Queue, Resampler, Sound};
use crate::native::{Ratio, ff, invalid};
use crate::{FormatContext, Packet};

/// For a codec that takes any number of samples, a packet has about so many values.
const VALUES_IN_A_PACKET: i32 = 8192;

/// One stream that is encoded.
struct Lane {
    encoder: Encoder,
    index: i32,
    frame: RawFrame,
}

/// Sound on its way to an encoder.
struct Sounds {
    resampler: Resampler,
    queue: Queue,
    samples_per_frame: i32,
    encoded_samples: i64,
}

struct Writer<'a> {
    output: Output<'a>,
    time_bases: Vec<Ratio>,
    interleaves: bool,
    packet: Packet,
}

pub(super) struct Encoding<'a> {
    pub(super) frame_number: i64,
    video: Option<(Lane, Scaler)>,
    audio: Option<(Lane, Sounds)>,
    /// For each stream that is copied: its index and time base in the input, and its index here.
    copied: Vec<(i32, Ratio, i32)>,
    writer: Writer<'a>,
}

impl<'a> Writer<'a> {
    fn begin(mut output: Output<'a>, settings: &Settings, video: Option<i32>) -> Result<Self> {
        if let Some(index) = video.filter(|_| settings.display_rotation != 0.0) {
            output.rotate(index, settings.display_rotation)?;
        }
        let (packet, time_bases) =
            (Packet::new()?, output.begin(&settings.options, &settings.metadata)?);
        Ok(Self {
            output,
            interleaves: settings.interleaved && time_bases.len() > 1,
            time_bases,
            packet,
        })
    }

    fn write(&mut self, index: i32, time_base: Ratio) -> Result<()> {
        self.packet.set_stream_index(index).rescale(time_base, self.time_bases[index as usize])?;
        self.output.write(&mut self.packet, self.interleaves)
    }

    /// Encodes the lane's frame at that time, or with `None` all that its encoder holds.
    fn encode(&mut self, lane: &mut Lane, ticks: Option<i64>) -> Result<()> {
        let frame =
            ticks.map(|ticks| lane.frame.set_ticks(ticks).map(|()| &mut lane.frame)).transpose()?;
        lane.encoder.send(frame)?;
        // A packet that was left in the encoder would make it refuse the next frame.
        let mut outcome = Ok(());
        while lane.encoder.receive(&mut self.packet)? {
            outcome = outcome.and_then(|()| self.write(lane.index, lane.encoder.time_base));
        }
        outcome
    }
}

impl Sounds {
    /// Takes `sound`, or with `None` the end.
    fn add(
        &mut self,
        sound: Option<&Sound<'_>>,
        lane: &mut Lane,
        writer: &mut Writer<'_>,
    ) -> Result<()> {
        let Content::Audio(audio) = lane.encoder.content else { return Ok(()) };
        match sound {
            Some(sound) if sound.audio == audio => self.queue.push(sound)?,
            _ if self.resampler.import(sound, audio, &mut lane.frame)? => {
                self.queue.push(&Sound::of(&lane.frame)?)?
            }
            _ => {}
        }
        let least = if sound.is_some() { self.samples_per_frame } else { 1 };
        while let queued = self.queue.len()?
            && queued >= least
        {
            let count = queued.min(self.samples_per_frame);
            self.queue.pop(count, &mut lane.frame)?;
            self.encoded_samples += i64::from(count);
            writer.encode(lane, Some(self.encoded_samples - i64::from(count)))?;
        }
        Ok(())
    }
}

impl<'a> Encoding<'a> {
    pub(super) fn of_frames(mut output: Output<'a>, settings: &mut Settings) -> Result<Self> {
        let (video, audio) = (video_encoder(&output, settings)?, audio_encoder(&output, settings)?);
        let mut add_lane = |encoder: Encoder, metadata| {
            Ok::<_, natptr::Error>(Lane {
                index: output.add_encoded(&encoder, metadata)?,
                encoder,
                frame: RawFrame::new()?,
            })
        };
        let video = video
            .map(|it| add_lane(it, &settings.video_metadata))
            .transpose()?
            .map(|lane| (lane, Scaler::new()));
        let audio = match audio.map(|it| (it.content, it)) {
            Some((Content::Audio(audio), encoder)) => {
                let samples_per_frame = match encoder.samples_per_frame()? {
                    ..=1 => (VALUES_IN_A_PACKET / audio.channels).max(1),
                    count => count,
                };
                let sounds = Sounds {
                    resampler: Resampler::new(),
                    queue: Queue::new(audio)?,
                    samples_per_frame,
                    encoded_samples: 0,
                };
                Some((add_lane(encoder, &settings.audio_metadata)?, sounds))
            }
            _ if video.is_none() => {
                return Err(invalid("the recorder has neither a size nor channels"));
            }
            _ => None,
        };
        let writer = Writer::begin(output, settings, video.as_ref().map(|(lane, _)| lane.index))?;
        Ok(Self { frame_number: 0, video, audio, copied: Vec::new(), writer })
    }

    pub(super) fn of_packets(
        mut output: Output<'a>,
        settings: &Settings,
        input: &FormatContext<'_>,
    ) -> Result<Self> {
        let (mut copied, mut video) = (Vec::new(), None);
        for (kind, is_wanted, metadata) in [
            (
                ff::AVMEDIA_TYPE_VIDEO,
                settings.image_width > 0 && settings.image_height > 0,
                &settings.video_metadata,
            ),
            (ff::AVMEDIA_TYPE_AUDIO, settings.audio_channels > 0, &settings.audio_metadata),
        ] {
            if let Some(track) = input.tracks.iter().find(|track| is_wanted && track.kind == kind) {
                let index = output.add_copy(input, track.index, metadata)?;
                video = video.or((kind == ff::AVMEDIA_TYPE_VIDEO).then_some(index));
                copied.push((track.index, track.time_base, index));
            }
        }
        Ok(Self {
            frame_number: 0,
            video: None,
            audio: None,
            copied,
            writer: Writer::begin(output, settings, video)?,
        })
    }

    fn lacking(&self, what: &str, setting: &str) -> natptr::Error {
        match self.copied.is_empty() {
            true => {
                invalid(format!("the recorder has no {what}; give it {setting} before `start`"))
            }
            false => invalid("a recorder that was started with an input takes only packets"),
        }
    }

    pub(super) fn add_picture(&mut self, picture: &Picture<'_>, flags: i32) -> Result<()> {
        let Some((lane, scaler)) = &mut self.video else {
            return Err(self.lacking("video", "a width and a height"));
        };
        if let Content::Video { shape, .. } = lane.encoder.content {
            scaler.import(picture, shape, flags, &mut lane.frame)?;
        }
        self.frame_number += 1;
        self.writer.encode(lane, Some(self.frame_number - 1))
    }

    pub(super) fn add_sound(&mut self, sound: &Sound<'_>) -> Result<()> {
        let Some((lane, sounds)) = &mut self.audio else {
            return Err(self.lacking("sound", "channels"));
        };
        sounds.add(Some(sound), lane, &mut self.writer)
    }

    pub(super) fn add_packet(&mut self, packet: &Packet) -> Result<()> {
        if self.copied.is_empty() {
            return Err(invalid("packets need a recorder that `start_with` has given their input"));
        }
        let Some(&(_, time_base, index)) =
            self.copied.iter().find(|(from, ..)| *from == packet.stream_index())
        else {
            return Ok(());
        };
        self.writer.packet = packet.share()?;
        self.writer.write(index, time_base)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.writer.output.flush(self.writer.interleaves)
    }

    /// Takes every step, so that as much as possible is saved, and gives the first error.
    pub(super) fn finish(mut self) -> Result<()> {
        let writer = &mut self.writer;
        let video = self.video.as_mut().map_or(Ok(()), |(lane, _)| writer.encode(lane, None));
        let audio = self.audio.as_mut().map_or(Ok(()), |(lane, sounds)| {
            sounds.add(None, lane, writer).and_then(|()| writer.encode(lane, None))
        });
        video.and(audio).and(writer.output.end())
    }
}
