//! What the name of a cluster or of a node may be.

use std::{env, process};

use rootcast_engine::is_control;

use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NameKind {
    Cluster = 0,
    Node = 1,
}

impl NameKind {
    pub(crate) fn max_bytes(self) -> usize {
        match self {
            Self::Cluster => 64,
            Self::Node => 128,
        }
    }

    /// Checks a name that the application has given.
    pub(crate) fn check(self, name: String) -> Result<String, Error> {
        let limit = self.max_bytes();
        let flaw = match name.len() {
            0 => "is empty".into(),
            length if length > limit => format!("has {length} bytes"),
            _ if name.contains(is_control) => "has a control character".into(),
            _ => return Ok(name),
        };
        let (setting, owner) =
            if self == Self::Cluster { ("cluster", "cluster") } else { ("name", "node") };
        let reason = format!("a {owner} name is 1 to {limit} bytes of text, but this one {flaw}");
        Err(Error::BadSettings { names: vec![setting], reason })
    }

    /// A name that nobody has checked, cut to the limit and without its control characters.
    pub(crate) fn read(self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(self.max_bytes())]);
        text.replace(is_control, "")
    }
}

/// The host's name, the program and the process id, such as `web1-billing-4711`.
pub(crate) fn default_node_name() -> String {
    /// Two such parts and a process id fit in a name.
    const PART_BYTES: usize = 56;
    let program = env::current_exe().ok().and_then(|path| Some(path.file_stem()?.to_owned()));
    let [host, program] = [gethostname::gethostname(), program.unwrap_or_default()].map(|part| {
        let text = NameKind::Node.read(part.as_encoded_bytes());
        text[..text.floor_char_boundary(PART_BYTES)].to_owned()
    });
    format!("{host}-{program}-{}", process::id())
}
