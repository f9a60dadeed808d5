//! Saved profiles, and the machine that the cost model sees at this moment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;
use std::{fs, io, thread};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::admission::permits_on;
use crate::cost::{Device, Machine, Profile, Room};
use crate::device::{self, Attributes};
use crate::error::{Error, Result};

const VERSION: u64 = 1;
/// A profile takes 2 KiB, so a larger file is some other file.
const MOST_BYTES: u64 = 1 << 20;

/// The loaded profiles by device and named file, each with the file's modification time.
type Known = HashMap<(Option<usize>, Option<PathBuf>), (Option<SystemTime>, Arc<Profile>)>;
static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

/// A profile as its file has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved {
    version: u64,
    pub gpu: String,
    #[serde(flatten)]
    pub profile: Profile,
}

impl Saved {
    pub fn new(gpu: String, profile: Profile) -> Saved {
        Saved { version: VERSION, gpu, profile }
    }

    /// Writes the profile to `path`, or else to the user's cache, and returns the path. A query
    /// that reads the file meanwhile sees either the old profile or the new.
    pub fn write(&self, path: Option<&Path>) -> Result<PathBuf> {
        let path = path.map(Path::to_path_buf).or_else(|| cached_path(&self.gpu));
        let path = path.ok_or_else(|| Error::Profile("this user has no cache folder".into()))?;
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let unfinished = path.with_added_extension(std::process::id().to_string());
            fs::write(&unfinished, serde_json::to_string_pretty(self)? + "\n")?;
            fs::rename(&unfinished, &path).inspect_err(|_| drop(fs::remove_file(&unfinished)))
        };
        let failed = |error| Error::Profile(format!("cannot write {}: {error}", path.display()));
        write().map_err(failed)?;
        KNOWN.lock().clear();
        Ok(path)
    }

    /// Reads and validates a profile. An error's text completes the sentence "the profile ...".
    fn read(path: &Path, gpu: Option<&str>) -> Result<Profile, String> {
        let unreadable = |error: io::Error| format!("cannot be read: {error}");
        let file = fs::metadata(path).map_err(unreadable)?;
        if !file.is_file() || file.len() > MOST_BYTES {
            return Err("is not a file that `sortie calibrate` wrote".to_string());
        }
        let damaged = |error: serde_json::Error| format!("is damaged: {error}");
        let text = fs::read_to_string(path).map_err(unreadable)?;
        let json: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(damaged)?;
        if let Some(version) = json["version"].as_u64().filter(|version| *version > VERSION) {
            return Err(format!("is of format {version}, and this release reads up to {VERSION}"));
        }
        let saved = Saved::deserialize(&json).map_err(damaged)?;
        if let Some(name) = out_of_range("", &json) {
            return Err(format!("is damaged: its {name} is out of range"));
        }
        match gpu.filter(|gpu| *gpu != saved.gpu) {
            Some(gpu) => Err(format!("is for another GPU: {}, not {gpu}", saved.gpu)),
            None => Ok(saved.profile),
        }
    }
}

/// Finds the name of a number in `value` that would break the model's arithmetic.
fn out_of_range<'a>(name: &'a str, value: &'a Value) -> Option<&'a str> {
    match value {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| out_of_range(name, value)),
        _ => value.as_f64().filter(|number| !(1e-18..1e18).contains(number)).map(|_| name),
    }
}

fn cached_path(gpu: &str) -> Option<PathBuf> {
    let name = gpu.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    Some(dirs::cache_dir()?.join("sortie").join(name + ".json"))
}

pub fn assumed_profile(attributes: &Attributes) -> Profile {
    let Attributes { multiprocessors, blocks, threads, registers, shared_bytes, .. } = *attributes;
    Profile::assumed_for(Device {
        multiprocessors,
        room: Room { blocks, threads, registers, shared_bytes },
        cache_bytes: attributes.cache_bytes,
        bandwidth: 0.9 * attributes.memory_bandwidth,
    })
}

/// Returns the state of `device`, with the profile in `file`, or the cached or assumed one. It
/// never starts the CUDA driver, and assumes an H100 until something else has.
pub fn machine(device: usize, file: Option<&Path>) -> Result<Machine> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    Ok(Machine {
        profile: profile(device::has_started().then_some(device), file)?,
        cores: *CORES as f64,
        has_context: device::is_open(device),
        free_pinned_bytes: device::free_pinned_bytes() as f64,
        neighbours: permits_on(device) as f64,
    })
}

/// Loads a profile. The cache folder is read once per device, and a named file when it changes.
fn profile(device: Option<usize>, file: Option<&Path>) -> Result<Arc<Profile>> {
    let changed = file.and_then(|file| fs::metadata(file).and_then(|file| file.modified()).ok());
    let (key, mut known) = ((device, file.map(Path::to_path_buf)), KNOWN.lock());
    if let Some((_, profile)) = known.get(&key).filter(|(read, _)| *read == changed) {
        return Ok(Arc::clone(profile));
    }
    let attributes = device.and_then(|device| Attributes::of(device).ok());
    let profile = Arc::new(match (file, &attributes) {
        (None, None) => Profile::default(),
        (None, Some(attributes)) => {
            cached(attributes).unwrap_or_else(|| assumed_profile(attributes))
        }
        (Some(file), _) => {
            let gpu = attributes.as_ref().map(|attributes| attributes.model.as_str());
            Saved::read(file, gpu).map_err(|problem| {
                let file = file.display();
                Error::Profile(format!(
                    "the profile {file} {problem}. Write it anew with `sortie calibrate --output`, \
                     or run `SET gpu.profile = auto`."
                ))
            })?
        }
    });
    known.insert(key, (changed, Arc::clone(&profile)));
    Ok(profile)
}

/// Reads the cached profile. A bad one only logs a warning, since the user did not name the file.
fn cached(attributes: &Attributes) -> Option<Profile> {
    let path = cached_path(&attributes.model).filter(|path| path.exists())?;
    let warn = |problem: &String| {
        let path = path.display();
        log::warn!("the profile {path} {problem}. Defaults serve until you run `sortie calibrate`");
    };
    Saved::read(&path, Some(&attributes.model)).inspect_err(warn).ok()
}
