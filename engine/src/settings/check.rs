//! Settings that are out of range, or that contradict each other.

use super::{
    Setting,
    SettingValue::{Bytes, Time},
    Settings, grace_for,
    table::HOUR,
};

/// Why a node cannot start with some settings. Its text names them, and their values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct BadSettings {
    /// The settings that take part, with the likeliest culprit first.
    pub names: Vec<&'static str>,
    /// What is wrong.
    pub reason: String,
}

const DOOM: &str = "`heartbeat` + `max_resend_timeout` x `max_tries`";
const KILL: &str = "`heartbeat` + `max_resend_timeout` x `max_tries` x `fatal_lost_messages`";

/// The settings that take part are those that the reason names, in its order.
fn require(holds: bool, reason: String) -> Result<(), BadSettings> {
    let names = reason.split('`').filter_map(Setting::named).map(|setting| setting.name);
    if holds { Ok(()) } else { Err(BadSettings { names: names.collect(), reason }) }
}

impl Settings {
    /// Whether an engine can run with these at all. The simulator asks no more, since finding out
    /// what a grace that is too short costs is what it is for.
    pub fn check_runnable(&self) -> Result<(), BadSettings> {
        for setting in Setting::ALL {
            let (Setting { name, range, .. }, value) = (setting, setting.get(self));
            require(range.contains(value), format!("`{name}` must be {range}, not {value}"))?;
        }
        let (min, max) = (Time(self.min_resend_timeout), Time(self.max_resend_timeout));
        require(
            self.min_resend_timeout <= self.max_resend_timeout,
            format!("`min_resend_timeout` ({min}) is above `max_resend_timeout` ({max})"),
        )?;
        let (kill, limit) = (Time(self.kill_time()), Time(HOUR));
        require(
            self.kill_time() <= HOUR,
            format!("it takes {kill} to kill a silent peer ({KILL}), past the limit of {limit}"),
        )
    }

    /// Whether a node keeps its promises with these.
    pub fn check(&self) -> Result<(), BadSettings> {
        self.check_runnable()?;
        self.check_times()?;
        self.check_sizes()
    }

    fn check_times(&self) -> Result<(), BadSettings> {
        let (grace, doom, kill) = (Time(self.grace), Time(self.doom_time()), self.kill_time());
        let (age, least) = (Time(self.retention_age), grace_for(self.doom_time()));
        require(
            self.grace >= least,
            format!(
                "`grace` ({grace}) must be at least {}, which is 1.5 times the {doom} that it \
                 takes to doom a silent peer ({DOOM}), or orphans are given up on before they move",
                Time(least)
            ),
        )?;
        require(
            self.retention_age >= self.grace,
            format!(
                "`retention_age` ({age}) is under `grace` ({grace}), so messages would be too \
                 old for the orphans that they are held for"
            ),
        )?;
        require(
            self.retention_age >= kill,
            format!(
                "`retention_age` ({age}) is under the {} that it takes to kill a silent peer \
                 ({KILL}), so a peer that still counts as alive could lose messages",
                Time(kill)
            ),
        )?;
        let (idle, heartbeat) = (Time(self.idle_timeout), Time(self.heartbeat));
        require(
            self.idle_timeout >= self.heartbeat,
            format!(
                "`idle_timeout` ({idle}) is under `heartbeat` ({heartbeat}), so links would be \
                 dropped between two heartbeats"
            ),
        )
    }

    fn check_sizes(&self) -> Result<(), BadSettings> {
        let (payload, budget) = (Bytes(self.max_payload), Bytes(self.retention_bytes));
        require(
            self.max_payload <= self.retention_bytes,
            format!(
                "`max_payload` ({payload}) is above `retention_bytes` ({budget}), so one message \
                 could pass the whole budget"
            ),
        )?;
        let (frame, least) = (Bytes(self.max_frame), Bytes(self.longest_frame()));
        let content = if self.max_payload >= self.max_bundle() {
            format!("`max_payload` ({payload})")
        } else {
            format!("a bundle (an eighth of `retention_bytes`, {budget}, and at most 8MiB)")
        };
        require(
            self.max_frame >= self.longest_frame(),
            format!(
                "`max_frame` ({frame}) must be at least {least}, to hold {content} and 1MiB of \
                 headers"
            ),
        )?;
        let (cache, window) = (Bytes(self.cache_bytes), Bytes(self.window_bytes));
        require(
            self.cache_bytes >= self.window_bytes,
            format!(
                "`cache_bytes` ({cache}) is under `window_bytes` ({window}), so a relay could \
                 not keep what one flow has in flight"
            ),
        )?;
        let Self { max_guests, max_connections, .. } = self;
        require(
            max_guests <= max_connections,
            format!(
                "`max_guests` ({max_guests}) is above `max_connections` ({max_connections}), and \
                 each guest takes a connection"
            ),
        )
    }
}
