//! `sortie calibrate`.

use std::io::{self, Write};
use std::path::PathBuf;

use sortie::Calibration;

use crate::Result;

#[derive(clap::Args)]
pub struct Calibrate {
    /// Save the profile here, for `SET gpu.profile`, and not in the cache folder
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The GPU to measure
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    device: usize,
}

impl Calibrate {
    pub async fn run(self) -> Result<()> {
        let calibration = Calibration::run(self.device, |step| eprintln!("{step}...")).await;
        let calibration = calibration.map_err(|error| error.find_root().message().into_owned())?;
        let saved = calibration.save(self.output.as_deref());
        write!(io::stdout(), "{calibration}")?;
        Ok(writeln!(io::stdout(), "Saved as {}", saved?.display())?)
    }
}
