//! The `gpu.` options.

use std::any::Any;
use std::path::PathBuf;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

/// Where operators run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// On the GPU where that is expected to be faster.
    #[default]
    Auto,
    /// On the GPU wherever it can do the work.
    Always,
    /// As `Always`, but a sort, window, median, ordered aggregate, `array_sort` or `bfs` that would
    /// run on the CPU is an error that says why.
    Require,
    /// Everything runs on the CPU, with the same answers.
    Never,
}

const PLACEMENTS: [(&str, Placement); 4] = [
    ("auto", Placement::Auto),
    ("always", Placement::Always),
    ("require", Placement::Require),
    ("never", Placement::Never),
];

/// The options that SQL reaches as `SET gpu.placement = require` and `SHOW gpu.placement`.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionConfig;
/// use sortie::{GpuOptions, Placement, SessionStateBuilderExt};
///
/// let mut options = GpuOptions::default();
/// options.placement = Placement::Require;
/// options.memory_limit = Some(8 << 30);
/// let config = SessionConfig::new().with_option_extension(options.clone());
/// let state = SessionStateBuilder::new().with_config(config).with_gpu().build();
/// assert_eq!(state.config_options().extensions.get(), Some(&options));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GpuOptions {
    /// Where operators run.
    pub placement: Placement,
    /// The bytes that this process may hold on each device. `None` is nine tenths of what other
    /// programs leave free.
    pub memory_limit: Option<usize>,
    /// The bytes of pinned host memory, results included, past which transfers use slower, pageable
    /// memory. `None` is a quarter of the host's memory.
    pub pinned_limit: Option<usize>,
    /// The devices to use, as CUDA counts them. `None` is all.
    pub devices: Option<Vec<usize>>,
    /// About how many rows make one copy over the link. 0 leaves it to the cost model.
    pub chunk_rows: usize,
    /// The file that `sortie calibrate` wrote. `None` is the one in the user's cache folder, or
    /// defaults if there is none.
    pub profile: Option<PathBuf>,
    /// Whether concurrent scans of a Parquet file share its reads and uploads.
    pub share_scans: bool,
    /// The bytes of each device's memory in which scanned columns are kept for later queries. They count
    /// toward `memory_limit`, and are given up whenever a query needs them. 0 keeps none.
    pub cache_limit: usize,
}

impl Default for GpuOptions {
    fn default() -> GpuOptions {
        GpuOptions {
            placement: Placement::Auto,
            memory_limit: None,
            pinned_limit: None,
            devices: None,
            chunk_rows: 0,
            profile: None,
            share_scans: true,
            cache_limit: 0,
        }
    }
}

impl ConfigExtension for GpuOptions {
    const PREFIX: &'static str = "gpu";
}

impl ExtensionOptions for GpuOptions {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let invalid =
            |wanted: &str| config_datafusion_err!("gpu.{key} must be {wanted}, not '{value}'");
        let value = value.trim();
        let is = |word: &str| value.eq_ignore_ascii_case(word);
        let size = || match is("auto") {
            true => Ok(None),
            false => SessionContext::parse_capacity_limit(key, value)
                .map(Some)
                .map_err(|_| invalid("auto or a size such as '512K', '100M' or '8G'")),
        };
        match key {
            "placement" => {
                let found = PLACEMENTS.iter().find(|(name, _)| is(name));
                self.placement = found.ok_or_else(|| invalid("auto, always, require or never"))?.1;
            }
            "memory_limit" => self.memory_limit = size()?,
            "pinned_limit" => self.pinned_limit = size()?,
            "cache_limit" => {
                self.cache_limit = SessionContext::parse_capacity_limit(key, value)
                    .map_err(|_| invalid("0 or a size such as '512K', '100M' or '8G'"))?
            }
            "devices" if is("all") => self.devices = None,
            "devices" => {
                let numbers = value.split(',').map(|number| number.trim().parse());
                let numbers = numbers.collect::<Result<_, _>>();
                self.devices = Some(numbers.map_err(|_| invalid("all or a list such as '0,2'"))?);
            }
            "chunk_rows" => {
                self.chunk_rows = value.parse().map_err(|_| invalid("a number of rows"))?
            }
            "profile" => self.profile = (!is("auto")).then(|| value.into()),
            "share_scans" if is("true") || is("false") => self.share_scans = is("true"),
            "share_scans" => return Err(invalid("true or false")),
            _ => {
                let known: Vec<_> = self.entries().into_iter().map(|entry| entry.key).collect();
                return config_err!("there is no option gpu.{key}; there are {}", known.join(", "));
            }
        }
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let placement = PLACEMENTS.iter().find(|(_, placement)| *placement == self.placement);
        let placement = placement.expect("every placement has a name").0;
        let devices = self.devices.as_ref().map_or("all".to_string(), |devices| {
            devices.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
        });
        let profile =
            self.profile.as_ref().map_or("auto".into(), |path| path.display().to_string());
        let cache_limit =
            if self.cache_limit == 0 { "0".to_string() } else { show_size(Some(self.cache_limit)) };
        let entries = [
            (
                "placement",
                placement.to_string(),
                "Where operators run: auto, always, require or never",
            ),
            ("memory_limit", show_size(self.memory_limit), "Memory that may be held on each GPU"),
            ("pinned_limit", show_size(self.pinned_limit), "Pinned host memory, results included"),
            ("devices", devices, "The GPUs to use: all, or a list such as '0,2'"),
            ("chunk_rows", self.chunk_rows.to_string(), "Rows in one copy; 0 is automatic"),
            ("profile", profile, "The file that `sortie calibrate` wrote, or auto"),
            ("share_scans", self.share_scans.to_string(), "Concurrent scans share their uploads"),
            ("cache_limit", cache_limit, "Memory of each GPU that keeps scanned columns"),
        ];
        // With the prefix, or SHOW would not find them.
        let entry = |(key, value, description)| ConfigEntry {
            key: format!("gpu.{key}"),
            value: Some(value),
            description,
        };
        entries.map(entry).into()
    }
}

/// In the form that `set` reads.
pub fn show_size(bytes: Option<usize>) -> String {
    let Some(bytes) = bytes else { return "auto".to_string() };
    let whole = [("G", 1 << 30), ("M", 1 << 20)].into_iter().find(|(_, size)| bytes % size == 0);
    let (unit, size) = whole.unwrap_or(("K", 1 << 10));
    format!("{}{unit}", bytes as f64 / size as f64)
}
