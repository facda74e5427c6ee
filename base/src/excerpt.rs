//! Quotes the start of a text in an error message.

use std::fmt::{self, Display, Write};

/// The most characters that an excerpt shows.
const LENGTH: usize = 60;

/// Shows the first 60 characters of `text`, followed by `...` if it has more.
///
/// Characters that would break the line or command a terminal are shown as escapes such as `\n`. No quotation
/// marks are added. The cost does not depend on the length of `text`.
pub fn excerpt(text: &str) -> impl Display {
    Excerpt(text)
}

/// Replaces the middle of a long `text` by `...`, and keeps at most so many bytes of its start and its end.
///
/// It is for a message that quotes its input whole, and names the cause after that.
pub fn abridge(text: &str, start_bytes: usize, end_bytes: usize) -> String {
    if text.len() <= start_bytes + end_bytes {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(start_bytes)];
    let end = &text[text.ceil_char_boundary(text.len() - end_bytes)..];
    format!("{start}...{end}")
}

struct Excerpt<'a>(&'a str);

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.0.chars();
        for character in characters.by_ref().take(LENGTH) {
            if is_control(character) {
                write!(f, "{}", character.escape_default())?;
            } else {
                f.write_char(character)?;
            }
        }
        if characters.next().is_some() {
            f.write_str("...")?;
        }
        Ok(())
    }
}

/// Whether a character is a control character, a line or paragraph separator, or a mark that reorders
/// the rest of a line.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_text_is_shown_whole() {
        let text = "é".repeat(LENGTH);
        assert_eq!(excerpt(&text).to_string(), text);
        assert_eq!(excerpt(r#"a "b" \c"#).to_string(), r#"a "b" \c"#);
    }

    #[test]
    fn a_long_text_is_cut_between_characters_and_marked() {
        let text = "é".repeat(LENGTH + 1);
        assert_eq!(excerpt(&text).to_string(), "é".repeat(LENGTH) + "...");
    }

    #[test]
    fn an_excerpt_stays_on_one_line() {
        let shown = excerpt("a\r\nb\x1b[2J\u{2028}\u{202e}").to_string();
        assert_eq!(shown, r"a\r\nb\u{1b}[2J\u{2028}\u{202e}");
    }
}
