//! Sixteen processes under random kills, stops and cuts: no promise broken, and no leak.
//!
//! It needs what `tests/faults` needs. The seed fixes the faults and their times, but not the keys
//! or the scheduling. Both variables are optional, and the length is 30 minutes by default:
//!
//! ```text
//! SOAK_LENGTH=3m SOAK_SEED=7 cargo test --release --features fault-tests --test soak -- --nocapture
//! ```

#[path = "../harness/mod.rs"]
mod harness;

mod cluster;
mod faults;
mod growth;
mod promises;
mod slot;

use std::{
    collections::BTreeMap,
    env,
    hash::{BuildHasher, RandomState},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{cluster::SoakCluster, growth::Growth};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);

#[test]
fn sixteen_processes_keep_the_promises_and_stay_flat_under_random_faults() {
    let length = env::var("SOAK_LENGTH").unwrap_or("30m".into());
    let length = humantime::parse_duration(&length).expect("SOAK_LENGTH is a time such as 30m");
    assert!(length >= Duration::from_secs(60), "SOAK_LENGTH must be a minute or more");
    let seed = match env::var("SOAK_SEED") {
        Ok(seed) => seed.parse().expect("SOAK_SEED is a whole number"),
        Err(_) => RandomState::new().hash_one(()),
    };
    println!("SOAK_SEED={seed} SOAK_LENGTH={}s", length.as_secs());

    let (mut cluster, mut growth) = (SoakCluster::start(), Growth::default());
    let (start, mut counts) = (Instant::now(), BTreeMap::<_, u32>::new());
    let mut next_sample = Duration::ZERO;
    for (at, step) in faults::plan(seed, length) {
        while next_sample < at {
            sleep(next_sample.saturating_sub(start.elapsed()));
            cluster.check();
            growth.sample(next_sample, &cluster.slots);
            next_sample += SAMPLE_INTERVAL;
        }
        sleep(at.saturating_sub(start.elapsed()));
        println!("{:7.1}s {step:?}", start.elapsed().as_secs_f64());
        cluster.apply(&step);
        *counts.entry(step.kind()).or_default() += 1;
    }

    println!("{counts:?}");
    cluster.conclude();
    growth.assert_flat(length);
}
