//! Files of round trips.

use std::{fs, sync::Arc, time::Duration};

use super::{LEAST, assert_says, ms, overrides, read};
use crate::{LatencyModel, RttMatrix, ScenarioFile};

fn expected() -> RttMatrix {
    RttMatrix::from_fn(2, |from, to| Duration::from_micros([[0, 1500], [20_000, 0]][from][to]))
}

#[test]
fn separators_and_line_ends_make_no_difference() {
    for text in [
        "0\t1.5\n20\t0\n",
        "0,1.5\n20,0",
        "  0   1.5 \n 20     0\n",
        "0, 1.5,\n\n20, 0,\n,,\n",
        "\u{feff}0;1.5\r\n20;0\r\n",
        "\"0\",\"1.5\"\r\"20\",\"0\"\r",
        "# in milliseconds\n0.0e0 1.5e0\n2.0e+01 -0\n",
    ] {
        assert_eq!(RttMatrix::parse("m", text), Ok(expected()), "{text:?}");
    }
}

#[test]
fn an_error_names_its_line_and_column() {
    let refused = |text: &str, words| assert_says(RttMatrix::parse("m", text), words);
    refused("0 1 2\n\n1 0\n2 1 0", &["m:3: column 3: this row has 2 cells and the first has 3"]);
    refused("0,1\n1,0,2", &["m:2: column 3: "]);
    refused("0,1,2\n1,,2\n2,1,0", &["m:2: ", "2 cells"]);
    refused("0,,2\n1,0,2\n2,1,0", &["m:2: ", "line 1, column 2 is empty"]);
    refused("#N/A,1\n1,0", &["m:1: column 1: \"#N/A\""]);
    refused("0 1\n1 0\n1 1", &["m:3: ", "square"]);
    refused("0 1 2\n1 0 2\n", &["m:2: ", "2 rows of 3 cells"]);
    refused("0,0\t1,5\n2,5\t0,0", &["m:2: ", "decimals with a point"]);
    refused("paris,rome\n0,1\n1,0", &["m:1: column 1: \"paris\"", "no headings"]);
    refused("\n \n", &["m: ", "no rows"]);
    refused(&"0 ".repeat(5001), &["m:1: column 5001: ", "limit of 5000"]);
    for cell in ["-1", "NaN", "inf", "1e30", "5ms"] {
        assert_says(RttMatrix::parse("m", &format!("0 1\r\n1 {cell}")), &["m:2: column 2: ", cell]);
    }
}

#[test]
fn a_matrix_lies_beside_its_scenario_and_is_read_once() {
    let folder = tempfile::tempdir().unwrap();
    let (scenario, matrix) = (folder.path().join("s.toml"), folder.path().join("m.tsv"));
    fs::write(&scenario, LEAST.replace("latency = '5ms'", "rtt_matrix = 'm.tsv'")).unwrap();
    let file = ScenarioFile::read(&scenario).unwrap();
    assert_says(file.scenario(&[]), &[&format!("{}:4: ", scenario.display()), "m.tsv", "cannot"]);

    let latency = |sets| file.scenario(&overrides(sets)).map(|it| it.network.latency);
    let measured = Ok(LatencyModel::Measured(Arc::new(expected())));
    fs::write(&matrix, "0 1.5\n20 0").unwrap();
    assert_eq!(latency(""), measured);
    fs::remove_file(&matrix).unwrap();
    assert_eq!(latency("nodes=5"), measured);

    assert_eq!(latency("network.latency=0"), Ok(LatencyModel::Uniform(ms(0))));
    // On the command line, a name is looked up in the working directory.
    assert_says(latency("network.rtt_matrix=m.tsv"), &["--set", "rtt_matrix m.tsv: cannot read"]);
}

#[test]
fn a_matrix_on_the_command_line_replaces_the_latency_of_the_file() {
    let matrix = tempfile::NamedTempFile::new().unwrap();
    fs::write(&matrix, "0 1.5\n20 0").unwrap();
    let set = format!("network.rtt_matrix={}", matrix.path().display());
    assert_eq!(
        read(LEAST, &set).unwrap().network.latency,
        LatencyModel::Measured(expected().into())
    );
    assert_says(read(LEAST, &format!("{set};network.latency=1ms")), &["--set", "both given"]);
}
