//! Ranges, contradictions, and what must fit between two nodes.

use super::*;

/// `changes` is `NAME=VALUE`s with spaces between them.
fn changed(mut settings: Settings, changes: &str) -> Settings {
    for (name, text) in changes.split(' ').filter_map(|change| change.split_once('=')) {
        let setting = Setting::named(name).unwrap();
        setting.put(&mut settings, setting.range.read(text).unwrap());
    }
    settings
}

fn lan(changes: &str) -> Settings {
    changed(Settings::lan(), changes)
}

#[test]
fn both_presets_pass() {
    assert_eq!([Settings::lan().check(), Settings::wan().check()], [Ok(()), Ok(())]);
}

#[test]
fn each_end_of_a_range_reads_back_and_one_past_it_is_refused() {
    for setting in Setting::ALL {
        for (end, step) in setting.range.ends().into_iter().zip([-1, 1]) {
            assert_eq!(setting.range.read(&end.to_string()), Some(end), "{}", setting.name);
            let mut settings = Settings::lan();
            setting.put(&mut settings, end);
            assert_eq!(setting.get(&settings), end);
            let past = match end {
                SettingValue::Time(time) => format!("{}ms", time.as_millis() as i64 + step),
                SettingValue::Bytes(number) | SettingValue::Count(number) => {
                    (number as i64 + step).to_string()
                }
            };
            assert_eq!(setting.range.read(&past), None, "{} = {past}", setting.name);
        }
    }
}

#[test]
fn a_value_without_its_unit_is_refused() {
    let read = |name, text| Setting::named(name).unwrap().range.read(text);
    assert_eq!(read("cache_bytes", " 1.5 kib "), Some(SettingValue::Bytes(1536)));
    for (name, text) in [
        ("grace", "5"),
        ("grace", "18446744073709551615s 1000ms"),
        ("cache_bytes", "1.5"),
        ("cache_bytes", ""),
        ("max_tries", "8s"),
    ] {
        assert_eq!(read(name, text), None, "{name} = {text}");
    }
}

#[test]
fn the_largest_values_of_the_types_are_refused_and_overflow_nothing() {
    let settings = Settings {
        heartbeat: Duration::MAX,
        max_resend_timeout: Duration::MAX,
        max_tries: u32::MAX,
        max_payload: usize::MAX,
        ..Settings::lan()
    };
    assert_eq!([settings.doom_time(), settings.kill_time()], [Duration::MAX; 2]);
    assert_eq!(settings.check().unwrap_err().names, ["heartbeat"]);
    assert!(Settings::lan().for_handshake().check(&settings.for_handshake()).is_err());
}

#[test]
fn a_contradiction_is_refused_just_past_where_it_begins() {
    for (fine, wrong, words) in [
        ("min_resend_timeout=85ms", "min_resend_timeout=86ms", "(86ms) is above `max_resend"),
        ("grace=2190ms", "grace=2189ms", "`grace` (2s 189ms) must be at least 2s 190ms"),
        ("max_tries=14", "max_tries=15", "1.5 times the 2s 55ms"),
        ("grace=2m", "grace=121s", "`retention_age` (2m) is under `grace` (2m 1s)"),
        ("retention_age=10300ms", "retention_age=10299ms", "under the 10s 300ms"),
        ("heartbeat=1s idle_timeout=1s", "heartbeat=1001ms idle_timeout=1s", "`idle_timeout` (1s)"),
        ("retention_bytes=8MiB", "retention_bytes=8388607", "`max_payload` (8MiB) is above"),
        ("max_payload=8MiB", "max_payload=8388609", "`max_frame` (9MiB) must be at least 9437185B"),
        (
            "max_payload=1KiB max_frame=2MiB retention_bytes=8MiB",
            "max_payload=1KiB max_frame=2MiB retention_bytes=16MiB",
            "at least 3MiB, to hold a bundle",
        ),
        ("cache_bytes=2MiB", "cache_bytes=2097151", "is under `window_bytes` (2MiB)"),
        ("max_guests=4096", "max_guests=4097", "(4097) is above `max_connections` (4096)"),
    ] {
        assert_eq!(lan(fine).check(), Ok(()), "{fine}");
        let BadSettings { names, reason } = lan(wrong).check().unwrap_err();
        assert!(reason.contains(words), "{wrong}: {reason}");
        assert!(names.iter().any(|name| wrong.contains(name)), "{wrong}: {names:?}");
    }
}

#[test]
fn two_nodes_that_do_not_fit_both_say_what_to_raise() {
    let slow_acks = "min_resend_timeout=700ms max_resend_timeout=700ms max_tries=1";
    for (one, other, words, remedy) in [
        ("", Settings::wan(), "`grace` is 3s on", "grace=14700ms"),
        ("", lan("max_payload=16MiB max_frame=17MiB"), "at least 17MiB", "max_frame=17MiB"),
        ("idle_timeout=1s", lan("heartbeat=1100ms"), "`idle_timeout` is 1s", "idle_timeout=1100ms"),
        ("", lan(slow_acks), "`max_tries` is 680ms", "max_tries=9"),
    ] {
        let one = lan(one);
        assert_eq!([one.check(), other.check()], [Ok(()), Ok(())]);
        let here = one.for_handshake().check(&other.for_handshake()).unwrap_err().to_string();
        let there = other.for_handshake().check(&one.for_handshake()).unwrap_err().to_string();
        assert!(here.contains(words) && here.contains("on this node, or"), "{here}");
        assert!(there.contains(words) && there.contains("on the peer, or"), "{there}");
        assert_eq!(changed(one, remedy).for_handshake().check(&other.for_handshake()), Ok(()));
    }
}

#[test]
fn each_pass_of_a_rolling_change_fits_the_one_before() {
    for passes in [
        [lan(""), lan("grace=20s"), Settings::wan()],
        [lan(""), lan("max_frame=33MiB"), lan("max_frame=33MiB max_payload=32MiB")],
    ] {
        assert!(passes.iter().all(|pass| pass.check().is_ok()));
        assert!(
            passes
                .windows(2)
                .all(|pair| pair[0].for_handshake().check(&pair[1].for_handshake()).is_ok())
        );
    }
}
