//! Collects what a session's GPU operators do, for a picture of it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use datafusion::execution::TaskContext;
use parking_lot::Mutex;

use super::chart::{Lane, Mark, Shade, draw};
use crate::device::{Activity, Span, Stream, Trace};
use crate::error::Result;

/// Records each upload, kernel and download of a session's queries, and draws them beside the cost
/// model's prediction. Recording slows a query a little.
///
/// ```
/// # use std::sync::Arc;
/// # use datafusion::{execution::SessionStateBuilder, prelude::*};
/// # use sortie::{SessionStateBuilderExt, Timeline};
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// let timeline = Arc::new(Timeline::default());
/// let config = SessionConfig::new().with_extension(Arc::clone(&timeline));
/// let state = SessionStateBuilder::new().with_config(config).with_default_features().with_gpu();
/// let context = SessionContext::new_with_state(state.build());
///
/// context.sql("SET gpu.placement = require").await?;
/// context.sql("SELECT * FROM range(1000) ORDER BY value % 7").await?.collect().await?;
/// assert!(timeline.take_svg()?.is_some_and(|svg| svg.contains("GpuSortExec")));
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Timeline {
    tracks: Mutex<Vec<Arc<Track>>>,
}

/// One partition of one operator.
pub struct Track {
    name: &'static str,
    started: Instant,
    trace: Arc<Trace>,
    prediction: OnceLock<Prediction>,
}

struct Prediction {
    made: Instant,
    /// The seconds that the upload, the work on the device and the download should take.
    stages: [f64; 3],
    /// Whether they begin where those of the GPU operator below end.
    follows_input: bool,
}

impl Timeline {
    pub(super) fn of(context: &TaskContext) -> Option<Arc<Timeline>> {
        context.session_config().get_extension()
    }

    /// Records the work of `stream` and its siblings, if the session has a timeline. Waits for the
    /// device.
    pub(super) fn follow(
        context: &TaskContext,
        name: &'static str,
        started: Instant,
        stream: &Stream,
    ) -> Result<Option<Arc<Track>>> {
        let Some(timeline) = Self::of(context) else { return Ok(None) };
        let (trace, prediction) = (stream.start_trace()?, OnceLock::new());
        let track = Arc::new(Track { name, started, trace, prediction });
        timeline.tracks.lock().push(Arc::clone(&track));
        Ok(Some(track))
    }

    /// Draws what was recorded since the last call, or `None` if nothing used the GPU. It waits for
    /// the device, so call it once the queries have ended.
    pub fn take_svg(&self) -> Result<Option<String>> {
        let mut tracks = std::mem::take(&mut *self.tracks.lock());
        let Some(origin) = tracks.iter().map(|track| track.started).min() else { return Ok(None) };
        tracks.sort_by_key(|track| track.prediction.get().map(|prediction| prediction.made));
        let mut predicted_end = 0.0;
        let lanes =
            tracks.iter().map(|track| Ok((track.name, track.lanes(origin, &mut predicted_end)?)));
        Ok(Some(draw(&lanes.collect::<Result<Vec<_>>>()?)))
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeline").finish_non_exhaustive()
    }
}

impl Track {
    pub fn predict(&self, stages: [f64; 3], follows_input: bool) {
        self.prediction.get_or_init(|| Prediction { made: Instant::now(), stages, follows_input });
    }

    /// The prediction, and then each stream. `clock` is where the last prediction ended.
    fn lanes(&self, origin: Instant, clock: &mut f64) -> Result<Vec<Lane>> {
        let seconds = |moment: Instant| moment.duration_since(origin).as_secs_f64();
        let mut marks = Vec::new();
        if let Some(Prediction { stages, follows_input, .. }) = self.prediction.get() {
            *clock = if *follows_input { *clock } else { seconds(self.started) };
            for (shade, length) in Shade::ALL.into_iter().zip(stages).filter(|(_, it)| **it > 0.0) {
                marks.push(Mark { name: shade.name(), shade, seconds: *clock..*clock + length });
                *clock += length;
            }
        }
        let mut lanes = vec![Lane { name: "predicted".to_string(), marks }];

        for Span { stream, activity, start, end } in self.trace.take()? {
            if stream + 1 == lanes.len() {
                lanes.push(Lane { name: format!("stream {}", stream + 1), marks: Vec::new() });
            }
            let (shade, name) = match activity {
                Activity::Upload => (Shade::Upload, Shade::Upload.name()),
                Activity::Kernel(name) => (Shade::Kernels, name),
                Activity::Download => (Shade::Download, Shade::Download.name()),
            };
            let seconds = seconds(start)..seconds(end);
            lanes[stream + 1].marks.push(Mark { name, shade, seconds });
        }
        lanes.retain(|lane| !lane.marks.is_empty());
        Ok(lanes)
    }
}
