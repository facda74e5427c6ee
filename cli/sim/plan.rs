//! Which runs the arguments ask for, and in what order. Making a plan checks every combination of
//! values, so no run can fail on its scenario.

use std::{
    env,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::Arc,
};

use rootcast_sim::{Override, Scenario, ScenarioFile, swarm};

use super::{
    args::{SimArgs, SweepAxis},
    built_in,
};
use crate::failure::Failure;

/// Every combination is checked before the first run, so their number bounds that delay.
const MAX_COMBINATIONS: usize = 100_000;

pub struct SweepPlan {
    /// The scenario, as the command line gave it.
    pub name: String,
    pub axes: Vec<SweepAxis>,
    pub seeds: RangeInclusive<u64>,
    pub is_swarm: bool,
    pub is_sweep: bool,
    file: ScenarioFile,
    combinations: usize,
}

/// What makes one run of a plan differ from the others.
pub struct SweepCase {
    pub overrides: Vec<Override>,
    pub seed: u64,
}

impl SweepPlan {
    pub fn new(args: &SimArgs) -> Result<Self, Failure> {
        let default = args.swarm.then_some(Path::new("swarm"));
        let name = args.scenario.as_deref().or(default).ok_or_else(|| {
            let names = built_in::names();
            Failure::Usage(format!("name a scenario file, or a built-in scenario: {names}"))
        })?;
        if let Some(SweepAxis { key, .. }) =
            args.axes.iter().find(|it| args.swarm && is_drawn(&it.key))
        {
            return Err(Failure::Usage(format!("--set {key}: with --swarm the seed draws that")));
        }
        let combinations = count_combinations(&args.axes)?;
        let plan = Self {
            name: name.to_string_lossy().into_owned(),
            axes: args.axes.clone(),
            seeds: args.seeds.clone().unwrap_or(args.seed..=args.seed),
            is_swarm: args.swarm,
            is_sweep: args.seeds.is_some() || combinations > 1,
            file: open(name)?,
            combinations,
        };
        for index in 0..combinations {
            plan.file.scenario(&plan.combination(index))?;
        }
        Ok(plan)
    }

    pub fn runs(&self) -> u64 {
        let seeds = (self.seeds.end() - self.seeds.start()).saturating_add(1);
        seeds.saturating_mul(self.combinations as u64)
    }

    pub fn first_case(&self) -> SweepCase {
        SweepCase { overrides: self.combination(0), seed: *self.seeds.start() }
    }

    /// The seed changes fastest, and the first `--set` slowest.
    pub fn cases(self: Arc<Self>) -> impl Iterator<Item = SweepCase> {
        (0..self.combinations).flat_map(move |index| {
            let overrides = self.combination(index);
            self.seeds.clone().map(move |seed| SweepCase { overrides: overrides.clone(), seed })
        })
    }

    fn combination(&self, mut index: usize) -> Vec<Override> {
        let mut overrides = Vec::new();
        for SweepAxis { values, .. } in self.axes.iter().rev() {
            overrides.insert(0, values[index % values.len()].clone());
            index /= values.len();
        }
        overrides
    }

    pub fn scenario(&self, case: &SweepCase) -> Result<Scenario, Failure> {
        let scenario = self.file.scenario(&case.overrides)?;
        Ok(if self.is_swarm { swarm(&scenario, case.seed) } else { scenario })
    }

    /// The files that it was read from.
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.file.inputs()
    }

    /// The shell command that runs this case alone, from the same working directory.
    pub fn replay_command(&self, case: &SweepCase) -> String {
        let program = env::args_os().next().unwrap_or("rootcast".into());
        // The name of a file may look like a flag.
        let folder = if self.name.starts_with('-') { "./" } else { "" };
        let name = format!("{folder}{}", self.name);
        let mut words = vec![program.to_string_lossy().into_owned(), "sim".into(), name];
        words.extend(case.overrides.iter().flat_map(|it| ["--set".into(), it.to_string()]));
        words.extend(self.is_swarm.then(|| "--swarm".into()));
        words.extend(["--seed".into(), case.seed.to_string()]);
        // Only a NUL cannot be quoted, and no argument holds one.
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}

/// Whether a swarm draws this key from its seed, and ignores the scenario's value.
fn is_drawn(key: &str) -> bool {
    matches!(
        key.split('.').collect::<Vec<_>>()[..],
        ["guests" | "direct_rate"]
            | ["churn" | "faults", ..]
            | ["network", "jitter" | "loss" | "repeat" | "reorder"]
            | ["topics", .., "median_stay" | "median_absence"]
    )
}

fn count_combinations(axes: &[SweepAxis]) -> Result<usize, Failure> {
    let mut combinations = 1usize;
    for (at, SweepAxis { key, values }) in axes.iter().enumerate() {
        let refuse = |cause: String| Err(Failure::Usage(format!("--set {key}: {cause}")));
        if axes[..at].iter().any(|earlier| earlier.key == *key) {
            return refuse(
                "the key is set twice; list its values in one --set, with commas".into(),
            );
        }
        combinations = combinations.saturating_mul(values.len());
        if combinations > MAX_COMBINATIONS {
            return refuse(format!("past the limit of {MAX_COMBINATIONS} combinations of values"));
        }
    }
    Ok(combinations)
}

/// A file takes precedence over a built-in scenario of the same name. A folder does not.
fn open(path: &Path) -> Result<ScenarioFile, Failure> {
    let name = path.to_string_lossy();
    let is_missing = matches!(path.try_exists(), Ok(false));
    match built_in::text(&name) {
        Some(text) if is_missing || path.is_dir() => Ok(ScenarioFile::parse(&name, text)?),
        None if is_missing => Err(Failure::Usage(format!(
            "{name:?} is neither a file nor a built-in scenario: {}",
            built_in::names()
        ))),
        _ => Ok(ScenarioFile::read(path)?),
    }
}
