//! Records wire types, for tests to compare with a snapshot.
//!
//! The values are made from the types themselves, one for each variant of each enum at any depth. So a
//! variant that is added, moved or changed makes a difference, and none can lack a recording.

mod sampler;

use std::{any::type_name, collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use sampler::Sampler;

/// Descriptions of values, each followed by its bytes.
#[derive(Debug, Default)]
pub struct Recording {
    entries: Vec<(String, Vec<u8>)>,
    /// The enums whose variants have been sampled.
    known: BTreeSet<&'static str>,
}

impl Recording {
    /// Adds a type's [samples](Self::samples) as `postcard` encodes them. It panics unless each
    /// decodes to a value with the same bytes.
    pub fn add_type<T: Serialize + Deserialize<'static>>(&mut self) -> &mut Self {
        let encode = |value: &T| postcard::to_allocvec(value).expect("a wire type encodes");
        for (description, value) in self.samples::<T>() {
            // Leaked, since the type may borrow from them.
            let bytes: &[u8] = encode(&value).leak();
            let again =
                postcard::take_from_bytes(bytes).map(|(it, rest)| (encode(&it), rest.len()));
            assert_eq!(again, Ok((bytes.to_vec(), 0)), "{description}");
            self.add(description, bytes);
        }
        self
    }

    /// Adds something that is encoded in another way.
    pub fn add(&mut self, description: impl fmt::Display, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.entries.push((description.to_string(), bytes.as_ref().to_vec()));
        self
    }

    /// A value of a type, and one more for each other variant of the enums in it that are new to
    /// this recording. Each comes with its description.
    pub fn samples<T: Deserialize<'static>>(&mut self) -> Vec<(String, T)> {
        let (mut paths, mut samples) = (BTreeSet::from([Vec::new()]), Vec::new());
        while let Some(path) = paths.pop_first() {
            let mut sampler = Sampler::new(path, &mut self.known);
            let value = T::deserialize(&mut sampler)
                .unwrap_or_else(|error| panic!("no sample of {}: {error}", type_name::<T>()));
            paths.extend(sampler.other_paths);
            samples.push((sampler.description, value));
        }
        samples
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.iter().try_for_each(|(description, bytes)| {
            let digits = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
            writeln!(f, "{description}\n    {digits}")
        })
    }
}
