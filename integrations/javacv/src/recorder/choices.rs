//! The encoders that a recorder's settings stand for. The defaults give the same bytes as JavaCV's.

use natptr::Result;

use super::Settings;
use crate::Options;
use crate::native::codec::{Codec, Content, Encoder};
use crate::native::output::Output;
use crate::native::picture::Shape;
use crate::native::sound::Audio;
use crate::native::{Ratio, ff, invalid};

/// H.263 has only these.
const H263_SIZES: [(i32, i32); 5] = [(128, 96), (176, 144), (352, 288), (704, 576), (1408, 1152)];

type Fields = Vec<(&'static str, i64)>;

/// What video and sound have in common.
fn common(
    output: &Output<'_>,
    bit_rate: i32,
    quality: f64,
    options: &Options,
) -> (Fields, Options) {
    let (mut fields, mut options) = (vec![("b", bit_rate.into())], options.clone());
    let mut flags = if output.needs_global_header { ff::AV_CODEC_FLAG_GLOBAL_HEADER } else { 0 };
    // A codec reads its quality from one of the two.
    if quality >= 0.0 {
        flags |= ff::AV_CODEC_FLAG_QSCALE;
        fields.push(("global_quality", (quality * f64::from(ff::FF_QP2LAMBDA)).round() as i64));
        options.entry("crf".into()).or_insert_with(|| quality.to_string());
    }
    fields.push(("flags", flags.into()));
    (fields, options)
}

fn first_set(id: i32, usual: i32) -> i32 {
    if id == ff::AV_CODEC_ID_NONE { usual } else { id }
}

/// `None` for an output without video. It adjusts the size in `settings`.
pub(super) fn video_encoder(output: &Output<'_>, it: &mut Settings) -> Result<Option<Encoder>> {
    let id = first_set(it.video_codec, output.video_codec);
    if it.image_width <= 0 || it.image_height <= 0 {
        return Ok(None);
    } else if !(it.frame_rate > 0.0 && it.frame_rate.is_finite()) {
        return Err(invalid(format!("a video cannot have the frame rate {}", it.frame_rate)));
    }
    let codec = Codec::find(&it.video_codec_name, id, ff::AVMEDIA_TYPE_VIDEO, true)?;
    if it.image_width % 2 == 1 {
        let (width, height) = (i64::from(it.image_width), i64::from(it.image_height));
        (it.image_width, it.image_height) =
            (it.image_width.saturating_add(1), (((width + 1) * height + width / 2) / width) as i32);
    }
    let mut size = (it.image_width, it.image_height);
    if codec.id == ff::AV_CODEC_ID_H263 {
        size = H263_SIZES
            .into_iter()
            .find(|fits| size.0 <= fits.0 && size.1 <= fits.1)
            .unwrap_or(H263_SIZES[4]);
    }
    let usual_format = match codec.id {
        ff::AV_CODEC_ID_RAWVIDEO
        | ff::AV_CODEC_ID_PNG
        | ff::AV_CODEC_ID_HUFFYUV
        | ff::AV_CODEC_ID_FFV1 => ff::AV_PIX_FMT_BGRA,
        ff::AV_CODEC_ID_JPEGLS => ff::AV_PIX_FMT_BGR24,
        ff::AV_CODEC_ID_MJPEG | ff::AV_CODEC_ID_MJPEGB => ff::AV_PIX_FMT_YUVJ420P,
        _ => ff::AV_PIX_FMT_YUV420P,
    };
    let format = if it.pixel_format >= 0 {
        it.pixel_format
    } else {
        preferred(&[usual_format], &codec.formats()?)
    };
    let distance = |rate: &Ratio| (rate.value().unwrap_or(0.0) - it.frame_rate).abs();
    let nearest_rate = codec
        .frame_rates()?
        .into_iter()
        .min_by(|one, other| distance(one).total_cmp(&distance(other)));
    let rate = nearest_rate.map_or_else(|| Ratio::of_rate(it.frame_rate), Ok)?;

    let (mut fields, options) =
        common(output, it.video_bitrate, it.video_quality, &it.video_options);
    fields.extend(match codec.id {
        ff::AV_CODEC_ID_MPEG1VIDEO => Some(("mbd", 2)),
        ff::AV_CODEC_ID_MPEG2VIDEO => Some(("bf", 2)),
        ff::AV_CODEC_ID_H264 => Some(("profile", ff::AV_PROFILE_H264_CONSTRAINED_BASELINE.into())),
        _ => None,
    });
    let asked = [
        ("g", it.gop_size),
        ("bf", it.max_b_frames),
        ("trellis", it.trellis),
        ("profile", it.video_profile),
    ];
    fields.extend(
        asked
            .into_iter()
            .filter(|&(_, value)| value >= 0)
            .map(|(name, value)| (name, value.into())),
    );
    let aspect_ratio =
        (it.aspect_ratio > 0.0).then(|| Ratio::near(it.aspect_ratio, 255)).transpose()?;
    let content =
        Content::Video { shape: Shape { width: size.0, height: size.1, format }, aspect_ratio };
    Encoder::open(&codec, content, rate.inverse(), &fields, &options).map(Some)
}

/// `None` for an output without sound.
pub(super) fn audio_encoder(output: &Output<'_>, it: &Settings) -> Result<Option<Encoder>> {
    if it.audio_channels <= 0 || it.sample_rate <= 0 {
        return Ok(None);
    }
    let id = first_set(it.audio_codec, output.audio_codec);
    let codec = Codec::find(&it.audio_codec_name, id, ff::AVMEDIA_TYPE_AUDIO, true)?;
    let usual = || {
        Ok::<_, natptr::Error>(preferred(
            &[ff::AV_SAMPLE_FMT_S16, ff::AV_SAMPLE_FMT_FLTP],
            &codec.formats()?,
        ))
    };
    let format = if it.sample_format >= 0 { it.sample_format } else { usual()? };
    // A grabber gives 0 for a bit rate that it does not know.
    let bit_rate =
        if it.audio_bitrate > 0 { it.audio_bitrate } else { Settings::default().audio_bitrate };
    let (fields, options) = common(output, bit_rate, it.audio_quality, &it.audio_options);
    let audio = Audio { format, rate: it.sample_rate, channels: it.audio_channels };
    Encoder::open(&codec, Content::Audio(audio), Ratio(1, audio.rate), &fields, &options).map(Some)
}

/// The first of `liked` that is allowed, or else the codec's own first choice.
fn preferred(liked: &[i32], allowed: &[i32]) -> i32 {
    *liked.iter().find(|format| allowed.contains(format)).or(allowed.first()).unwrap_or(&liked[0])
}
