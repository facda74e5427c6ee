//! A node's times and limits. The engine defines them, and this is their public wrapper.

use std::{fmt, time::Duration};

use rootcast_engine::{self as engine, BadSettings, Setting, excerpt, with_settings};

use super::error::Error;

/// A node's times and limits, for [`Builder::settings`](crate::Builder::settings): a preset, and a
/// method to change each setting.
///
/// ```
/// use std::time::Duration;
///
/// let settings = rootcast::Settings::wan().retention_age(Duration::from_secs(600)).max_tries(10);
/// assert!(settings.check().is_ok());
/// ```
///
/// The nodes of a cluster may differ. But each one's `grace` must be 1.5 times the other's
/// [doom time](Self::doom_time), and each one's `max_frame` must hold the other's payloads. Two
/// nodes that do not fit refuse each other, and say what to change.
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use = "settings do nothing until a builder is given them"]
pub struct Settings(pub(crate) engine::Settings);

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $range:expr,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.0.$name = $name;
            self
        }
    )*};
}

impl Settings {
    /// The default, for any path that does not drop out for seconds. A silent peer is doomed
    /// within 1.5 s, and killed after about 10 s.
    pub fn lan() -> Self {
        Self(engine::Settings::lan())
    }

    /// For paths that drop out for seconds. A silent
    /// peer is doomed within 10 s, and killed after about 60 s.
    pub fn wan() -> Self {
        Self(engine::Settings::wan())
    }

    with_settings!(methods);

    /// The value of [`max_payload`](Self::max_payload), so that input can be checked before there is
    /// a node.
    pub fn get_max_payload(&self) -> usize {
        self.0.max_payload
    }

    /// The longest time until a silent peer is doomed: `heartbeat + max_resend_timeout *
    /// max_tries`.
    pub fn doom_time(&self) -> Duration {
        self.0.doom_time()
    }

    /// The approximate time until a silent peer is killed: `heartbeat + max_resend_timeout *
    /// max_tries * fatal_lost_messages`.
    pub fn kill_time(&self) -> Duration {
        self.0.kill_time()
    }

    /// The names of all settings, which are those of their methods.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Setting::NAMES.iter().copied()
    }

    /// Changes a setting by its name, to a value as a config file has it: `780ms`, `64MiB` or `8`.
    /// It fails if there is no such setting, or the value is not in its range.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let refuse = |names, reason| Error::BadSettings { names, reason };
        let unknown = || refuse(Vec::new(), format!("there is no setting \"{}\"", excerpt(name)));
        let setting @ Setting { name, range, .. } = Setting::named(name).ok_or_else(unknown)?;
        let wrong =
            || refuse(vec![name], format!("`{name}` must be {range}, not \"{}\"", excerpt(value)));
        setting.put(&mut self.0, range.read(value).ok_or_else(wrong)?);
        Ok(())
    }

    /// A setting's value as [`set`](Self::set) takes it, if there is one of this name.
    pub fn get(&self, name: &str) -> Option<String> {
        Some(Setting::named(name)?.get(&self.0).to_string())
    }

    /// Finds a value out of range, or settings that contradict each other, as
    /// [`Builder::start`](crate::Builder::start) does.
    pub fn check(&self) -> Result<(), Error> {
        self.0.check().map_err(|BadSettings { names, reason }| Error::BadSettings { names, reason })
    }

    /// Checks a topic as [`Node::publish`](crate::Node::publish) would with these settings.
    ///
    /// By default a topic is 1 to 1,024 bytes in at most 32 levels, split at `/`. No level may be `*`
    /// or `**`, and topics that start with `$` are reserved.
    pub fn check_topic(&self, topic: &str) -> Result<(), Error> {
        self.0.topic(topic).map(drop).map_err(Error::bad_topic)
    }

    /// Checks a pattern as [`Node::subscribe`](crate::Node::subscribe) would with these settings.
    pub fn check_pattern(&self, pattern: &str) -> Result<(), Error> {
        self.0.pattern(pattern).map(drop).map_err(Error::bad_topic)
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Settings");
        for setting in Setting::ALL {
            fields.field(setting.name, &format_args!("{}", setting.get(&self.0)));
        }
        fields.finish()
    }
}
