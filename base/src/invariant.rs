//! The checks that `check_invariants` methods are made of. The simulator calls those methods, so
//! that a fault shows at its cause. A running node never does.

/// Returns an error unless the condition holds. The error has the source line, the condition, and
/// the further values that are given.
#[macro_export]
macro_rules! invariant {
    ($holds:expr $(, $value:expr)* $(,)?) => {{
        let holds: bool = $holds;
        if !holds {
            let values: &[String] = &[$(format!("; {} = {:?}", stringify!($value), $value)),*];
            let condition = stringify!($holds);
            return Err(format!("{}:{}: `{condition}` is false{}", file!(), line!(), values.concat()));
        }
    }};
}

/// Returns an error unless a value that is kept up to date by hand equals the recomputed one.
#[macro_export]
macro_rules! invariant_eq {
    ($kept:expr, $recomputed:expr $(,)?) => {
        $crate::invariant!($kept == $recomputed, $kept, $recomputed)
    };
}

#[cfg(test)]
mod tests {
    fn check(total: u8, parts: [u8; 2]) -> Result<(), String> {
        invariant!(total > 0);
        invariant_eq!(total, parts[0] + parts[1]);
        Ok(())
    }

    #[test]
    fn a_broken_invariant_is_named_with_its_line_and_its_values() {
        assert_eq!(check(3, [1, 2]), Ok(()));
        let error = check(4, [1, 2]).unwrap_err();
        assert!(error.contains("invariant.rs:30: "), "{error}");
        assert!(error.ends_with("is false; total = 4; parts[0] + parts[1] = 3"), "{error}");
    }
}
