//! A graph of filters, with numbered inputs and one output.

use natptr::ffi::NULL;
use natptr::jars::Class;
use natptr::{Error, ErrorKind, Result};

use super::raw_frame::RawFrame;
use super::{Ratio, allocated, check, ff, invalid, is_dry, log, text};

pub(crate) struct Graph {
    graph: ff::AVFilterGraph,
    sources: Vec<ff::AVFilterContext>,
    sink: ff::AVFilterContext,
}

/// The inputs or the outputs that a description leaves open.
struct Ends(ff::AVFilterInOut);

impl Ends {
    /// The label, the filter and the pad of each.
    fn list(&self) -> Result<Vec<(String, ff::AVFilterContext, i32)>> {
        let (mut all, mut end) = (Vec::new(), Clone::clone(&self.0));
        while !end.is_null() {
            // SAFETY: the list is ours.
            unsafe {
                all.push((text(&end.name()?), end.filter_ctx()?, end.pad_idx()?));
                end = end.next()?;
            }
        }
        Ok(all)
    }
}

impl Drop for Ends {
    fn drop(&mut self) {
        // SAFETY: the list is null or ours.
        _ = unsafe { ff::avfilter_inout_free(&mut self.0) };
    }
}

impl Graph {
    /// `source` describes what each of the `count` inputs is given. In `description`, `[1:v]` or `[1:a]` is the second input.
    pub(crate) fn new(description: &str, source: &str, count: i32, is_audio: bool) -> Result<Self> {
        log::begin()?;
        // SAFETY: this takes no argument.
        let graph = allocated(unsafe { ff::avfilter_graph_alloc() }?)?;
        let mut it = Self { graph, sources: Vec::new(), sink: ff::AVFilterContext::null() };
        let [mut inputs, mut outputs] = [(); 2].map(|()| Ends(ff::AVFilterInOut::null()));
        let (what, prefix) =
            (format!("making the filters {description:?}"), if is_audio { "a" } else { "" });
        // SAFETY: the graph is ours, and owns all its filters.
        unsafe {
            check(
                &what,
                ff::avfilter_graph_parse2((&it.graph, description, &mut inputs.0, &mut outputs.0))?,
            )?;
            let (inputs, outputs) = (inputs.list()?, outputs.list()?);
            let ([(_, last, pad)], true) = (&outputs[..], inputs.len() == count as usize) else {
                let (inputs, outputs) = (inputs.len(), outputs.len());
                return Err(invalid(format!(
                    "{what}: they have {inputs} inputs and {outputs} outputs, and not {count} and 1"
                )));
            };
            it.sink = it.add(&format!("{prefix}buffersink"), "")?;
            check(&what, ff::avfilter_link(last, *pad, &it.sink, 0)?)?;
            for _ in 0..count {
                it.sources.push(it.add(&format!("{prefix}buffer"), source)?);
            }
            for (place, (label, first, pad)) in inputs.iter().enumerate() {
                let number = label.split_once(':').and_then(|(number, _)| number.parse().ok());
                check(
                    &what,
                    ff::avfilter_link(it.source(number.unwrap_or(place as i32))?, 0, first, *pad)?,
                )?;
            }
            check(&what, ff::avfilter_graph_config(&it.graph, NULL)?)?;
        }
        Ok(it)
    }

    fn add(&self, kind: &str, arguments: &str) -> Result<ff::AVFilterContext> {
        let mut filter = ff::AVFilterContext::null();
        // SAFETY: the graph is ours, and FFmpeg is always built with its sources and sinks.
        unsafe {
            let arguments = Some(arguments).filter(|it| !it.is_empty());
            let filter_type = allocated(ff::avfilter_get_by_name(kind)?)?;
            let status = ff::avfilter_graph_create_filter((
                &mut filter,
                &filter_type,
                kind,
                arguments,
                NULL,
                &self.graph,
            ))?;
            check(format_args!("making a filter's input for {arguments:?}"), status).map(|_| filter)
        }
    }

    fn source(&self, number: i32) -> Result<&ff::AVFilterContext> {
        let missing =
            || Error::new(ErrorKind::OutOfBounds, format!("the filter has no input {number}"));
        self.sources.get(number as usize).ok_or_else(missing)
    }

    /// Takes the content of `frame`, which has to be what that input was told. `None` ends the input.
    pub(crate) fn push(&mut self, number: i32, frame: Option<&mut RawFrame>) -> Result<()> {
        let frame = frame.map(|frame| &frame.0);
        // SAFETY: the graph is configured.
        let status = unsafe {
            ff::av_buffersrc_add_frame_flags(
                self.source(number)?,
                frame,
                ff::AV_BUFFERSRC_FLAG_PUSH,
            )
        }?;
        // A filter such as `trim` may want no more.
        if status == super::AVERROR_EOF { Ok(()) } else { check("filtering", status).map(drop) }
    }

    /// Fills `frame`, and says whether there was one.
    pub(crate) fn pull(&mut self, frame: &mut RawFrame) -> Result<bool> {
        frame.clear()?;
        // SAFETY: the graph is configured, and the frame is blank.
        let status = unsafe { ff::av_buffersink_get_frame(&self.sink, &frame.0) }?;
        Ok(status >= 0 || !is_dry(status)? && check("filtering", status)? >= 0)
    }

    /// What comes out.
    pub(crate) fn describe(&self) -> Result<Outlet> {
        // SAFETY: the graph is configured. A getter of the other kind of media reads a field that is 0.
        unsafe {
            let (sink, format) = (&self.sink, ff::av_buffersink_get_format(&self.sink)?);
            let (width, height) = (ff::av_buffersink_get_w(sink)?, ff::av_buffersink_get_h(sink)?);
            let (rate, channels) =
                (ff::av_buffersink_get_sample_rate(sink)?, ff::av_buffersink_get_channels(sink)?);
            Ok(Outlet {
                time_base: Ratio::read(&ff::av_buffersink_get_time_base(sink)?)?,
                shape: super::picture::Shape { width, height, format },
                frame_rate: Ratio::read(&ff::av_buffersink_get_frame_rate(sink)?)?.value(),
                aspect_ratio: Ratio::read(&ff::av_buffersink_get_sample_aspect_ratio(sink)?)?
                    .value(),
                audio: super::sound::Audio { format, rate, channels },
            })
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Outlet {
    pub(crate) time_base: Ratio,
    pub(crate) shape: super::picture::Shape,
    pub(crate) frame_rate: Option<f64>,
    pub(crate) aspect_ratio: Option<f64>,
    pub(crate) audio: super::sound::Audio,
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        _ = unsafe { ff::avfilter_graph_free(&mut self.graph) };
    }
}
