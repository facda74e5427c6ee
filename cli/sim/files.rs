//! The files that one run writes. They are opened before the run, so that a bad path does not
//! waste it, and emptied only after it, so that an interrupted run leaves the last ones whole.

use std::{
    fs::{self, File, Metadata},
    io::{self, BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rootcast_sim::{Scenario, SimRun, report, write_series};

use super::{args::SimArgs, plan::SweepPlan};
use crate::failure::Failure;

#[derive(Clone, Copy)]
enum FileContent {
    Trace,
    Report,
    Series,
}

pub struct OutputFiles(Vec<(FileContent, PathBuf, File)>);

impl OutputFiles {
    pub fn open(args: &SimArgs, plan: &SweepPlan) -> Result<Self, Failure> {
        let inputs = plan.inputs().into_iter().filter_map(|path| fs::metadata(path).ok());
        let mut taken: Vec<_> = inputs.map(|input| (identity(&input), "an input")).collect();
        let mut files = Vec::new();
        for (content, flag, path) in [
            (FileContent::Trace, "--trace", &args.trace),
            (FileContent::Report, "--report", &args.report),
            (FileContent::Series, "--series", &args.series),
        ] {
            let Some(path) = path else { continue };
            let refuse = |cause| Failure::Usage(format!("{flag} {}: {cause}", path.display()));
            if plan.is_sweep {
                let cause = "it needs a single run; use --seed, and one value in each --set";
                return Err(refuse(cause.into()));
            }
            let (file, id) = open(path).map_err(|it| refuse(format!("cannot write it: {it}")))?;
            if let Some((_, other)) = taken.iter().find(|(other, _)| id.is_some() && *other == id) {
                return Err(refuse(format!("it would overwrite {other}")));
            }
            taken.push((id, flag));
            files.push((content, path.clone(), file));
        }
        Ok(Self(files))
    }

    pub fn write(self, title: &str, scenario: &Scenario, run: &SimRun) -> Result<(), Failure> {
        let write = |content, file: File| {
            if file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            let mut out = BufWriter::new(file);
            match content {
                FileContent::Trace => run.write_trace(&mut out)?,
                FileContent::Series => write_series(&run.plots(), &mut out)?,
                FileContent::Report => {
                    out.write_all(report(title, scenario, &run.summary, &run.plots()).as_bytes())?;
                }
            }
            out.flush()
        };
        self.0.into_iter().try_for_each(|(content, path, file)| {
            super::written(write(content, file), path.display()).map(drop)
        })
    }
}

/// The device and inode of a regular file. Devices and pipes have none, so outputs may share them.
type FileIdentity = Option<(u64, u64)>;

fn identity(metadata: &Metadata) -> FileIdentity {
    metadata.is_file().then(|| (metadata.dev(), metadata.ino()))
}

fn open(path: &Path) -> io::Result<(File, FileIdentity)> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    let identity = identity(&file.metadata()?);
    Ok((file, identity))
}
