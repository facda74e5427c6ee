//! A hint for patterns that are written with the wildcards of MQTT, NATS or a shell. They are valid
//! topics here, so they would silently match nothing.

use rootcast_base::excerpt;

use crate::console::Console;

pub fn hint(patterns: &[String], console: &mut Console) {
    for pattern in patterns {
        if let Some(level) = pattern.split('/').find(|level| is_foreign_wildcard(level)) {
            console.note(format_args!(
                "hint: in \"{}\", \"{}\" matches only itself; levels are separated by /, a level * \
                 is any one level, and a final ** is one or more",
                excerpt(pattern),
                excerpt(level),
            ));
        }
    }
}

fn is_foreign_wildcard(level: &str) -> bool {
    match level {
        "*" | "**" => false,
        "+" | "#" | ">" => true,
        _ => level.contains('*') || level.ends_with(".>") || level.ends_with(".#"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_a_wildcard_elsewhere_draws_a_hint() {
        for level in ["+", "#", ">", "orders.>", "orders.*.new", "orders.#", "e*"] {
            assert!(is_foreign_wildcard(level), "{level}");
        }
        for level in ["*", "**", "c#", "c++", "example.org", "a->b", ""] {
            assert!(!is_foreign_wildcard(level), "{level}");
        }
    }
}
