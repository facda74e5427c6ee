//! `rootcast sim`: one run of a scenario, or a sweep of many.
//!
//! It starts no node and has nothing to leave in order, so it blocks on its output and lets
//! signals end it. Standard output holds nothing that depends on the wall clock or on the threads.

mod args;
mod built_in;
mod files;
mod in_order;
mod plain;
mod plan;
mod rows;
mod totals;

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    ops::ControlFlow,
    process::ExitCode,
    sync::Arc,
    thread,
};

use rootcast_sim::{RunProgress, RunSummary, SimRun};

pub use self::args::SimArgs;
use self::{
    files::OutputFiles,
    plan::{SweepCase, SweepPlan},
    rows::Format,
    totals::SweepTotals,
};
use crate::{failure::Failure, progress::progress_bar};

/// The steps of a single run's progress bar, in each stage.
const STEPS: u64 = 1000;

pub fn run(args: &SimArgs, json: bool) -> Result<ExitCode, Failure> {
    let format = match (json, args.csv) {
        (true, true) => return Err(Failure::Usage("give --json or --csv, not both".into())),
        (true, false) => Format::Json,
        (false, true) => Format::Csv,
        (false, false) => Format::Plain,
    };
    let plan = SweepPlan::new(args)?;
    let files = OutputFiles::open(args, &plan)?;
    let all_kept = if plan.is_sweep {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        sweep(Arc::new(plan), args.jobs.map_or_else(cores, usize::from), format)?
    } else {
        single(&plan, files, format)?
    };
    Ok(if all_kept { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns whether every promise was kept.
fn single(plan: &SweepPlan, files: OutputFiles, format: Format) -> Result<bool, Failure> {
    let case = plan.first_case();
    let scenario = plan.scenario(&case)?;
    let bar = progress_bar(STEPS, "{msg:10} {wide_bar} {percent:>3}% {elapsed}");
    let mut shown = "";
    let run = rootcast_sim::run(&scenario, case.seed, |RunProgress { stage, done }| {
        if stage != shown {
            bar.set_message(stage);
            shown = stage;
        }
        bar.set_position((done * STEPS as f64) as u64);
    });
    drop(bar);

    let title = title(plan, &case);
    let saved = files.write(&title, &scenario, &run);
    let text = match format {
        Format::Plain => Ok(plain::summary(&title, &scenario, plan.is_swarm, &run.summary).into()),
        _ => rows::line(format, plan, &case, &run.summary, true),
    };
    let printed = print(text);
    report_violations(plan, &case, &run.summary);
    let is_kept = run.summary.violations.is_empty();
    // The process ends next, and freeing a large cluster piece by piece takes a long time.
    std::mem::forget(run);
    saved.and(printed).map(|_| is_kept)
}

/// Returns whether every promise was kept, in the runs that were made before the output closed.
fn sweep(plan: Arc<SweepPlan>, jobs: usize, format: Format) -> Result<bool, Failure> {
    let shared = plan.clone();
    let work = move |case: SweepCase| {
        let SimRun { summary, rare, .. } =
            rootcast_sim::run(&shared.scenario(&case)?, case.seed, drop);
        Ok::<_, Failure>((case, summary, rare))
    };
    let results = in_order::map(plan.clone().cases(), jobs, work)
        .map_err(|error| Failure::Other(format!("cannot start {jobs} threads: {error}")))?;
    let bar = progress_bar(plan.runs(), "{pos}/{len} runs {wide_bar} {elapsed}, {eta} left");
    bar.tick();
    let mut totals = SweepTotals::new(plan.is_swarm);
    for result in results {
        let (case, summary, rare) = result.ok_or(Failure::Other("a run panicked".into()))??;
        let line = rows::line(format, &plan, &case, &summary, totals.runs == 0);
        totals.add(&summary, &rare);
        let printed = bar.suspend(|| {
            let printed = print(line);
            report_violations(&plan, &case, &summary);
            printed
        });
        if printed?.is_break() {
            return Ok(totals.broken == 0);
        }
        bar.inc(1);
    }
    drop(bar);
    note(&totals);
    Ok(totals.broken == 0)
}

fn title(plan: &SweepPlan, case: &SweepCase) -> String {
    let mut parts = vec![plan.name.clone()];
    parts.extend(case.overrides.iter().map(ToString::to_string));
    parts.push(format!("{}seed {}", if plan.is_swarm { "drawn by " } else { "" }, case.seed));
    parts.join(", ")
}

fn report_violations(plan: &SweepPlan, case: &SweepCase, summary: &RunSummary) {
    if !summary.violations.is_empty() {
        summary.violations.iter().for_each(|it| note(format_args!("broken promise: {it}")));
        note(format_args!("replay: {}", plan.replay_command(case)));
    }
}

fn print(text: io::Result<Vec<u8>>) -> Result<ControlFlow<()>, Failure> {
    let mut stdout = io::stdout();
    let outcome = text.and_then(|text| stdout.write_all(&text)).and_then(|()| stdout.flush());
    written(outcome, "standard output")
}

/// A closed pipe stops the output, and is not a failure.
fn written(outcome: io::Result<()>, to: impl Display) -> Result<ControlFlow<()>, Failure> {
    match outcome {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(Failure::Other(format!("cannot write to {to}: {error}"))),
    }
}

/// The data matters more than the notes, so a closed standard error stops nothing.
fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
