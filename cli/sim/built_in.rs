//! The files in `scenarios/`, which run by name from an installed binary.

macro_rules! scenarios {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*]
    };
}

const ALL: [(&str, &str); 7] =
    scenarios!["steady", "lossy", "churn", "mass-failure", "partition", "large", "swarm"];

pub fn names() -> String {
    ALL.map(|(name, _)| name).join(", ")
}

pub fn text(wanted: &str) -> Option<&'static str> {
    ALL.into_iter().find_map(|(name, text)| (name == wanted).then_some(text))
}

#[cfg(test)]
mod tests {
    use rootcast_sim::ScenarioFile;

    use super::*;

    #[test]
    fn every_file_of_the_folder_is_built_in_and_is_a_scenario() {
        for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap() {
            let path = file.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            ScenarioFile::parse(name, text(name).expect(name)).unwrap().scenario(&[]).unwrap();
        }
    }
}
