//! Each form of template, as it is written in JSON.

use rootcast_space::{Field, Match, Template, Tuple};

/// A template, some tuples that it matches, and some that it does not.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("[]", &["[1]", r#"["a",true]"#], &[]),
    (r#"["a",1]"#, &[r#"["a",1]"#], &[r#"["a",1.0]"#, r#"["a"]"#, r#"["a",1,1]"#, r#"["A",1]"#]),
    (r#"["a*"]"#, &[r#"["a*"]"#], &[r#"["ab"]"#]),
    (r#"[{"type":"float"}]"#, &["[1.0]", r#"[{"type":"float"}]"#], &["[1]"]),
    (r#"[{"min":1,"max":3}]"#, &["[1]", "[3]"], &["[0]", "[4]", "[2.0]"]),
    (r#"[{"type":"float","min":1}]"#, &["[1.0]", "[1e300]"], &["[0.99]", "[1]"]),
    (r#"[{"min":"b","max":"d"}]"#, &[r#"["b"]"#, r#"["cz"]"#, r#"["d"]"#], &[r#"["da"]"#]),
    (r#"[{"max":false}]"#, &["[false]"], &["[true]"]),
    (r#"[{"min":{"bytes":"gA=="}}]"#, &[r#"[{"bytes":"/w=="}]"#], &[r#"[{"bytes":"fw=="}]"#]),
    (
        r#"[{"type":"string"},{"wildcard":true},{"type":"int"}]"#,
        &[r#"["a",1]"#, r#"["a",true,1]"#, r#"["a",1,1,1]"#],
        &[r#"["a"]"#, r#"["a",1,true]"#],
    ),
    (r#"[{"wildcard":true},1,{"wildcard":true},2]"#, &["[1,2]", "[2,1,2,2]"], &["[2,1]"]),
    (r#"[{"glob":"a*a"}]"#, &[r#"["aa"]"#, r#"["a\né a"]"#], &[r#"["a"]"#, r#"["Aa"]"#, "[1]"]),
    (r#"[{"glob":"?[a]%_\\*"}]"#, &[r#"["?[a]%_\\x"]"#], &[r#"["xa%_*"]"#, r#"["?[a]xx\\"]"#]),
    (r#"[{"not":1}]"#, &["[2]", "[1.0]", r#"["1"]"#], &["[1]", "[2,2]"]),
    (r#"["to","bo"]"#, &[r#"["to",{"type":"string"}]"#], &[r#"["to",{"type":"int"}]"#]),
    (r#"[{"json":{"a":1,"b":2}}]"#, &[r#"[{"json":{"b":2, "a":1}}]"#], &[r#"[{"json":{"a":1}}]"#]),
    (
        r#"[{"json":{"id":100000000000000000002}}]"#,
        &[r#"[{"json":{"id":1.00000000000000000002e20}}]"#],
        &[r#"[{"json":{"id":100000000000000000001}}]"#, r#"[{"json":{"id":1e20}}]"#],
    ),
    (
        r#"[{"json":[0.1,100,0,-1.5]}]"#,
        &[r#"[{"json":[1E-1,100.0,-0.0e7,-0.150e+1]}]"#, r#"[{"json":[0.10,1e2,0,-15e-1]}]"#],
        &[
            r#"[{"json":[0.10000000000000000001,100,0,-1.5]}]"#,
            r#"[{"json":[0.1,10,0,-1.5]}]"#,
            r#"[{"json":[0.1,100,1e-999,-1.5]}]"#,
            r#"[{"json":[0.1,100,0,1.5]}]"#,
        ],
    ),
    (r#"[{"not":{"json":1e999}}]"#, &[r#"[{"json":1e998}]"#], &[r#"[{"json":10e998}]"#]),
    (
        r#"[{"json":{"\u0061":["\\","]\"",null]}}]"#,
        &[r#"[{"json":{"a":1,"a":["\u005c","]\u0022",null]}}]"#],
        &[r#"[{"json":{"a":["\\","]\"","null"]}}]"#, r#"[{"json":{"a":[["\\"],"]\"",null]}}]"#],
    ),
];

#[test]
fn each_form_matches_what_it_should_and_nothing_else() {
    for (text, matching, others) in CASES {
        let template: Template = text.parse().unwrap();
        for tuple in matching.iter().chain(*others) {
            let is_match = template.matches(&tuple.parse().unwrap());
            assert_eq!(is_match, matching.contains(tuple), "{text} and {tuple}");
        }
    }
}

/// A matcher that tried every way would never end.
#[test]
fn no_template_or_glob_takes_exponential_time() {
    let ones = (0..127).flat_map(|_| [Match::wildcard(), 1.into()]);
    let template = Template::new(ones.chain([2.into()]));
    assert!(!template.matches(&Tuple::new([Field::Int(1); 256])));

    let text = Tuple::new([Field::String(&"a".repeat(1_000_000))]);
    for glob in ["*a".repeat(200_000) + "*b*", format!("*{}b*", "a".repeat(500_000))] {
        assert!(!Template::new([Match::glob(glob)]).matches(&text));
    }
}
